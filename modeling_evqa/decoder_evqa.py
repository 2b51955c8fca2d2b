"""One pass of the decoder over new tokens, shared by training, generation and the compiled runtime."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from transformers import DynamicCache

from .configuration_evqa import MAX_BEAMS

Step = Callable[..., tuple[torch.Tensor, ...]]


def decoder_step(
    decoder: Any, embeddings: torch.Tensor, mask: torch.Tensor, rows: torch.Tensor, *past: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    """Continue the cached sequences `past[rows]` with `embeddings` (batch, new, hidden).

    `mask` (batch, old + new) may have gaps. Tensors alone go in and out, so that the function can be traced.
    Returns the states (batch, new, hidden), the likeliest next tokens' log-probabilities and ids (batch, top),
    and the keys and values of each layer.
    """
    cache = DynamicCache(config=decoder.config)
    for layer, keys, values in zip(cache.layers, past[::2], past[1::2], strict=False):
        layer.keys, layer.values, layer.is_initialized = keys.index_select(0, rows), values.index_select(0, rows), True
    places = torch.arange(mask.shape[1], device=mask.device)
    new_places = places[mask.shape[1] - embeddings.shape[1] :, None]
    # A padding token sees itself, which keeps its softmax finite.
    is_visible = ((places <= new_places) & mask[:, None, None, :]) | (places == new_places)
    bias = torch.where(is_visible, 0.0, -1e4 if embeddings.dtype == torch.float16 else -1e30).to(embeddings.dtype)
    positions = (mask.long().cumsum(1) - 1).clamp(min=0)[:, mask.shape[1] - embeddings.shape[1] :]
    states = decoder.base_model(
        inputs_embeds=embeddings, attention_mask=bias, position_ids=positions, cache=cache, use_cache=True
    ).last_hidden_state
    present = [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]
    if decoder.training:  # the losses score every position themselves
        return states, states[:, 0, :0], states[:, 0, :0], *present
    best = decoder.get_output_embeddings()(states[:, -1]).float().log_softmax(-1).topk(MAX_BEAMS + 1)
    return states, best.values, best.indices, *present


@dataclass(frozen=True)
class Context:
    """What the decoder has read so far. Reading on returns a new context, so one prompt serves many endings."""

    step: Step
    mask: torch.Tensor  # (batch, tokens)
    rows: torch.Tensor  # each row's place in `past`, `states` and the next tokens
    past: tuple[torch.Tensor, ...] = ()
    states: Any = None  # over the tokens last read
    next_log_probs: Any = None
    next_ids: Any = None

    @classmethod
    def start(cls, step: Step, embeddings: torch.Tensor, mask: torch.Tensor) -> "Context":
        return cls(step, mask.bool()[:, :0], torch.arange(len(mask), device=mask.device)).read(embeddings, mask)

    def select(self, rows: torch.Tensor) -> "Context":
        return replace(self, mask=self.mask[rows], rows=self.rows[rows])

    def read(self, embeddings: torch.Tensor, mask: torch.Tensor) -> "Context":
        mask = torch.cat([self.mask, mask.bool()], dim=1)
        states, log_probs, ids, *past = self.step(embeddings, mask, self.rows, *self.past)
        return Context(
            self.step, mask, torch.arange(len(mask), device=mask.device), tuple(past), states, log_probs, ids
        )
