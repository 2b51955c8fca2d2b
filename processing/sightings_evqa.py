"""What the grounder made of one phrase, as evidence for a user or as findings for the decoder."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers.loss.loss_for_object_detection import box_area, box_iou

from .tagger_evqa import Phrase

MAX_BOXES_PER_PHRASE = 10
FURTHER_SCORE_RATIO = 0.3  # a further box scores at least this share of the first
SAME_INSTANCE_IOU = 0.5
MAX_FINDINGS = 4
LONGEST_NAME = 80  # characters, in a finding
# The shipped LoRA learnt these words, and the chance of presence from which each is used.
VERDICTS = {"found": 0.85, "likely": 0.55, "doubtful": 0.25}


@dataclass(frozen=True)
class Sighting:
    phrase: Phrase
    scores: torch.Tensor  # (candidates,)
    corners: torch.Tensor  # (candidates, 4), in pixels of the upright original
    size: tuple[int, int]
    log_odds: float  # that the thing is in the photo

    @property
    def presence(self) -> float:
        return (1 + math.tanh(self.log_odds / 2)) / 2

    def instances(self, threshold: float, most: int = MAX_BOXES_PER_PHRASE) -> list[int]:
        """Candidates that are on different things, best first: a higher threshold only ever removes some."""
        ious, has_area = box_iou(self.corners, self.corners)[0].tolist(), (box_area(self.corners) > 0).tolist()
        scores, taken = self.scores.tolist(), list[int]()
        for index in self.scores.argsort(descending=True, stable=True).tolist():
            floor = max(threshold, FURTHER_SCORE_RATIO * scores[taken[0]]) if taken else threshold
            if len(taken) == most or scores[index] < floor:
                break
            if has_area[index] and all(ious[index][other] <= SAME_INSTANCE_IOU for other in taken):
                taken.append(index)
        return taken

    def evidence(self, threshold: float) -> list[dict[str, Any]]:
        """One box for a singular phrase, and several for a plural."""
        return [
            {
                "phrase": self.phrase.text,
                "span": [self.phrase.start, self.phrase.end],
                "box": [round(value, 1) for value in self.corners[index].tolist()],
                "score": round(float(self.scores[index]), 4),
            }
            for index in self.instances(threshold, MAX_BOXES_PER_PHRASE if self.phrase.is_plural else 1)
        ]

    def finding(self, threshold: float) -> str:
        """How sure, how many, and on which side the best one is: "chair: likely 1 left"."""
        name = self.phrase.text[-LONGEST_NAME:]
        verdict = next((word for word, least in VERDICTS.items() if self.presence >= least), None)
        if verdict is None:
            return f"{name}: not found"
        x0, _, x1, _ = self.corners[self.scores.argmax()].tolist()
        count, side = max(len(self.instances(threshold)), 1), "left" if x0 + x1 < self.size[0] else "right"
        is_scattered = count > 1 and self.phrase.is_plural
        return f"{name}: {verdict} {count}" + ("" if is_scattered else f" {side}")


def evidence_of(sightings: Sequence[Sighting], threshold: float) -> list[dict[str, Any]]:
    return [item for sighting in sightings for item in sighting.evidence(threshold)]


def findings_of(sightings: Sequence[Sighting], threshold: float, is_blank: bool = False) -> str | None:
    """The line that goes before a question, or None where the question names nothing."""
    findings = list(dict.fromkeys(sighting.finding(threshold) for sighting in sightings))[:MAX_FINDINGS]
    if is_blank and not findings:  # or a blank photo would get a story
        findings = ["anything: not found"]
    return f"Detector: {'; '.join(findings)}." if findings else None
