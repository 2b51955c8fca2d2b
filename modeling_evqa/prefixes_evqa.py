"""Prefixes: the start of a prompt, up to the end of its photo, as a flat dictionary of tensors that can be cached.

The processor gives a prefix its `input_ids` (1, tokens), any token types, and the vision tower's other arguments.
`encode_prefix` replaces those arguments with the backbone's own `position_ids` and the tower's features.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPooling

Tensors = dict[str, torch.Tensor]
Prefix = Mapping[str, torch.Tensor]

# Backbones return features either as a list with a tensor for each image, or stacked in one tensor.
LISTED, STACKED, DEEPSTACK = "listed_features", "stacked_features", "deepstack_features"


def tower_features(vlm: PreTrainedModel, pixel_values: torch.Tensor, prefix: Prefix) -> Tensors:
    accepted = inspect.signature(vlm.base_model.get_image_features).parameters
    arguments = {name: value for name, value in prefix.items() if name in accepted}
    output = vlm.get_image_features(pixel_values=pixel_values, return_dict=True, **arguments)
    pooled = output.pooler_output
    features = {STACKED: pooled} if isinstance(pooled, torch.Tensor) else {LISTED: torch.cat(list(pooled))}
    if layers := getattr(output, DEEPSTACK, None):  # further features, for the decoder's first layers
        features[DEEPSTACK] = torch.stack([torch.cat(list(layer)) for layer in layers])
    return features


def encode_prefix(vlm: PreTrainedModel, prefix: Prefix, tower: Callable[[Prefix], Tensors] | None = None) -> Tensors:
    ids = prefix["input_ids"]
    positions = vlm._prepare_position_ids_for_generation(ids, {**prefix, "attention_mask": torch.ones_like(ids)})
    tokens = {name: value for name, value in prefix.items() if name.endswith("_ids") and value.shape == ids.shape}
    return tokens | {"position_ids": positions} | (tower(prefix) if tower else {})


def has_photo(prefix: Prefix) -> bool:
    return LISTED in prefix or STACKED in prefix


def stack_tokens(prefixes: Sequence[Prefix]) -> Tensors:
    """The backbone's per-token inputs, padded on the left: (batch, tokens), or (axes, batch, tokens) for positions."""
    prefixes = [{**prefix, "attention_mask": torch.ones_like(prefix["input_ids"])} for prefix in prefixes]
    width = max(prefix["input_ids"].shape[1] for prefix in prefixes)
    names = dict.fromkeys(name for prefix in prefixes for name in prefix if not name.endswith("_features"))
    stacked = {}
    for name in names:
        rows = [prefix.get(name, torch.zeros_like(prefix["input_ids"])) for prefix in prefixes]
        stacked[name] = torch.cat([nn.functional.pad(row, (width - row.shape[-1], 0)) for row in rows], dim=-2)
    return stacked


def encoder_outputs(prefixes: Sequence[Prefix], dtype: torch.dtype) -> dict[str, BaseModelOutputWithPooling] | None:
    """The backbone's `mm_encoder_outputs` for these rows."""
    photos = [prefix for prefix in prefixes if has_photo(prefix)]
    if not photos:
        return None
    if STACKED in photos[0]:
        output = BaseModelOutputWithPooling(pooler_output=torch.cat([photo[STACKED] for photo in photos]).to(dtype))
    else:
        output = BaseModelOutputWithPooling(pooler_output=[photo[LISTED].to(dtype) for photo in photos])
    if DEEPSTACK in photos[0]:
        output[DEEPSTACK] = list(zip(*(photo[DEEPSTACK].to(dtype) for photo in photos), strict=True))
    return {"image": output}
