"""Tokenising users' text as text, and padding it."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase

IGNORED_LABEL = -100

Span = tuple[int, int]


def text_ids(tokenizer: PreTrainedTokenizerBase, text: str) -> list[int]:
    """Token ids in which anything spelled like a control token stays ordinary text."""
    return tokenizer(text, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]


def template_ids(tokenizer: PreTrainedTokenizerBase, template: str, add_special_tokens: bool = False) -> list[int]:
    encoded = tokenizer(template, add_special_tokens=add_special_tokens, split_special_tokens=False, verbose=False)
    return encoded["input_ids"]


def reply_tokens(tokenizer: PreTrainedTokenizerBase, before: str, text: str) -> tuple[list[int], list[Span]]:
    """The ids of `text` as a model would write it after the template `before`, and each token's span in `text`."""
    # Many tokenizers treat the start of a text specially, so the last character before it is tokenised too.
    lead = before[-1] if before[-1:].isspace() else ": "
    encoded = tokenizer(
        lead + text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True, verbose=False
    )
    tokens = zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
    own = [(token, (start - len(lead), end - len(lead))) for token, (start, end) in tokens if end > 1]
    return [token for token, _ in own], [span for _, span in own]


def overlaps(span: Span, other: Span) -> bool:
    return span[0] < other[1] and other[0] < span[1]


def pad_left(rows: Sequence[Sequence[Any]], fill: int | bool = 0) -> torch.Tensor:
    """(rows, longest), whatever side the tokenizer pads on, so that every row ends on its own last token."""
    width = max(map(len, rows))
    dtype = torch.bool if isinstance(fill, bool) else torch.long
    return torch.tensor([[fill] * (width - len(row)) + list(row) for row in rows], dtype=dtype)


def padding_mask(rows: Sequence[Sequence[int]]) -> torch.Tensor:
    """Which places of `pad_left(rows)` hold a token."""
    return pad_left([[True] * len(row) for row in rows], False)
