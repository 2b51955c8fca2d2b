"""From examples to the model's inputs, with the towers' features in place of pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from accelerate.utils import send_to_device

from modeling_evqa import EvqaProcessor
from processing.records import Record

from .data import Example, PhotoInfo
from .features import Tower


@dataclass
class Collator:
    """`findings` gives what goes into a record's prompt before its question, if anything does."""

    processor: EvqaProcessor
    photos: dict[str, PhotoInfo]
    towers: dict[str, Tower]
    device: torch.device
    only_grounding: bool = False
    findings: Callable[[Record], str | None] | None = None

    def __call__(self, examples: Sequence[Example], targets: bool = True) -> dict[str, Any]:
        """For `forward`, or without `targets`, for `generate`."""
        records = [example.record for example in examples]
        questions, rationales = [record.question for record in records], [example.rationale for example in examples]
        paths = list(dict.fromkeys(record.image for record in records if record.image))
        index = [paths.index(record.image) if record.image else -1 for record in records]

        if self.only_grounding:  # the decoder learns nothing, so it is given no photo
            batch = self.processor.encode_text(questions, [-1] * len(records))
            batch["prefixes"] = [self.processor.text_prefix()]
        else:
            answers, taught = ([record.votes for record in records], rationales) if targets else (None, None)
            findings = [self.findings(record) for record in records] if self.findings else None
            batch = self.processor.encode_text(questions, index, answers, taught, findings)
            batch["prefixes"] = [self.towers["image"](path, self.photos[path]) for path in paths]
            if -1 in index:
                batch["prefixes"].append(self.processor.text_prefix())
        if targets:
            labels = [record.evidence for record in records], [record.absent for record in records]
            sizes = [self.photos[path].size for path in paths]
            if phrases := self.processor.encode_evidence(questions, rationales, *labels, index, sizes):
                used, phrases["phrase_photos"] = phrases["phrase_photos"].unique(return_inverse=True)
                regions = [self.towers["regions"](paths[photo], self.photos[paths[photo]]) for photo in used]
                batch |= {"phrases": phrases, "detector_features": torch.cat([own["features"] for own in regions])}
        return send_to_device(batch, self.device)
