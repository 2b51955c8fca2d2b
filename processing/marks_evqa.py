"""How a result's phrases are marked in its sentence, in the same way in overlays, galleries and reports."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

PALETTE = ["#ffb000", "#3ec1ff", "#ff7eb6", "#42d392", "#be95ff", "#ff8a5c"]  # each carries black text

Marked = Mapping[str, Any]  # a `phrase`, and perhaps its `span`


class Piece(NamedTuple):
    text: str
    phrase: str | None = None  # of the box that marks it
    is_unsupported: bool = False


def phrase_colours(evidence: Iterable[Marked]) -> dict[str, str]:
    phrases = dict.fromkeys(item["phrase"] for item in evidence)
    return {phrase: PALETTE[index % len(PALETTE)] for index, phrase in enumerate(phrases)}


def find_phrase(text: str, phrase: str) -> list[tuple[int, int]]:
    """The spans where `text` has the phrase as whole words, in any case: "man" is not in "many"."""
    if not phrase.strip():
        return []
    words = r"\s+".join(map(re.escape, phrase.split()))
    return [match.span() for match in re.finditer(rf"(?<!\w){words}(?!\w)", text, re.IGNORECASE)]


def locate(text: str, item: Marked) -> tuple[int, int] | None:
    """The item's own span if that holds its phrase, or else the phrase's first place in `text`."""
    spans = find_phrase(text, item["phrase"])
    own = tuple(item.get("span") or ())
    return next((span for span in spans if span == own), spans[0] if spans else None)


def split_at_phrases(text: str, evidence: Sequence[Marked], unsupported: Sequence[Marked] = ()) -> list[Piece]:
    """`text` in pieces. Where a boxed and an unsupported phrase overlap, the doubt is what shows."""
    marks: dict[tuple[int, int], Piece] = {}
    for item, is_unsupported in [*((item, True) for item in unsupported), *((item, False) for item in evidence)]:
        span = locate(text, item)
        if span and not any(span[0] < end and start < span[1] for start, end in marks):
            marks[span] = Piece(text[span[0] : span[1]], None if is_unsupported else item["phrase"], is_unsupported)
    pieces, done = [], 0
    for (start, end), piece in sorted(marks.items()):
        pieces += [Piece(text[done:start]), piece]
        done = end
    return [piece for piece in [*pieces, Piece(text[done:])] if piece.text]
