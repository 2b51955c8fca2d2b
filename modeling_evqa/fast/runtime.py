"""Converted parts, each standing in for its modules only while their weights are the ones converted."""

from pathlib import Path
from typing import Any

import torch

from ..merging_evqa import merging_patches
from ..modeling_evqa import EvqaModel
from ..pickling import weights_state
from ..prefixes_evqa import LISTED, Prefix, Tensors
from .conversion import PARTS, part_modules
from .decoder import CompiledDecoder
from .graphs import Graph
from .int8 import read_layers, with_layers

# The towers take bfloat16 where the processor has it; the decoder's token choices need float32.
DECODER_OPTIONS = {
    "INFERENCE_PRECISION_HINT": "f32",
    "KV_CACHE_PRECISION": "f32",
    "CPU_RUNTIME_CACHE_CAPACITY": "64",  # OpenVINO makes kernels for each new shape, and by default keeps 5,000
}


class Build:
    """The files that `convert` wrote. Each part is a graph or a set of int8 layers."""

    def __init__(self, folder: Path) -> None:
        self.graphs = {
            name: Graph(folder / f"{name}.xml", DECODER_OPTIONS if name == "decoder" else {})
            for name in PARTS
            if (folder / f"{name}.xml").exists()
        }
        self.int8_files = {name: file for name in PARTS if (file := folder / f"{name}.safetensors").exists()}

    def compile(self) -> list[Any]:
        """Now, and not when first needed. It needs no model and leaves Python free, so it can run while one loads."""
        return [graph.request for graph in self.graphs.values()]


class Runtime:
    def __init__(self, model: EvqaModel, build: Build) -> None:
        self.graphs, self.vlm = build.graphs, model.vlm
        self.states = {name: _state(model, name) for name in [*build.graphs, *build.int8_files]}
        owners: dict[str, Any] = {"regions": model.detector}
        if "image" in build.int8_files:
            owners["image"] = model.vlm.get_encoder("image")
        self.int8 = {name: with_layers(owners[name], read_layers(file)) for name, file in build.int8_files.items()}
        self.parts: dict[str, Any] = {"image": self._encode_image, "regions": self._encode_regions}
        if "decoder" in self.graphs:
            self.parts["decoder"] = CompiledDecoder(model.vlm, self.graphs["decoder"])
        _keep_freed_memory()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a copy of the model has other tensors, so it runs on torch

    def part(self, name: str, model: EvqaModel) -> Any:
        """The stand-in, or None where torch must do the work."""
        needs_torch = name == "decoder" and (torch.is_grad_enabled() or model.training)
        if needs_torch or name not in self.states or self.states[name] != _state(model, name):
            return None
        return self.parts[name]

    @torch.no_grad()
    @torch.autocast("cpu", enabled=False)
    def _encode_image(self, pixel_values: torch.Tensor, prefix: Prefix) -> Tensors:
        if (tower := self.int8.get("image")) is None:
            return {LISTED: self._run_graph("image", pixel_values[0])}
        with merging_patches(tower):
            states = [tower(tile).last_hidden_state for tile in pixel_values[0].split(1)]
        return {LISTED: self.vlm.model.connector(torch.cat(states)).flatten(0, 1)}  # (slots of all the tiles, hidden)

    @torch.no_grad()
    @torch.autocast("cpu", enabled=False)
    def _encode_regions(self, pixel_values: torch.Tensor) -> torch.Tensor:
        if (detector := self.int8.get("regions")) is None:
            return self._run_graph("regions", pixel_values)
        return torch.cat([detector.encode(photo) for photo in pixel_values.split(1)])

    def _run_graph(self, name: str, tiles: torch.Tensor) -> torch.Tensor:
        features = torch.cat([self.graphs[name].infer([tile])[0] for tile in tiles.split(1)])
        self.graphs[name].release_pages()
        return features


def _keep_freed_memory() -> None:
    """glibc keeps twice its largest freed block, up to 32 MB, for reuse. With less, each layer faults in new pages."""
    torch.empty(31 * 2**20, dtype=torch.uint8)


def _state(model: EvqaModel, name: str) -> tuple[Any, ...]:
    return weights_state(part_modules(model, name)), name == "image" and model.config.merge_patches
