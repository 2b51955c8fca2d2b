"""Run the grounder on sentences about photos."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .check_evqa import CHECK_OPENING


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
            found[row] = self.processor.grounding.findings(own, threshold, photos[row].is_blank)
        return found
