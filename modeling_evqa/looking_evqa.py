"""Run the grounder on sentences about photos."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from .check_evqa import CHECK_OPENING

PRESENCE_QUESTION = "Is there a {}?"


def question_key(question: str) -> str:
    """The same for questions that differ only in letter case, spacing or punctuation."""
    return " ".join(re.findall(r"\w+", question.casefold()))


@dataclass(eq=False, repr=False)
class Looker:
    """`regions` gives, for some photos, each one's index among the distinct ones and their `detector_features`."""

    model: Any
    processor: Any
    regions: Callable[[Sequence[Any]], tuple[list[int], torch.Tensor]]

    @torch.no_grad()
    def look(self, photos: Sequence[Any], sentences: Sequence[str]) -> list[list[Any]]:
        """For each photo, a `Sighting` for each phrase of its sentence. Ours-C has none."""
        sightings: list[list[Any]] = [[] for _ in photos]
        if self.model.grounder is None or not photos:
            return sightings
        proposed = self.processor.propose_phrases(sentences)
        # A sentence that names nothing needs no detector pass.
        if not (rows := [row for row, phrases in enumerate(proposed) if phrases]):
            return sightings
        photos, phrases = [photos[row] for row in rows], [proposed[row] for row in rows]
        index, features = self.regions(photos)
        encoded = self.processor.encode_phrases([sentences[row] for row in rows], phrases, index)
        grounding = self.model.ground(encoded, features)
        log_odds = self.model.grounder.presence_log_odds(grounding, self.model.config.box_threshold)
        found = self.processor.grounding.sightings(grounding, log_odds, phrases, [photo.size for photo in photos])
        for row, own in zip(rows, found, strict=True):
            sightings[row] = own
        return sightings

    def look_for(self, photo: Any, things: Sequence[str]) -> list[list[Any]]:
        """Each thing's sightings, as if one had asked whether it is there."""
        return self.look([photo] * len(things), [PRESENCE_QUESTION.format(thing) for thing in things])

    def findings(self, photos: Sequence[Any], questions: Sequence[str]) -> list[str | None]:
        """What goes into each question's prompt; None where there is nothing to report, or the model takes none."""
        if not self.processor.use_findings or self.model.grounder is None:
            return [None] * len(questions)
        threshold = self.model.config.box_threshold
        # The check asks for the model's own view, so its question has no findings in training either.
        asked = [row for row, question in enumerate(questions) if not question.startswith(CHECK_OPENING)]
        sightings = self.look([photos[row] for row in asked], [questions[row] for row in asked])
        found: list[str | None] = [None] * len(questions)
        for row, own in zip(asked, sightings, strict=True):
            clues = self._clues(photos[row], questions[row])
            found[row] = self.processor.grounding.findings(clues + own, threshold, photos[row].is_blank)
        return found

    def _clues(self, photo: Any, question: str) -> list[Any]:
        """Each is plainly found or not, by the cut that parted the taught answers: a few rows teach nothing subtler."""
        cuts = self.processor.clues.get(question_key(question), {})
        return [
            replace(sighting, log_odds=math.inf if sighting.log_odds > cut else -math.inf)
            for cut, sightings in zip(cuts.values(), self.look_for(photo, list(cuts)), strict=True)
            for sighting in sightings
        ]
