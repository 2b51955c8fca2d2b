"""Tracing a model's parts into OpenVINO's graphs."""

import importlib.util
import platform
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import nn
from transformers import DynamicCache, PreTrainedConfig, PreTrainedModel
from transformers.utils import logging

from processing.images_evqa import Photo
from processing.processing_evqa import EvqaProcessor

from ..backbones import TILING_TYPES
from ..merging_evqa import merging_patches
from ..modeling_evqa import EvqaModel
from ..storage import files_digest
from .graphs import import_openvino
from .int8 import made_up_picture, prefers_int8, quantise, takes_int8_towers
from .rewriting import join_products, keep_cache_inside, quantise_weights

PARTS = ("image", "regions", "decoder")
TOWER_VERSION = 4  # keys the cached features, so raise it when a converted tower's output changes


def is_available(device: torch.device) -> bool:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return device.type == "cpu" and is_x86 and importlib.util.find_spec("openvino") is not None


def supports(vlm_config: PreTrainedConfig) -> bool:
    return vlm_config.model_type in TILING_TYPES and vlm_config.text_config.model_type == "llama"


def build_key() -> str:
    """What a converted model depends on besides its weights."""
    root = Path(__file__).parents[1]
    sources = [*root.rglob("*.py"), *root.parent.glob("processing/*_evqa.py"), *root.parent.glob("processing/tagger/*")]
    versions = map(version, ("openvino", "torch", "transformers"))
    return " ".join([files_digest(sorted(sources)), *versions, f"int8={prefers_int8()}"])


def part_modules(model: EvqaModel, name: str) -> list[nn.Module]:
    """The modules whose weights a part bakes in; none where the model lacks the part."""
    if name == "regions":
        return [model.detector] if model.detector is not None and model.detector.encodes_photos else []
    if name == "image":
        return model.image_towers()
    return [model.vlm.get_decoder(), model.vlm.get_output_embeddings()]


@torch.no_grad()
def convert(model: EvqaModel, processor: EvqaProcessor, folder: Path, names: Sequence[str] = PARTS) -> None:
    """Write the named parts of a float32 model into `folder`."""
    photo = Photo(Image.new("RGB", (64, 64), "red"), (64, 64))
    for name in names:
        if not (modules := part_modules(model, name)):
            continue
        if name != "decoder" and takes_int8_towers(model):
            quantise_part = _quantise_image_tower if name == "image" else _quantise_detector
            quantise_part(model, processor, folder / f"{name}.safetensors")
            continue
        if name == "decoder":
            graph = _decoder_graph(model.vlm, modules)
        elif name == "image":
            tile = processor.prepare_photo(photo)[1][0, :1]
            with merging_patches(model.vlm.get_encoder("image")) if model.config.merge_patches else nullcontext():
                graph = _trace(partial(_encode_tile, model.vlm), modules, [tile], [list(tile.shape)])
        else:
            assert processor.grounding is not None and model.grounder is not None
            pixels = processor.grounding.pixel_values(photo)
            graph = _trace(model.grounder.detector.encode, modules, [pixels], [list(pixels.shape)])
        import_openvino().save_model(graph, folder / f"{name}.xml", compress_to_fp16=False)


def _quantise_image_tower(model: EvqaModel, _: EvqaProcessor, file: Path) -> None:
    tower = model.vlm.get_encoder("image")
    with merging_patches(tower):
        quantise(tower, tower, partial(tower, made_up_picture(tower.config.image_size)), file)


def _quantise_detector(model: EvqaModel, processor: EvqaProcessor, file: Path) -> None:
    """Its vision tower alone: int8 moves a phrase's query by up to a tenth of its length."""
    assert processor.grounding is not None and model.grounder is not None
    detector, side = model.grounder.detector, processor.grounding.image_processor.size["height"]
    picture = 2 * made_up_picture(side)  # its pixels reach about 2
    quantise(detector, detector.towers.vision_model, partial(detector.encode, picture), file)


class _Traced(nn.Module):
    def __init__(self, function: Callable[..., Any], modules: list[nn.Module]) -> None:
        super().__init__()
        self.function, self.owners = function, nn.ModuleList(modules)

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs)


@contextmanager
def _quietly() -> Iterator[None]:
    """The tracer reads every property, and warns of branches that the shapes settle."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.set_verbosity(verbosity)


def _trace(
    function: Callable[..., Any], modules: list[nn.Module], inputs: list[torch.Tensor], shapes: list[list[int]]
) -> Any:
    with _quietly():
        traced = torch.jit.trace(_Traced(function, modules).eval(), inputs, check_trace=False)
        return import_openvino().convert_model(traced, example_input=inputs, input=shapes)


def _encode_tile(vlm: PreTrainedModel, tile: torch.Tensor) -> torch.Tensor:
    return vlm.model.connector(vlm.model.vision_model(tile).last_hidden_state)[0]  # (slots, hidden)


def _decoder_step(
    vlm: PreTrainedModel,
    embeddings: torch.Tensor,
    mask: torch.Tensor,
    positions: torch.Tensor,
    scored: torch.Tensor,
    rows: torch.Tensor,
    *past: torch.Tensor,
) -> tuple[torch.Tensor, ...]:
    """Continue the sequences `past[rows]`. `scored` indexes the flattened new tokens that need logits."""
    decoder = vlm.get_decoder()
    cache = DynamicCache(config=decoder.config)
    for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=True):
        layer.keys, layer.values, layer.is_initialized = keys.index_select(0, rows), values.index_select(0, rows), True
    places = torch.arange(mask.shape[1])
    new_places = places[mask.shape[1] - embeddings.shape[1] :, None]
    # A padding token sees itself, which keeps its softmax finite.
    is_visible = ((places <= new_places) & (mask[:, None, None, :] > 0)) | (places == new_places)
    bias = torch.where(is_visible, 0.0, -1e30)
    states = decoder(
        inputs_embeds=embeddings, attention_mask=bias, position_ids=positions, cache=cache, use_cache=True
    ).last_hidden_state
    logits = vlm.get_output_embeddings()(states.flatten(0, 1).index_select(0, scored))
    return states, logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def _decoder_graph(vlm: PreTrainedModel, modules: list[nn.Module]) -> Any:
    config = vlm.config.text_config
    hidden, heads, width = config.hidden_size, config.num_key_value_heads, config.head_dim
    past = [torch.ones(2, heads, 4, width) for _ in range(2 * config.num_hidden_layers)]
    tokens = [torch.ones(2, 3, hidden), torch.ones(2, 7, dtype=torch.long), torch.ones(2, 3, dtype=torch.long)]
    inputs = [*tokens, torch.arange(5), torch.arange(2, dtype=torch.int32), *past]
    shapes = [[-1, -1, hidden], [-1, -1], [-1, -1], [-1], [-1], *([-1, heads, -1, width] for _ in past)]
    graph = _trace(partial(_decoder_step, vlm), modules, inputs, shapes)
    join_products(graph)
    quantise_weights(graph)
    return keep_cache_inside(graph, heads, width)
