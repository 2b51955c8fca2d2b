"""From a record's evidence to what each phrase of its sentence teaches: boxed, known to be absent, or nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .limits_evqa import find_words
from .tagger_evqa import Phrase

PRESENT, ABSENT, NOT_LABELLED = 1, 0, -1


@dataclass
class Label:
    presence: int = NOT_LABELLED
    boxes: list[Sequence[float]] = field(default_factory=list)  # [x0, y0, x1, y1] in pixels


def label_phrases(
    sentence: str, proposed: Sequence[Phrase], evidence: Sequence[Mapping[str, Any]] | None, absent: Sequence[str] = ()
) -> tuple[str, dict[Phrase, Label]]:
    """The sentence and its phrases, in reading order, each with its label.

    Empty `evidence` says that nothing named is there, unless `absent` says which things are not. A phrase that the
    tagger did not propose becomes one of its own, appended to the sentence if that lacks it.
    """
    is_all_absent = evidence is not None and not evidence and not absent
    labels = {phrase: Label(ABSENT if is_all_absent else NOT_LABELLED) for phrase in proposed}
    for item in evidence or ():
        sentence, phrase = _place(item["phrase"], item.get("span"), sentence, list(labels))
        label = labels.setdefault(phrase, Label())
        label.presence = PRESENT
        label.boxes.append(item["box"])
    for text in absent:
        sentence, phrase = _place(text, None, sentence, list(labels))
        if not labels.setdefault(phrase, Label()).boxes:  # "no cat" must not undo the box on "cat bed"
            labels[phrase].presence = ABSENT
    return sentence, dict(sorted(labels.items(), key=lambda item: item[0].start))


def _place(text: str, span: Sequence[int] | None, sentence: str, phrases: Sequence[Phrase]) -> tuple[str, Phrase]:
    text = text.strip()
    if not text:
        raise ValueError("a labelled phrase is empty")
    if not span or sentence[span[0] : span[1]].strip().lower() != text.lower():
        span = find_words(text, sentence)
    if not span:
        sentence = f"{sentence}, {text}" if sentence else text
        span = len(sentence) - len(text), len(sentence)
    start, end = span
    covering = [phrase for phrase in phrases if phrase.start < end and start < phrase.end]
    # In "the man's hat" the thing comes last, and in "a cup of tea" first.
    things = [phrase for phrase in covering if not sentence[phrase.end : end].startswith(("'", "’"))]
    return sentence, next(iter(things + covering), Phrase(sentence[start:end], start, end))


def normalise_box(box: Sequence[float], size: tuple[int, int], frame: tuple[int, int] | None = None) -> list[float]:
    """A box in a photo of `size`, as (cx, cy, w, h) in units of `frame`, the photo with any padding."""
    inside = [min(max(value, 0.0), side) for value, side in zip(box, size * 2, strict=True)]
    x0, y0, x1, y1 = (value / side for value, side in zip(inside, (frame or size) * 2, strict=True))
    if x1 <= x0 or y1 <= y0:
        raise ValueError(f"the box {list(box)} is not [x0, y0, x1, y1] inside the {size[0]} x {size[1]} photo")
    return [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]
