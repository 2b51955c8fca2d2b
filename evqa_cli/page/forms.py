"""Between a result and the form that the page edits."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from processing.limits_evqa import check_text
from processing.marks_evqa import find_phrase, locate
from processing.records import Evidence, Record

from ..results import Result


@dataclass
class Thing:
    """A phrase and its label: boxed, absent, or neither."""

    phrase: str
    occurrence: int = 0  # which of the phrase's places in the sentence; unlike a span, it outlives rewording
    in_question: bool = False
    boxes: list[tuple[float, float, float, float]] = field(default_factory=list)
    absent: bool = False
    unsupported: bool = False  # the model's doubt, which is shown and never saved


@dataclass
class Form:
    answer: str
    rationale: str
    things: list[Thing]
    nothing_there: bool = False  # a record's `evidence: []`


def form_of(result: Result) -> Form:
    record, rationale = result.record, result.rationale
    things: dict[tuple[str, int], Thing] = {}

    def thing_for(item: Mapping[str, Any]) -> Thing:
        phrase, span = item["phrase"], locate(rationale, item)
        occurrence = find_phrase(rationale, phrase).index(span) if span else 0
        in_question = span is None and bool(find_phrase(record.question, phrase))
        return things.setdefault((phrase.casefold(), occurrence), Thing(phrase, occurrence, in_question))

    for box in record.evidence or []:
        x0, y0, x1, y1 = box["box"]
        thing_for(box).boxes.append((x0, y0, x1, y1))
    for item in result.unsupported:
        thing_for(item).unsupported = True
    for phrase in record.absent:
        thing_for({"phrase": phrase}).absent = True
    return Form(result.answer, rationale, list(things.values()), nothing_there=record.evidence == [])


def other_references(result: Result) -> dict[str, str]:
    """What a record holds beyond the form's one answer and rationale. It is kept while those are not changed."""
    record = result.record
    votes = [f"{answer} ×{times}" if times > 1 else answer for answer, times in Counter(record.answers).most_common()]
    return {
        "answer": ", ".join(votes) if len(record.answers) > 1 else "",
        "rationale": "; ".join(record.rationales[1:]),
    }


def _tidied(text: str, role: str) -> str:
    """As the readers would have it, so that spans still hold when the file is read."""
    if "\0" in text:
        raise ValueError(f"the {role} contains a NUL character")
    return unicodedata.normalize("NFC", check_text(text, role))


def record_of(form: Form, result: Result, size: tuple[int, int]) -> Record:
    """The result's record as the form has it. Raises a ValueError that says what the user must mend first."""
    record = replace(result.record)
    rationale = _tidied(form.rationale, "rationale") if form.rationale.strip() else ""
    if form.answer != result.answer or not (result.answer or rationale):  # a caption's record has no answer
        answer = _tidied(form.answer, "answer")
        record.answers, record.answer_scores, record.answer_type = [answer], None, None
        record.correct_choice = answer if answer in record.choices else None
    others = record.rationales[1:] if form.rationale == result.rationale else []
    record.rationales = [rationale, *others] if rationale else []

    evidence = [box for thing in form.things for box in _evidence(thing, rationale, record.question, size)]
    record.evidence = evidence or ([] if form.nothing_there else None)
    record.absent = list(dict.fromkeys(_tidied(thing.phrase, "absent thing") for thing in form.things if thing.absent))
    boxed = {box["phrase"].casefold() for box in evidence}
    if both := [phrase for phrase in record.absent if phrase.casefold() in boxed]:
        raise ValueError(f"“{both[0]}” has a box, and is also marked absent")
    return record


def _evidence(thing: Thing, rationale: str, question: str, size: tuple[int, int]) -> list[Evidence]:
    if not thing.boxes:
        return []
    if not thing.phrase.strip():
        raise ValueError("a box has no phrase: name what it marks, or remove it")
    phrase = _tidied(thing.phrase, "phrase")
    for x0, y0, x1, y1 in thing.boxes:
        if min(x1, size[0]) <= max(x0, 0) or min(y1, size[1]) <= max(y0, 0):
            raise ValueError(f"a box of “{phrase}” covers none of the photo: remove it")
    if spans := find_phrase(rationale, phrase):
        start, end = spans[min(thing.occurrence, len(spans) - 1)]
        return [Evidence(phrase=rationale[start:end], span=[start, end], box=list(box)) for box in thing.boxes]
    if (thing.in_question or not rationale) and find_phrase(question, phrase):
        return [Evidence(phrase=phrase, box=list(box)) for box in thing.boxes]
    raise ValueError(f"the rationale does not say “{phrase}”: rename its box, or remove it")


def labels(result: Result) -> tuple[Any, ...]:
    """What a correction changes, for telling a corrected result from an accepted one."""
    evidence = result.record.evidence
    boxes = evidence and sorted((box["phrase"].casefold(), box["box"]) for box in evidence)
    return result.answer, result.rationale.split(), boxes, sorted(result.record.absent)
