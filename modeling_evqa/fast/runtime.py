"""Converted parts, each standing in for its modules only while their weights are the ones converted."""

from pathlib import Path
from typing import Any

import torch

from ..modeling_evqa import EvqaModel
from ..pickling import weights_state
from ..prefixes_evqa import LISTED, Prefix, Tensors
from .conversion import PARTS, part_modules
from .decoder import CompiledDecoder
from .graphs import Graph
from .int8_tower import INT8_TOWER, Int8Tower

# The towers take bfloat16 where the processor has it; the decoder's token choices need float32.
DECODER_OPTIONS = {
    "INFERENCE_PRECISION_HINT": "f32",
    "KV_CACHE_PRECISION": "f32",
    "CPU_RUNTIME_CACHE_CAPACITY": "64",  # OpenVINO makes kernels for each new shape, and by default keeps 5,000
}


class Runtime:
    def __init__(self, model: EvqaModel, folder: Path) -> None:
        names = [name for name in PARTS if (folder / f"{name}.xml").exists()]
        self.states = {name: _state(model, name) for name in names}
        self.graphs = {
            name: Graph(folder / f"{name}.xml", DECODER_OPTIONS if name == "decoder" else {}) for name in names
        }
        self.parts: dict[str, Any] = {"image": self._encode_image, "regions": self._encode_regions}
        self.int8_tower = Int8Tower(model.vlm, folder / INT8_TOWER) if (folder / INT8_TOWER).exists() else None
        if self.int8_tower:
            self.states["image"] = _state(model, "image")
        if "decoder" in names:
            self.parts["decoder"] = CompiledDecoder(model.vlm, self.graphs["decoder"])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a copy of the model has other tensors, so it runs on torch

    def part(self, name: str, model: EvqaModel) -> Any:
        """The stand-in, or None where torch must do the work."""
        needs_torch = name == "decoder" and (torch.is_grad_enabled() or model.training)
        if needs_torch or name not in self.states or self.states[name] != _state(model, name):
            return None
        return self.parts[name]

    def _encode_image(self, pixel_values: torch.Tensor, prefix: Prefix) -> Tensors:
        tiles = pixel_values[0]
        return {LISTED: self.int8_tower(tiles) if self.int8_tower else self._encode("image", tiles)}

    def _encode_regions(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return self._encode("regions", pixel_values)

    def _encode(self, name: str, tiles: torch.Tensor) -> torch.Tensor:
        features = torch.cat([self.graphs[name].infer([tile])[0] for tile in tiles.split(1)])
        self.graphs[name].release_pages()
        return features


def _state(model: EvqaModel, name: str) -> tuple[Any, ...]:
    return weights_state(part_modules(model, name)), name == "image" and model.config.merge_patches
