"""Towers with int8 matrix products, run by torch. Without bfloat16 these are faster than OpenVINO's."""

import copy
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import nn
from transformers.activations import GELUTanh

from ..modeling_evqa import EvqaModel

LARGEST_WEIGHT = 63  # seven bits, since AVX2 adds pairs of products in sixteen
LARGEST_INPUT, INPUT_ZERO = 127, 128  # the kernel takes unsigned bytes
LAYER_TENSORS = ("integers", "sums", "scales", "smoothing", "bias")


def takes_int8_towers(model: EvqaModel) -> bool:
    """A model that merges patches has already traded exact features for speed, and this adds less error than that."""
    return model.config.merge_patches and prefers_int8()


def prefers_int8() -> bool:
    return not has_bfloat16() and torch.backends.mkldnn.is_available()


def has_bfloat16() -> bool:
    # The second obeys a cap on the instruction set, and the first tells real bfloat16 from emulated.
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def made_up_picture(side: int) -> torch.Tensor:
    """(1, 3, side, side), from -1 to 1, with detail at every scale."""
    generator, picture = torch.Generator().manual_seed(0), torch.zeros(())
    for cells in (4, 16, 64, 256):
        noise = torch.randn(1, 3, cells, cells, generator=generator)
        picture = picture + nn.functional.interpolate(noise, size=side, mode="nearest") / cells**0.4
    return (0.6 * picture).clamp(-1, 1)


@torch.no_grad()
def quantise(owner: nn.Module, tower: nn.Module, run: Callable[[], Any], file: Path) -> None:
    """Write the tower's linear layers, by their names in `owner`. `run` passes a typical input through it.

    This is SmoothQuant (Xiao et al. 2023): channels whose inputs are large hand half of their size to the weights.
    """
    tensors: dict[str, torch.Tensor] = {}

    def convert(name: str, layer: nn.Linear, inputs: tuple[torch.Tensor, ...]) -> None:
        sizes = inputs[0].flatten(0, -2).square().mean(0).sqrt()
        smoothing = (sizes.clamp(min=1e-3) / layer.weight.abs().amax(0).clamp(min=1e-4)).sqrt()
        weight = layer.weight * smoothing
        scales = weight.abs().amax(1).clamp(min=1e-9) / LARGEST_WEIGHT
        integers = (weight / scales[:, None]).round().to(torch.int8)
        sums = integers.sum(1, dtype=torch.int32)  # stored, since they would cost each start half a second
        for kind, tensor in zip(LAYER_TENSORS, (integers, sums, scales, smoothing, layer.bias), strict=True):
            tensors[f"{name}.{kind}"] = tensor

    layers = {layer for layer in tower.modules() if isinstance(layer, nn.Linear)}
    with ExitStack() as hooks:
        for name, layer in owner.named_modules():
            if layer in layers:
                hooks.enter_context(layer.register_forward_pre_hook(partial(convert, name)))
        run()
    save_file(tensors, file)


class Int8Linear(nn.Module):
    def __init__(
        self,
        integers: torch.Tensor,
        sums: torch.Tensor,
        scales: torch.Tensor,
        smoothing: torch.Tensor,
        bias: torch.Tensor,
    ) -> None:
        super().__init__()
        self.packed = torch.ops.onednn.qlinear_prepack(integers, None)
        self.scales, self.zero_points = scales / LARGEST_INPUT, torch.zeros(len(scales), dtype=torch.long)
        self.offsets = -INPUT_ZERO * sums * self.scales  # takes that zero out again
        self.shrinking, self.bias = 1 / smoothing, bias.clone()  # a copy, so that the file can be let go

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        inputs = inputs * self.shrinking
        # The kernel has one scale for all tokens, so each is first brought to the same range.
        peaks = torch.maximum(inputs.amax(-1, keepdim=True), -inputs.amin(-1, keepdim=True)).clamp_(min=1e-6)
        inputs.mul_(LARGEST_INPUT / peaks).add_(INPUT_ZERO + 0.5)
        integers = inputs.to(torch.int16).to(torch.uint8)  # torch's direct cast takes three times as long
        weights = self.packed, self.scales, self.zero_points, self.offsets
        products = torch.ops.onednn.qlinear_pointwise(integers, 1.0, 0, *weights, 1.0, 0, torch.float32, "none", [], "")
        return products.mul_(peaks).add_(self.bias)


def read_layers(file: Path) -> dict[str, Int8Linear]:
    with safe_open(file, "pt") as stored:
        names = {name.rpartition(".")[0] for name in stored.keys()}  # noqa: SIM118
        return {name: Int8Linear(*(stored.get_tensor(f"{name}.{kind}") for kind in LAYER_TENSORS)) for name in names}


def with_layers(owner: nn.Module, layers: Mapping[str, Int8Linear]) -> Any:
    """A copy that shares all its weights but those of these layers, whose float32 weights are then never read."""
    shared = {id(weight): weight for weight in owner.parameters()}
    swapped: dict[int, nn.Module] = {id(owner.get_submodule(name)): layer for name, layer in layers.items()}
    # The exact GELU has a quicker kernel than its approximation, and they differ by far less than int8's steps.
    swapped |= {id(module): nn.GELU() for module in owner.modules() if isinstance(module, GELUTanh)}
    return copy.deepcopy(owner, shared | swapped).eval()
