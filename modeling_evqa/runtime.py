"""The fast path on x86 processors: the model's own towers and decoder step, traced and run by OpenVINO."""

import importlib.util
import mmap
import os
import platform
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from PIL import Image
from torch import nn
from transformers import AttentionInterface
from transformers.utils import logging

from processing.images_evqa import Photo
from processing.processing_evqa import EvqaProcessor

from .decoder_evqa import decoder_step
from .merging import merging_patches
from .modeling_evqa import EvqaModel
from .storage import files_digest

TOWERS = ("image", "regions")
PARTS = (*TOWERS, "decoder")
TOWER_VERSION = 2  # keys the cached features, so raise it when a converted tower's output changes
START_INPUTS = 3  # of `decoder_step`, before there are any keys and values
REMEMBERED_STARTS = 4
KERNELS_KEPT = 64  # OpenVINO makes kernels for each new shape, and by default keeps 5,000


def is_available(device: torch.device) -> bool:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return device.type == "cpu" and is_x86 and importlib.util.find_spec("openvino") is not None


def build_key() -> str:
    """What a converted model depends on besides its weights. It is compiled for the processor at each load."""
    root = Path(__file__).parent
    code = files_digest([*sorted(root.glob("*.py")), *sorted(root.parent.glob("processing/*_evqa.py"))])
    return " ".join([code, *map(version, ("openvino", "torch", "transformers"))])


@cache
def _openvino() -> Any:
    # Importing OpenVINO reports usage to its makers, unless this module is absent.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    # Its kernels obey oneDNN's cap on the instruction set, and it fails unless it chooses them under the same one.
    if cap := os.environ.get("ONEDNN_MAX_CPU_ISA"):
        os.environ.setdefault("OV_CPU_MAX_ISA", cap)
    import openvino

    return openvino


def part_modules(model: EvqaModel, name: str) -> list[nn.Module]:
    """The modules whose weights a part bakes in; none where the model lacks the part."""
    if name == "regions":
        return [model.detector] if model.detector is not None and model.detector.encodes_photos else []
    if name == "image":
        return [module for role, module in model.fusion.named_children() if role in ("image_encoder", "connector")]
    return [model.decoder]


class _Traced(nn.Module):
    def __init__(self, function: Callable[..., Any], modules: list[nn.Module]) -> None:
        super().__init__()
        self.function, self.owners = function, nn.ModuleList(modules)

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(*inputs)


