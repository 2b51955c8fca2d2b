"""From examples to the model's inputs, with the towers' features in place of pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from modeling_evqa import EvqaProcessor

from .data import Example, PhotoInfo
from .features import Tower


@dataclass
class Collator:
    processor: EvqaProcessor
    photos: dict[str, PhotoInfo]
    towers: dict[str, Tower]
    device: torch.device
    only_grounding: bool = False

    def __call__(self, examples: Sequence[Example], targets: bool = True) -> dict[str, Any]:
        """Empty where the examples hold nothing for this run to learn."""
        records = [example.record for example in examples]
        paths = list(dict.fromkeys(record.image for record in records if record.image))
        index = [paths.index(record.image) if record.image else -1 for record in records]
        wanted = [[r.votes for r in records], [e.rationale for e in examples], [r.evidence for r in records]]
        sizes = [self.photos[path].size for path in paths]
        batch = self.processor.encode_text([r.question for r in records], index, sizes, *(wanted if targets else ()))
        if self.only_grounding:
            if "target_boxes" not in batch:
                return {}
            del batch["labels"]
        elif paths:
            batch["image_features"] = torch.cat([self.towers["image"](path, self.photos[path]) for path in paths])
        if "target_boxes" in batch:
            used = batch["photo_index"][batch["phrase_rows"]].unique().tolist()
            found = {photo: self.towers["regions"](paths[photo], self.photos[paths[photo]]) for photo in used}
            unread = torch.zeros_like(found[used[0]])  # stands for the photos that have no evidence
            batch["detector_features"] = torch.cat([found.get(photo, unread) for photo in range(len(paths))])
        return {name: tensor.to(self.device) for name, tensor in batch.items()}
