"""Say in words whether an answer rested on a thing, from the pipeline's `reliance`."""

from collections.abc import Mapping, Sequence
from typing import Any

CLEAR_DROP = 0.05  # a smaller change in the answer's probability is taken for noise
MOST_OVERLAP = 0.25  # of a thing's area: a control that hides more of the thing itself is no control


def verdict(item: Mapping[str, Any], boxes: Sequence[Sequence[float]], size: tuple[int, int]) -> str:
    """`item` has the thing's `drop` and `control_drop`, and `boxes` are its own, in a photo of this size."""
    if item["drop"] < CLEAR_DROP:
        return "The answer did not rest on it: hiding it leaves the answer about as likely, or more so."
    if item["drop"] - item["control_drop"] >= CLEAR_DROP:
        return "The answer rested on it: hiding it costs more than hiding as much elsewhere."
    if _is_too_large(boxes, size):
        return "The box is too large to tell: no other part of the photo is as large."
    return "The answer did not rest on it: hiding as much elsewhere costs about the same."


def _is_too_large(boxes: Sequence[Sequence[float]], size: tuple[int, int]) -> bool:
    width, height = size
    area = overlap = 0.0
    for x0, y0, x1, y1 in boxes:
        area += (x1 - x0) * (y1 - y0)
        # What a box still shares with itself when it is pushed into the farthest corner.
        overlap += max(0, x1 - x0 - max(x0, width - x1)) * max(0, y1 - y0 - max(y0, height - y1))
    return overlap > MOST_OVERLAP * area or area > width * height / 2
