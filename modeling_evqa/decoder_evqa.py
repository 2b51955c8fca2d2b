"""One pass of the backbone over new tokens, through its own `forward` and with its own cache."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import nn
from transformers import Cache, PreTrainedModel
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from .prefixes_evqa import Prefix, Tensors, encoder_outputs


class Pass(NamedTuple):
    past: Any  # what the decoder needs to read on, or None where it kept nothing
    states: torch.Tensor  # (batch, new tokens, hidden)
    logits: torch.Tensor  # (scored tokens, vocabulary), in reading order


class Decoder(Protocol):
    """`tokens` are the backbone's per-token inputs, and `scored` (batch, new tokens) marks those that need logits."""

    def prefers_prefixes_apart(self, prefixes: int, rows: int) -> bool:
        """Whether to read the distinct prefixes first, and then the rows' text."""

    def can_continue(self, past: Any, mask: torch.Tensor) -> bool:
        """Whether `step` would be exact, given the padding in `mask` (batch, old + new tokens)."""

    def start(self, tokens: Tensors, prefixes: Sequence[Prefix], scored: torch.Tensor) -> Pass: ...

    def step(self, tokens: Tensors, past: Any, rows: torch.Tensor, scored: torch.Tensor) -> Pass:
        """Continue the sequences `rows` of `past`, which stays as it is. The attention mask covers old tokens too."""


class TorchDecoder:
    def __init__(self, vlm: PreTrainedModel) -> None:
        self.vlm = vlm
        # Layers that are computed again in the backward pass cannot write to a cache.
        self.use_cache = not (vlm.training and torch.is_grad_enabled() and vlm.is_activation_checkpointing)

    def prefers_prefixes_apart(self, prefixes: int, rows: int) -> bool:
        return self.use_cache and prefixes < rows

    def can_continue(self, past: Cache, mask: torch.Tensor) -> bool:
        """Padding between two tokens uses up a sliding window, and upsets a recurrent layer."""
        return all(_sees_everything(layer, mask.shape[1]) for layer in past.layers) or not _has_gaps(mask)

    def start(self, tokens: Tensors, prefixes: Sequence[Prefix], scored: torch.Tensor) -> Pass:
        features = encoder_outputs(prefixes, self.vlm.get_input_embeddings().weight.dtype)
        return self._run(scored, mm_encoder_outputs=features, **tokens)

    def step(self, tokens: Tensors, past: Cache, rows: torch.Tensor, scored: torch.Tensor) -> Pass:
        return self._run(scored, cache=_select(past, rows), **tokens)

    def _run(self, scored: torch.Tensor, **inputs: Any) -> Pass:
        states: list[torch.Tensor] = []

        # Only the scored tokens reach the output layer, and whatever the backbone does to its logits still applies.
        def keep_scored(_: nn.Module, arguments: tuple[torch.Tensor, ...]) -> torch.Tensor:
            states.append(arguments[0])
            return arguments[0][scored.to(arguments[0].device)][None]

        with self.vlm.get_output_embeddings().register_forward_pre_hook(keep_scored):
            output = self.vlm(**inputs, use_cache=self.use_cache, return_dict=True)
        past = output.cache if self.use_cache else None
        return Pass(past, states[0].to(scored.device), output.logits[0].to(scored.device))


def _sees_everything(layer: Any, tokens: int) -> bool:
    return type(layer) is DynamicLayer or (type(layer) is DynamicSlidingWindowLayer and tokens <= layer.sliding_window)


def _has_gaps(mask: torch.Tensor) -> bool:
    stretches = mask[:, 0] + (mask[:, 1:] > mask[:, :-1]).sum(1)
    return bool((stretches > 1).any())


def _select(cache: Cache, rows: torch.Tensor) -> Cache:
    """A new cache of these rows. `copy.deepcopy` would copy every tensor twice, and refuse those with gradients."""
    selected = copy.copy(cache)
    selected.layers = [copy.copy(layer) for layer in cache.layers]
    for layer in selected.layers:
        vars(layer).update(
            {name: copy.copy(held) for name, held in vars(layer).items() if isinstance(held, dict | list)}
        )
    selected.reorder_cache(rows)
    return selected
