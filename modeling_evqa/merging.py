"""Token merging (Bolya et al. 2023) for SmolVLM's vision tower: patches that are alike share their later layers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from transformers import Idefics3VisionTransformer

FIRST_MERGING_LAYER = 2  # before it, a patch knows too little of its surroundings to be matched
MERGED_SHARE = 5 / 8  # of the patches, by the last layer; this saves a third of the tower's work
FEWEST_PATCHES = 1024  # coarser grids repeat themselves less


def merge_pairs(tokens: torch.Tensor, sizes: torch.Tensor, count: int) -> tuple[torch.Tensor, ...]:
    """Fold `count` even-placed tokens, each into an odd-placed one, adding the least variance (Ward's rule).

    `tokens` (n, width) are means of `sizes` (n,) patches. Returns the new tokens and sizes, and each old one's place.
    """
    movers, stayers, mover_sizes, stayer_sizes = tokens[0::2], tokens[1::2], sizes[0::2], sizes[1::2]
    distances = movers.square().sum(1)[:, None] + stayers.square().sum(1) - 2 * movers @ stayers.T
    costs, targets = (distances / (1 / mover_sizes[:, None] + 1 / stayer_sizes)).min(1)
    order = costs.argsort()
    merged, kept, ranks = order[:count], order[count:], order.argsort()

    stayer_places = torch.arange(stayers.shape[0])
    shares = (stayer_places[:, None] == targets[merged]) * mover_sizes[merged]  # (stayers, count)
    totals = stayer_sizes + shares.sum(1)
    means = (stayers * stayer_sizes[:, None] + shares @ movers[merged]) / totals[:, None]

    mover_places = torch.where(ranks < count, targets, stayers.shape[0] + ranks - count)
    old = torch.arange(tokens.shape[0])
    places = torch.cat([mover_places, stayer_places])[old // 2 + old % 2 * movers.shape[0]]
    return torch.cat([means, movers[kept]]), torch.cat([totals, mover_sizes[kept]]), places


@contextmanager
def merging_patches(tower: Any, fewest_patches: int = FEWEST_PATCHES) -> Iterator[None]:
    """Within the block, the tower takes one tile at a time and merges its patches. Other kinds of tower are left be."""
    if not isinstance(tower, Idefics3VisionTransformer) or (patches := tower.embeddings.num_patches) < fewest_patches:
        yield
        return
    layers = tower.encoder.layers[FIRST_MERGING_LAYER:]
    sizes = owners = torch.empty(0)  # each token's number of patches, and each patch's token

    def merge(layer: Any, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        nonlocal sizes, owners
        if layer is layers[0]:
            sizes, owners = torch.ones(patches), torch.arange(patches)
        tokens, sizes, places = merge_pairs(inputs[0][0], sizes, int(MERGED_SHARE * patches / len(layers)))
        owners = places[owners]
        return tokens[None], sizes.log()[None, None, None]  # as a mask: a token draws the attention of all its patches

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(merge))
        hooks.enter_context(tower.post_layernorm.register_forward_hook(lambda _, __, tokens: tokens[:, owners]))
        yield
