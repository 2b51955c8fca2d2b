"""What the decoder is taught, as tensors."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from .tokens_evqa import IGNORED_LABEL, Span, overlaps, pad_left, padding_mask


@dataclass
class TaughtRow:
    """A row's tokens after its prefix, and for each of them its label and role."""

    ids: list[int] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    roles: list[str] = field(default_factory=list)

    def add(self, ids: Sequence[int], role: str, is_taught: bool = False) -> None:
        self.ids += ids
        self.labels += ids if is_taught else [IGNORED_LABEL] * len(ids)
        self.roles += [role] * len(ids)

    def add_rationale(self, text: str, ids: Sequence[int], spans: Sequence[Span], answer: str | None) -> None:
        """A token is a clue unless it gives the answer away."""
        giveaways = re.finditer(rf"\b{re.escape(answer)}\w*", text, re.IGNORECASE) if answer else ()
        giveaway_spans = [match.span() for match in giveaways]
        for token, span in zip(ids, spans, strict=True):
            is_giveaway = any(overlaps(span, giveaway) for giveaway in giveaway_spans)
            self.add([token], "rationale" if is_giveaway else "clue", is_taught=True)


def pad_rows(rows: Sequence[TaughtRow]) -> dict[str, torch.Tensor]:
    return {
        "input_ids": pad_left([row.ids for row in rows]),
        "attention_mask": padding_mask([row.ids for row in rows]),
        "labels": pad_left([row.labels for row in rows], IGNORED_LABEL),
        "prompt_mask": role_mask(rows, "prompt"),
        "rationale_mask": role_mask(rows, "rationale", "clue"),
    }


def role_mask(rows: Sequence[TaughtRow], *roles: str) -> torch.Tensor:
    return pad_left([[role in roles for role in row.roles] for row in rows], False)


def soft_scores(labels: Sequence[str], votes: Sequence[str]) -> torch.Tensor:
    """(labels,): VQA's min(1, votes / 3), or -1 throughout where the row has no answer."""
    if not votes:
        return torch.full((len(labels),), -1.0)
    counts = Counter(" ".join(answer.lower().split()) for answer in votes)
    return (torch.tensor([counts[label] for label in labels]) / min(3, len(votes))).clamp(max=1)
