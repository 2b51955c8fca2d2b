"""Adding evidence to records, with an account of what could not be done."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..readers.photos import PhotoFinder
from ..records import Record, most_frequent
from .captions import pick_caption
from .coco import CocoFile, CocoPhoto
from .grounding import match_objects

CAPTION_QUESTION = "What is in the photo?"


@dataclass
class Synthesis:
    records: list[Record] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # one message for each record that could not be joined
    kept_evidence: int = 0  # records that had evidence already
    unmatched_labels: list[str] = field(default_factory=list)  # on these photos, yet named by no rationale


def synthesize(records: Iterable[Record], instances: CocoFile, captions: CocoFile | None = None) -> Synthesis:
    """Copies of `records` with evidence for their first rationale. `captions` supplies missing rationales."""
    if not any(photo.objects for photo in instances.photos.values()):
        raise ValueError(f"{instances.path}: holds no boxes; give a COCO instances file")
    if captions:
        _require_captions(captions)
    result = Synthesis()
    joined: dict[str, CocoPhoto] = {}
    matched: set[str] = set()
    for record in records:
        if record.evidence is not None:
            result.kept_evidence += 1
            result.records.append(record)
            continue
        image = record.image or ""
        try:
            if not image:
                raise ValueError(f"photo {record.image_name!r} was not found; give its folder with --images")
            if image not in joined:
                joined[image] = _checked_entry(image, instances)
            if captions and not record.rationales:
                record = _with_caption(record, captions.find(image))
        except (ValueError, OSError) as error:
            result.skipped.append(f"{record.source} (id {record.id}): {error}")
            continue
        if record.rationales:
            matches = match_objects(record.rationales[0], joined[image].objects)
            matched |= {thing.label for _, thing in matches}
            record = replace(record, evidence=[evidence for evidence, _ in matches])
        result.records.append(record)
    result.unmatched_labels = sorted({thing.label for photo in joined.values() for thing in photo.objects} - matched)
    return result


def caption_records(captions: CocoFile, images: str | Path | None = None) -> list[Record]:
    """A record for every caption, with a fixed question and no answer. `image` is None where the photo is absent."""
    _require_captions(captions)
    finder = PhotoFinder([*([Path(images)] if images else []), captions.path.parent])
    return [
        Record(
            id=f"caption-{caption_id}",
            question=CAPTION_QUESTION,
            image=finder.find(photo.file_name),
            image_name=photo.file_name,
            rationales=[caption],
            source=str(captions.path),
            layout="evqa",
        )
        for photo in captions.photos.values()
        for caption_id, caption in photo.captions.items()
    ]


def _require_captions(captions: CocoFile) -> None:
    if not any(photo.captions for photo in captions.photos.values()):
        raise ValueError(f"{captions.path}: holds no captions; give a COCO captions file")


def _with_caption(record: Record, photo: CocoPhoto) -> Record:
    answer = most_frequent(record.answers) or ""
    caption = pick_caption(record.question, answer, list(photo.captions.values()))
    return replace(record, rationales=[caption] if caption else [])


def _checked_entry(image: str, instances: CocoFile) -> CocoPhoto:
    from ..images_evqa import upright_size  # Pillow and NumPy would slow the command's help

    entry = instances.find(image)
    if entry.size and (size := tuple(upright_size(image))) != entry.size:
        turned = size[::-1] == entry.size
        cause = "its rotation tag was ignored in labelling" if turned else "it is a resized copy, or another photo"
        raise ValueError(
            f"{Path(image).name} is {size[0]} x {size[1]} upright, but its boxes were drawn on "
            f"{entry.size[0]} x {entry.size[1]}: {cause}"
        )
    return entry
