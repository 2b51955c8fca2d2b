"""The fast path on x86 processors: the model's own towers and decoder step, traced and run by OpenVINO."""

import importlib.util
import platform
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from processing.images_evqa import Photo
from processing.processing_evqa import EvqaProcessor

from .decoder_evqa import decoder_step
from .modeling_evqa import EvqaModel
from .storage import files_digest

TOWERS = ("image", "regions")
PARTS = (*TOWERS, "decoder")


def is_available(device: torch.device) -> bool:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return device.type == "cpu" and is_x86 and importlib.util.find_spec("openvino") is not None


def build_key() -> str:
    """What a converted model depends on besides its weights. It is compiled for the processor at each load."""
    root = Path(__file__).parent
    code = files_digest([*sorted(root.glob("*.py")), root.parent / "processing" / "processing_evqa.py"])
    return " ".join([code, *map(version, ("openvino", "torch", "transformers"))])


@cache
def _openvino() -> Any:
    # Importing OpenVINO reports usage to its makers, unless this module is absent.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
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
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the tracer's, about branches that the fixed shapes settle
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
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a copy of the model has other tensors, so it runs eagerly

    def part(self, name: str, model: EvqaModel) -> Any:
        needs_torch = name == "decoder" and (torch.is_grad_enabled() or model.training)
        if needs_torch or name not in self.states or self.states[name] != _state(model, name):
            return None
        return self._step if name == "decoder" else partial(self._encode, name)

    def _request(self, name: str) -> Any:
        if name not in self.requests:
            # The towers take bfloat16 where the processor has it; the decoder's token choices need float32.
            options = {"INFERENCE_PRECISION_HINT": "f32"} if name == "decoder" else {}
            options |= {"INFERENCE_NUM_THREADS": str(torch.get_num_threads()), "ENABLE_CPU_PINNING": "NO"}
            compiled = _openvino().Core().compile_model(self.folder / f"{name}.xml", "CPU", options)
            self.requests[name] = compiled.create_infer_request()
        return self.requests[name]

    def _infer(self, name: str, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        with self.lock:
            request = self._request(name)
            arrays = [tensor.contiguous().numpy() for tensor in inputs]
            # The first pass of a sequence has no keys and values yet.
            for port in request.model_inputs[len(arrays) :]:
                heads, width = (port.partial_shape[axis].get_length() for axis in (1, 3))
                arrays.append(np.zeros((len(arrays[0]), heads, 0, width), np.float32))
            return [torch.from_numpy(output) for output in request.infer(arrays, share_inputs=True).to_tuple()]

    def _encode(self, name: str, pixels: torch.Tensor) -> torch.Tensor:
        return torch.cat([self._infer(name, [tile])[0] for tile in pixels.split(1)])

    def _step(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        return self._infer("decoder", inputs)


def _state(model: EvqaModel, name: str) -> list[tuple[int, int]]:
    """Changes when a weight is added, replaced, moved or updated."""
    return [
        (weight.data_ptr(), weight._version) for module in part_modules(model, name) for weight in module.parameters()
    ]
