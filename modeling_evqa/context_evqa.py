"""What the decoder has read so far. Training, generation and the fast path all read through this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from .decoder_evqa import Decoder
from .prefixes_evqa import Prefix, Tensors, stack_tokens


@dataclass(frozen=True)
class Context:
    """Reading on returns a new context, so one prompt serves many endings."""

    decoder: Decoder
    prefixes: Sequence[Prefix]  # one a row
    tokens: Tensors  # the backbone's per-token inputs so far; padding may lie between a row's tokens
    rows: torch.Tensor  # each row's place in `past`
    past: Any = None
    states: Any = None  # (batch, tokens last read, hidden)
    logits: Any = None  # (scored tokens, vocabulary)

    @classmethod
    def unread(cls, decoder: Decoder, prefixes: Sequence[Prefix]) -> "Context":
        tokens = stack_tokens(prefixes)
        return cls(decoder, prefixes, tokens, torch.arange(len(prefixes), device=tokens["input_ids"].device))

    def read_prefixes(self) -> "Context":
        start = self.decoder.start(self.tokens, self.prefixes, _last_column(self.tokens["input_ids"]))
        return Context(self.decoder, self.prefixes, self.tokens, self.rows, *start)

    def select(self, rows: torch.Tensor) -> "Context":
        return replace(
            self,
            prefixes=[self.prefixes[row] for row in rows.tolist()],
            tokens={name: values[..., rows, :] for name, values in self.tokens.items()},
            rows=self.rows[rows],
            states=None,
            logits=None,
        )

    def read(self, ids: torch.Tensor, mask: torch.Tensor, scored: torch.Tensor | None = None) -> "Context":
        """Go on with `ids` (batch, new). `scored` marks the tokens whose logits are wanted; by default, the last."""
        scored = _last_column(ids) if scored is None else scored
        positions = self.tokens["position_ids"][..., -1:] + mask.cumsum(1)
        new = {"input_ids": ids, "attention_mask": mask.long(), "position_ids": positions}
        tokens = {
            name: torch.cat([old, new.get(name, torch.zeros_like(ids))], dim=-1) for name, old in self.tokens.items()
        }
        rows = torch.arange(len(ids), device=ids.device)
        if self.past is None or not self.decoder.can_continue(self.past, tokens["attention_mask"]):
            return self._read_from_start(tokens, rows, scored)
        step = self.decoder.step(new | {"attention_mask": tokens["attention_mask"]}, self.past, self.rows, scored)
        return Context(self.decoder, self.prefixes, tokens, rows, *step)

    def _read_from_start(self, tokens: Tensors, rows: torch.Tensor, scored: torch.Tensor) -> "Context":
        """In one pass, with all of a row's padding moved to its left."""
        order = tokens["attention_mask"].argsort(dim=1, stable=True)
        tokens = {name: values.gather(-1, order.expand_as(values)) for name, values in tokens.items()}
        new = scored.shape[1]
        scored = torch.nn.functional.pad(scored, (order.shape[1] - new, 0)).gather(1, order)
        past, states, logits = self.decoder.start(tokens, self.prefixes, scored)
        states = states[rows[:, None], order.argsort(dim=1)[:, -new:]]  # back in the caller's layout
        return Context(self.decoder, self.prefixes, tokens, rows, past, states, logits)


def _last_column(ids: torch.Tensor) -> torch.Tensor:
    scored = torch.zeros_like(ids, dtype=torch.bool)
    scored[:, -1] = True
    return scored
