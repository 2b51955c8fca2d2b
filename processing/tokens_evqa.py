"""Tokenising users' text as text, and padding it."""

from collections.abc import Sequence
from typing import Any

import torch

IGNORED_LABEL = -100


def text_ids(tokenizer: Any, text: str) -> list[int]:
    """Token ids in which anything spelled like a control token stays ordinary text."""
    return tokenizer(text, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]


def template_ids(tokenizer: Any, template: str) -> list[int]:
    return tokenizer(template, add_special_tokens=False, split_special_tokens=False, verbose=False)["input_ids"]


def tokens_in_spans(tokenizer: Any, text: str, spans: Sequence[tuple[int, int]]) -> tuple[list[int], list[list[bool]]]:
    """The ids of `text` after a space, and for each span of `text` which of them it touches."""
    encoded = tokenizer(" " + text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True)
    offsets = encoded["offset_mapping"]
    return encoded["input_ids"], [[a <= end and start + 1 < b for a, b in offsets] for start, end in spans]


def pad_left(rows: Sequence[Sequence[Any]], fill: Any = 0) -> torch.Tensor:
    """(rows, longest), whatever side the tokenizer pads on, so that every row ends on its own last token."""
    width = max(map(len, rows))
    dtype = torch.bool if isinstance(fill, bool) else torch.long
    return torch.tensor([[fill] * (width - len(row)) + list(row) for row in rows], dtype=dtype)


def pad_ids(name: str, rows: Sequence[Sequence[int]], mask_name: str | None = None) -> dict[str, torch.Tensor]:
    mask = pad_left([[True] * len(row) for row in rows], False)
    return {f"{name}_ids": pad_left(rows), mask_name or f"{name}_mask": mask}
