"""One colour for each phrase, shared by its boxes, in overlays, the demo and the report."""

from collections.abc import Iterable, Mapping
from typing import Any

PALETTE = ["#ffb000", "#3ec1ff", "#ff7eb6", "#42d392", "#be95ff", "#ff8a5c"]  # each carries black text


def phrase_colours(evidence: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    phrases = dict.fromkeys(item["phrase"] for item in evidence)
    return {phrase: PALETTE[index % len(PALETTE)] for index, phrase in enumerate(phrases)}
