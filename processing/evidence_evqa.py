"""Between evidence in pixels and the grounding head's phrases and normalised boxes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from transformers.image_transforms import center_to_corners_format
from transformers.loss.loss_for_object_detection import box_area

from .phrases_evqa import Phrase, propose_phrases

MAX_BOXES_PER_PHRASE = 10
PLURAL_SCORE_RATIO = 0.3  # a further box for a plural scores at least this share of its first
SAME_INSTANCE_IOU = 0.5
SAME_THING_IOU = 0.85  # between two phrases: a rider and a horse overlap, "man" and "player" coincide


def label_phrases(
    sentence: str, evidence: Sequence[Mapping[str, Any]], size: tuple[int, int]
) -> tuple[str, dict[Phrase, list[list[float]]]]:
    """The sentence's proposed phrases, each with its reference boxes as normalised (cx, cy, w, h).

    Evidence that no proposal covers becomes a phrase of its own, appended to the sentence if absent from it.
    """
    boxes: dict[Phrase, list[list[float]]] = {phrase: [] for phrase in propose_phrases(sentence)}
    for item in evidence:
        text = item["phrase"].strip()
        if not text:
            raise ValueError("an evidence box has an empty phrase")
        start, end = item.get("span") or (0, 0)
        if sentence[start:end].lower() != text.lower():
            pattern = re.compile(rf"(?<!\w){re.escape(text)}(?!\w)", re.IGNORECASE)
            if not pattern.search(sentence):
                sentence = f"{sentence}, {text}".removeprefix(", ")
            start, end = next(pattern.finditer(sentence)).span()
        covering = [phrase for phrase in boxes if phrase.start < end and start < phrase.end]
        repeats = [phrase for phrase in boxes if phrase.text.lower() == text.lower()]
        phrase = next(iter(covering + repeats), Phrase(sentence[start:end], start, end))
        boxes.setdefault(phrase, []).append(_normalise(item["box"], size))
    return sentence, boxes


def _normalise(box: Sequence[float], size: tuple[int, int]) -> list[float]:
    x0, y0, x1, y1 = (min(max(value / side, 0.0), 1.0) for value, side in zip(box, size * 2, strict=True))
    if x1 <= x0 or y1 <= y0:
        raise ValueError(f"the box {list(box)} is not [x0, y0, x1, y1] inside the {size[0]} x {size[1]} photo")
    return [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]


def select_evidence(
    phrases: Sequence[Phrase], scores: torch.Tensor, boxes: torch.Tensor, size: tuple[int, int], threshold: float
) -> list[dict[str, Any]]:
    """Choose among `scores` (phrases, candidates) and normalised `boxes` (phrases, candidates, 4).

    Boxes are taken best first, so a higher threshold only ever removes some.
    """
    per_phrase = scores.shape[1]
    scores = scores.flatten().float().cpu()
    corners = center_to_corners_format(boxes.flatten(0, 1).float().cpu()).clamp(0, 1) * torch.tensor(size * 2)
    areas = box_area(corners).tolist()
    taken: list[tuple[int, float, list[float]]] = []
    for index in scores.argsort(descending=True, stable=True).tolist():
        owner, score, box = index // per_phrase, float(scores[index]), corners[index].tolist()
        if score < threshold:
            break
        own_scores = [other_score for other, other_score, _ in taken if other == owner]
        is_full = len(own_scores) >= (MAX_BOXES_PER_PHRASE if phrases[owner].is_plural else 1)
        is_weak = bool(own_scores) and score < PLURAL_SCORE_RATIO * own_scores[0]
        overlaps = [(other, _iou(box, other_box)) for other, _, other_box in taken]
        is_repeat = any(iou > (SAME_INSTANCE_IOU if other == owner else SAME_THING_IOU) for other, iou in overlaps)
        if areas[index] > 0 and not (is_full or is_weak or is_repeat):
            taken.append((owner, score, box))
    return [
        {
            "phrase": phrases[owner].text,
            "span": [phrases[owner].start, phrases[owner].end],
            "box": [round(value, 1) for value in box],
            "score": round(score, 4),
        }
        for owner, score, box in sorted(taken, key=lambda item: item[0])
    ]


def _iou(a: Sequence[float], b: Sequence[float]) -> float:
    shared = max(0.0, min(a[2], b[2]) - max(a[0], b[0])) * max(0.0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)
