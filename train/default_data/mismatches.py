"""Captions set beside the wrong photo, so that a natural sentence is no sign that its things are there."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from processing.phrases_evqa import propose_phrases
from processing.records import Record
from processing.synthesis import CocoFile
from processing.synthesis.grounding import match_objects

TRIES = 30


def mismatch_records(data: Path, box_records: Sequence[Record]) -> list[Record]:
    """For each photo, one of its own captions with boxes, and the start of another's, with none."""
    photos = CocoFile(data / "coco/instances_train.json").photos
    by_photo, openings = defaultdict(list), []
    for record in box_records:
        if record.id.startswith("caption"):
            objects = photos[str(int(Path(record.image or "").stem))].objects
            by_photo[record.image].append((record, {item.label for item in objects}))
            matches = match_objects(record.rationales[0], objects)
            # Only COCO's categories are known to be absent, so the caption is cut before any other thing.
            end, labels = 0, set[str]()
            for phrase in propose_phrases(record.rationales[0]):
                if not (
                    named := {item.label for found, item in matches if phrase.start < found["span"][1] <= phrase.end}
                ):
                    break
                end, labels = phrase.end, labels | named
            if labels:
                openings.append((record.rationales[0][:end], labels))
    generator, records = random.Random(0), []
    for captions in by_photo.values():
        record, present = generator.choice(captions)
        records.append(record)
        if absent := [text for text, labels in generator.choices(openings, k=TRIES) if not labels & present]:
            records.append(
                replace(record, id=f"mismatch-{record.id}", rationales=[max(absent[:2], key=len)], evidence=[])
            )
    return records
