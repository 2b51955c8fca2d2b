"""Adding evidence to records, with an account of what could not be done."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..readers.photos import URL, PhotoFinder
from ..records import Record, most_frequent
from .captions import pick_caption
from .coco import CocoFile, CocoPhoto
from .grounding import match_objects
from .mentions import tag

CAPTION_QUESTION = "What is in the photo?"


@dataclass
class Synthesis:
    records: list[Record] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # one message for each record that could not be joined
    kept_evidence: int = 0  # records that had evidence already
    crowds: int = 0  # regions on these photos that hold many objects, and so give no box
    unmatched_labels: list[str] = field(default_factory=list)  # on these photos, yet named by no rationale


def synthesize(records: Iterable[Record], instances: CocoFile, captions: CocoFile | None = None) -> Synthesis:
    """Copies of `records` with evidence for their first rationale. `captions` supplies missing rationales."""
    if not any(photo.drawn for photo in instances.photos.values()):
        raise ValueError(f"{instances.path}: holds no boxes outside crowd regions; give a COCO instances file")
    if captions:
        _require_captions(captions)
    result = Synthesis()
    joined: dict[str, CocoPhoto] = {}
    to_box: list[int] = []  # places in `result.records`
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
            to_box.append(len(result.records))
        result.records.append(record)

    matched: set[str] = set()
    for index, phrases in zip(to_box, tag([result.records[index].rationales[0] for index in to_box]), strict=True):
        record = result.records[index]
        present = [phrase for phrase in phrases if not _is_absent(phrase.text, record)]
        matches = match_objects(record.rationales[0], joined[record.image or ""].objects, present)
        matched |= {thing.label for _, thing in matches}
        # An empty list would say that the things named are absent, when they are only not labelled.
        result.records[index] = replace(record, evidence=[evidence for evidence, _ in matches] or None)
    result.crowds = sum(photo.crowds for photo in joined.values())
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


def _is_absent(phrase: str, record: Record) -> bool:
    return any(phrase.casefold() == absent.casefold() for absent in record.absent)


def _require_captions(captions: CocoFile) -> None:
    if not any(photo.captions for photo in captions.photos.values()):
        raise ValueError(f"{captions.path}: holds no captions; give a COCO captions file")


def _with_caption(record: Record, photo: CocoPhoto) -> Record:
    answer = most_frequent(record.answers) or ""
    caption = pick_caption(record.question, answer, list(photo.captions.values()))
    return replace(record, rationales=[caption] if caption else [])


def _checked_entry(image: str, instances: CocoFile) -> CocoPhoto:
    """The photo's annotations, in the frame of the upright photo."""
    from ..images_evqa import is_stored_on_its_side, public_url, upright_size  # these would slow the command's help

    name = public_url(image) if URL.match(image) else image
    entry, size = instances.find(name), upright_size(image)
    if entry.size is None or entry.size == size:
        return replace(entry, size=size)
    if entry.size != size[::-1] or not is_stored_on_its_side(image):
        cause = "it is a resized or turned copy, or another photo"
    # Label Studio writes the size as stored, with boxes drawn upright. Other tools mean the size that they write.
    elif entry.fits(size) and (instances.is_from_label_studio or not entry.fits(entry.size)):
        return replace(entry, size=size)
    else:
        cause = "its boxes seem to ignore its rotation tag"
    raise ValueError(
        f"{Path(name).name} is {size[0]} x {size[1]} upright, but is annotated as "
        f"{entry.size[0]} x {entry.size[1]}: {cause}"
    )