def _grouped_attention(
    _: nn.Module, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, bias: torch.Tensor, **options: Any
) -> tuple[torch.Tensor, None]:
    """Stacks the query heads that share keys. The stock attention copies the whole cache for each, at every step."""
    batch, heads, tokens, width = query.shape
    stacked = query.reshape(batch, int(key.shape[1]), -1, width) * options["scaling"]
    # Stacking the bias too, which all layers share, spares each step the work of inferring their shapes.
    biases = torch.cat([bias] * (int(heads) // int(key.shape[1])), dim=2)
    mixed = (stacked @ key.transpose(2, 3) + biases).softmax(-1) @ value
    return mixed.reshape(batch, heads, tokens, width).transpose(1, 2), None


@contextmanager
def _tracing(model: EvqaModel) -> Iterator[None]:
    config, verbosity = model.decoder.config, logging.get_verbosity()
    attention = config._attn_implementation
    if config.model_type == "llama":
        AttentionInterface.register("evqa_grouped", _grouped_attention)
        config._attn_implementation = "evqa_grouped"
    logging.set_verbosity_error()  # the tracer reads every property, and warns of branches that the shapes settle
    try:
        with warnings.catch_warnings(action="ignore"), merging_patches(model.fusion.image_encoder):
            yield
    finally:
        config._attn_implementation = attention
        logging.set_verbosity(verbosity)


@torch.no_grad()
def convert(model: EvqaModel, processor: EvqaProcessor, folder: Path, names: Sequence[str] = PARTS) -> None:
    """Write the named parts of a float32 model into `folder`."""
    openvino = _openvino()
    photo = Photo(Image.new("RGB", (64, 64), "red"), (64, 64))
    for name in (name for name in names if part_modules(model, name)):
        if name == "decoder":
            function: Any = partial(decoder_step, model.decoder)
            inputs, shapes = _decoder_example(model, function)
        else:
            function = model.fusion.encode if name == "image" else model.detector.encode
            pixels = processor.pixel_values(photo) if name == "image" else processor.detector_pixel_values(photo)
            inputs, shapes = [pixels[:1]], [list(pixels[:1].shape)]
        with _tracing(model):
            traced = torch.jit.trace(_Traced(function, part_modules(model, name)).eval(), inputs, check_trace=False)
            converted = openvino.convert_model(traced, example_input=inputs, input=shapes)
        if name == "decoder":
            _quantise_weights(converted)
        openvino.save_model(converted, folder / f"{name}.xml", compress_to_fp16=False)


def _decoder_example(model: EvqaModel, step: Any) -> tuple[list[torch.Tensor], list[list[int]]]:
    hidden = model.config.text_config.hidden_size
    embeddings, mask, rows = torch.ones(2, 3, hidden), torch.ones(2, 6, dtype=torch.bool), torch.arange(2)
    past = step(embeddings, mask[:, :3], rows)[3:]
    shapes = [[-1, -1, hidden], [-1, -1], [-1], *([-1, layer.shape[1], -1, layer.shape[3]] for layer in past)]
    return [embeddings, mask, rows, *past], shapes


def _quantise_weights(graph: Any) -> None:
    """Store each weight matrix as int8, with a scale for each output: decoding is bound by memory bandwidth."""
    ops = _openvino().opset13
    for node in graph.get_ordered_ops():
        if (
            node.get_type_name() == "MatMul"
            and (source := node.input_value(1).get_node()).get_type_name() == "Constant"
        ):
            weights = source.data
            scales = np.abs(weights).max(axis=int(node.get_transpose_b()), keepdims=True).clip(min=1e-12) / 127
            integers = ops.constant(np.rint(weights / scales).astype(np.int8))
            restored = ops.multiply(ops.convert(integers, np.float32), ops.constant(scales.astype(np.float32)))
            node.input(1).replace_source_output(restored.output(0))


class Runtime:
    """Converted parts, each standing in for its modules only while their weights are the ones converted."""

    def __init__(self, model: EvqaModel, folder: Path) -> None:
        self.folder = folder
        self.states = {name: _state(model, name) for name in PARTS if (folder / f"{name}.xml").exists()}
        self.requests: dict[str, Any] = {}
        self.weights: dict[str, mmap.mmap] = {}  # the requests point into these
        self.starts: dict[bytes, list[torch.Tensor]] = {}  # the least recently used first
        self.lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a copy of the model has other tensors, so it runs eagerly

    def part(self, name: str, model: EvqaModel) -> Any:
        needs_torch = name == "decoder" and (torch.is_grad_enabled() or model.training)
        if needs_torch or name not in self.states or self.states[name] != _state(model, name):
            return None
        return self._step if name == "decoder" else partial(self._encode, name)

    def _compile(self, name: str) -> None:
        openvino = _openvino()
        with (self.folder / f"{name}.bin").open("rb") as stream:
            weights = self.weights[name] = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
        # The towers take bfloat16 where the processor has it; the decoder's token choices need float32.
        decoding = {"INFERENCE_PRECISION_HINT": "f32", "CPU_RUNTIME_CACHE_CAPACITY": str(KERNELS_KEPT)}
        options = decoding if name == "decoder" else {}
        options |= {"INFERENCE_NUM_THREADS": str(torch.get_num_threads()), "ENABLE_CPU_PINNING": "NO"}
        core, shared = openvino.Core(), openvino.Tensor(np.frombuffer(weights, np.uint8), shared_memory=True)
        graph = core.read_model((self.folder / f"{name}.xml").read_text(encoding="utf-8"), shared)
        self.requests[name] = core.compile_model(graph, "CPU", options).create_infer_request()

    def _infer(self, name: str, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        with self.lock:
            if name not in self.requests:
                self._compile(name)
            request, arrays = self.requests[name], [tensor.contiguous().numpy() for tensor in inputs]
            # The first pass of a sequence has no keys and values yet.
            for port in request.model_inputs[len(arrays) :]:
                heads, width = (port.partial_shape[axis].get_length() for axis in (1, 3))
                arrays.append(np.zeros((len(arrays[0]), heads, 0, width), np.float32))
            outputs = request.infer(arrays, share_inputs=True).to_tuple()
            # OpenVINO runs on its own repacked copies, and reads the file again only for a new kind of shape.
            if len(inputs) <= START_INPUTS and hasattr(mmap, "MADV_DONTNEED"):
                self.weights[name].madvise(mmap.MADV_DONTNEED)
            return [torch.from_numpy(output) for output in outputs]

    def _encode(self, name: str, pixels: torch.Tensor) -> torch.Tensor:
        return torch.cat([self._infer(name, [tile])[0] for tile in pixels.split(1)])

    def _step(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        if len(inputs) > START_INPUTS or len(inputs[0]) > 1:
            return self._infer("decoder", inputs)
        # One sequence's start: most often a photo's tokens, with which its next question will start too.
        key = xxhash.xxh3_128_digest(b"".join(tensor.numpy().tobytes() for tensor in inputs))
        with self.lock:
            self.starts[key] = outputs = self.starts.pop(key, None) or self._infer("decoder", inputs)
            if len(self.starts) > REMEMBERED_STARTS:
                del self.starts[next(iter(self.starts))]
        return outputs


def _state(model: EvqaModel, name: str) -> list[tuple[int, int]]:
    """Changes when a weight is added, replaced, moved or updated."""
    return [
        (weight.data_ptr(), weight._version) for module in part_modules(model, name) for weight in module.parameters()
    ]
