"""From the head's scored candidates to the boxes that a user sees."""

from typing import Any

import torch
from transformers.loss.loss_for_object_detection import box_area, box_iou

from .tagger_evqa import Phrase

MAX_BOXES_PER_PHRASE = 10
FURTHER_SCORE_RATIO = 0.3  # a further box scores at least this share of the first
SAME_INSTANCE_IOU = 0.5


def distinct_instances(scores: torch.Tensor, corners: torch.Tensor, threshold: float, most: int) -> list[int]:
    """Indices of up to `most` candidates on different things, best first: a higher threshold only ever removes some."""
    ious, has_area = box_iou(corners, corners)[0].tolist(), (box_area(corners) > 0).tolist()
    taken: list[int] = []
    for index in scores.argsort(descending=True, stable=True).tolist():
        floor = max(threshold, FURTHER_SCORE_RATIO * float(scores[taken[0]])) if taken else threshold
        if len(taken) == most or scores[index] < floor:
            break
        if has_area[index] and all(ious[index][other] <= SAME_INSTANCE_IOU for other in taken):
            taken.append(index)
    return taken


def select_evidence(
    phrase: Phrase, scores: torch.Tensor, corners: torch.Tensor, threshold: float
) -> list[dict[str, Any]]:
    """One box for a singular phrase and several for a plural, from `corners` (candidates, 4) in pixels."""
    most = MAX_BOXES_PER_PHRASE if phrase.is_plural else 1
    return [
        {
            "phrase": phrase.text,
            "span": [phrase.start, phrase.end],
            "box": [round(value, 1) for value in corners[index].tolist()],
            "score": round(float(scores[index]), 4),
        }
        for index in distinct_instances(scores, corners, threshold, most)
    ]
