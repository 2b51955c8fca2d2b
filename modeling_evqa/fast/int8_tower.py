"""SmolVLM's tower with int8 matrix products, run by torch. Without bfloat16 these are faster than OpenVINO's."""

import copy
import warnings
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path

import torch
from safetensors.torch import load, save_file
from torch import nn
from transformers import PreTrainedModel

from ..merging_evqa import merging_patches
from ..modeling_evqa import EvqaModel

INT8_TOWER = "image.safetensors"
LARGEST_WEIGHT = 63  # seven bits, since AVX2 adds pairs of products in sixteen
LAYER_TENSORS = ("integers", "scales", "smoothing")


def takes_int8_tower(model: EvqaModel) -> bool:
    """A model that merges patches has already traded exact features for speed, and this adds less error than that."""
    return model.config.merge_patches and prefers_int8()


def prefers_int8() -> bool:
    # The second obeys a cap on the instruction set, and the first tells real bfloat16 from emulated.
    has_bfloat16 = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return not has_bfloat16 and torch.backends.quantized.engine in ("x86", "fbgemm")


@torch.no_grad()
def quantise_tower(tower: PreTrainedModel, file: Path) -> None:
    """SmoothQuant (Xiao et al. 2023): channels whose inputs are large hand half of their size to the weights."""
    tensors = {}
    for name, sizes in _input_sizes(tower).items():
        weight = tower.get_submodule(name).weight
        smoothing = (sizes.clamp(min=1e-3) / weight.abs().amax(0).clamp(min=1e-4)).sqrt()
        weight = weight * smoothing
        scales = weight.abs().amax(1).clamp(min=1e-9) / LARGEST_WEIGHT
        integers = (weight / scales[:, None]).round().to(torch.int8)
        for kind, tensor in zip(LAYER_TENSORS, (integers, scales, smoothing), strict=True):
            tensors[f"{name}.{kind}"] = tensor
    save_file(tensors, file)


def _input_sizes(tower: PreTrainedModel) -> dict[str, torch.Tensor]:
    """Each linear layer's root mean square input by channel, on a made-up picture with detail at every scale."""
    generator, side, picture = torch.Generator().manual_seed(0), tower.config.image_size, torch.zeros(())
    for cells in (4, 16, 64, 256):
        noise = torch.randn(1, 3, cells, cells, generator=generator)
        picture = picture + nn.functional.interpolate(noise, size=side, mode="nearest") / cells**0.4
    sizes: dict[str, torch.Tensor] = {}

    def measure(name: str, _: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        sizes[name] = inputs[0].flatten(0, -2).square().mean(0).sqrt()

    with ExitStack() as hooks, merging_patches(tower):
        for name, layer in tower.named_modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(partial(measure, name)))
        tower((0.6 * picture).clamp(-1, 1))
    return sizes


class Int8Linear(nn.Module):
    def __init__(
        self, integers: torch.Tensor, scales: torch.Tensor, smoothing: torch.Tensor, bias: torch.Tensor
    ) -> None:
        super().__init__()
        zero_points = torch.zeros(len(scales), dtype=torch.long)
        with warnings.catch_warnings(action="ignore"):  # quantised tensors are deprecated, and nothing else packs these
            weight = torch._make_per_channel_quantized_tensor(integers, scales.double(), zero_points, 0)
            self.packed = torch.ops.quantized.linear_prepack(weight, None)
        self.shrinking, self.bias = 1 / smoothing, bias

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        inputs = inputs * self.shrinking
        # The kernel has one scale for all tokens, so each is first brought to the same range.
        peaks = torch.maximum(inputs.amax(-1, keepdim=True), -inputs.amin(-1, keepdim=True)).clamp_(min=1e-6)
        products = torch.ops.quantized.linear_dynamic(inputs.div_(peaks), self.packed, False)
        return torch.addcmul(self.bias, products, peaks)


class Int8Tower:
    def __init__(self, vlm: PreTrainedModel, file: Path) -> None:
        self.vlm, self.file = vlm, file

    @cached_property
    def tower(self) -> PreTrainedModel:
        """The backbone's own, sharing all but its linear layers, whose float32 weights are never read."""
        own, tensors = self.vlm.get_encoder("image"), load(self.file.read_bytes())
        tower = copy.deepcopy(own, {id(weight): weight for weight in own.parameters()})
        for name, layer in own.named_modules():
            if isinstance(layer, nn.Linear):
                integers, scales, smoothing = (tensors[f"{name}.{kind}"] for kind in LAYER_TENSORS)
                tower.set_submodule(name, Int8Linear(integers, scales, smoothing, layer.bias))
        return tower.eval()

    def __call__(self, tiles: torch.Tensor) -> torch.Tensor:
        """(slots of all the tiles, hidden)"""
        with merging_patches(self.tower), torch.autocast("cpu", enabled=False):
            states = [self.tower(tile).last_hidden_state for tile in tiles.split(1)]
            return self.vlm.model.connector(torch.cat(states)).flatten(0, 1)
