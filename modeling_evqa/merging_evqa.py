"""Token merging (Bolya et al. 2023) for SmolVLM's vision tower: patches that are alike share their later layers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn
from transformers import PreTrainedModel

MERGING_TOWERS = ("idefics3_vision", "smolvlm_vision")
FIRST_MERGING_LAYER = 2  # before it, a patch knows too little of its surroundings to be matched
MERGED_SHARE = 5 / 8  # of the patches, by the last layer; this saves a third of the tower's work


def merge_pairs(tokens: torch.Tensor, sizes: torch.Tensor, count: int) -> tuple[torch.Tensor, ...]:
    """Fold `count` even-placed tokens, each into an odd-placed one, adding the least variance (Ward's rule).

    `tokens` (n, width) are means of `sizes` (n,) patches. Returns the new tokens and sizes, and each old one's place.
    """
    movers, stayers, mover_sizes, stayer_sizes = tokens[0::2], tokens[1::2], sizes[0::2], sizes[1::2]
    distances = movers.square().sum(1)[:, None] + stayers.square().sum(1) - 2 * movers @ stayers.T
    costs, targets = (distances / (1 / mover_sizes[:, None] + 1 / stayer_sizes)).min(1)
    order = costs.argsort()
    merged, kept, ranks = order[:count], order[count:], order.argsort()

    stayer_places = torch.arange(stayers.shape[0], device=tokens.device)
    shares = (stayer_places[:, None] == targets[merged]) * mover_sizes[merged]  # (stayers, count)
    totals = stayer_sizes + shares.sum(1)
    means = (stayers * stayer_sizes[:, None] + shares @ movers[merged]) / totals[:, None]

    mover_places = torch.where(ranks < count, targets, stayers.shape[0] + ranks - count)
    old = torch.arange(tokens.shape[0], device=tokens.device)
    places = torch.cat([mover_places, stayer_places])[old // 2 + old % 2 * movers.shape[0]]
    return torch.cat([means, movers[kept]]), torch.cat([totals, mover_sizes[kept]]), places


@contextmanager
def merging_patches(tower: PreTrainedModel) -> Iterator[None]:
    """Within the block, the tower merges each tile's patches."""
    if type(tower.config).model_type not in MERGING_TOWERS:
        raise ValueError(f"merge_patches is for SmolVLM's vision tower, not {tower.config.model_type}")
    if "flash" in str(tower.config._attn_implementation):
        raise ValueError("this model merges patches, which flash attention cannot weigh; use sdpa")
    layers, patches = tower.encoder.layers[FIRST_MERGING_LAYER:], tower.embeddings.num_patches
    sizes: list[torch.Tensor] = []  # for each tile, each token's number of patches
    owners: list[torch.Tensor] = []  # and each patch's token

    def merge(layer: nn.Module, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, torch.Tensor]:
        tiles, merged = inputs[0], []
        if layer is layers[0]:
            sizes[:] = [torch.ones(patches, device=tiles.device) for _ in range(len(tiles))]
            owners[:] = [torch.arange(patches, device=tiles.device) for _ in range(len(tiles))]
        count = int(MERGED_SHARE * patches / len(layers))
        with torch.autocast(tiles.device.type, enabled=False):  # squared distances overflow half precision
            for tile in range(len(tiles)):
                tokens, sizes[tile], places = merge_pairs(tiles[tile].float(), sizes[tile], count)
                owners[tile] = places[owners[tile]]
                merged.append(tokens)
        bias = torch.stack(sizes).log()[:, None, None]  # as a mask: a token draws the attention of all its patches
        return torch.stack(merged).to(tiles.dtype), bias.to(tiles.dtype)

    def unmerge(_: nn.Module, __: tuple[torch.Tensor, ...], tiles: torch.Tensor) -> torch.Tensor:
        return torch.stack([tiles[tile, own] for tile, own in enumerate(owners)]) if owners else tiles

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(merge))
        hooks.enter_context(tower.post_layernorm.register_forward_hook(unmerge))
        yield
