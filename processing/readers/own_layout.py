"""This project's layout, which is also that of users' own tables."""

from typing import Any

from ..records import ANSWER_KINDS, Record
from . import values
from .columns import Columns, plain
from .photos import photo_name
from .published import PUBLISHED


def own_record(row: dict[str, Any], references: bool, columns: Columns) -> Record:
    picked = columns.pick(row)
    if "question" not in picked:
        hint = "" if columns.has_question(row) else f" (the record has: {', '.join(row)}); see --columns"
        raise ValueError(f"{columns.name_of('question')!r} is missing or empty{hint}")

    def text(field: str) -> str:
        return values.text(picked[field][1], picked[field][0]) if field in picked else ""

    record = Record(id=text("id"), question=text("question"), layout="evqa")
    if "image" in picked:
        record.image_name = photo_name(picked["image"][1])
    if "choices" in picked:
        column, choices = picked["choices"]
        if isinstance(choices, dict):  # {"A": "cat", "B": "dog"}
            choices = [choices[letter] for letter in sorted(choices)]
        record.choices = _several(column, choices, unclear=",;", keep_blanks=True)  # an index counts the blank ones
    if "candidates" in picked:
        record.candidates = _several(*picked["candidates"], unclear=",;")
    record.given_answer = values.tidy(text("given_answer")) or None
    if record.candidates and record.given_answer:
        raise ValueError("it has both 'candidates' and a 'given_answer'; keep one")
    if "layout" in picked and str(picked["layout"][1]) in PUBLISHED:  # a converted data set keeps its scoring rule
        record.layout = picked["layout"][1]
    if not references:
        return record
    if "answers" in picked:
        record.answers = _several(*picked["answers"], unclear=",;\n")
    if "rationales" in picked:
        record.rationales = _several(*picked["rationales"])
    if "evidence" in picked:
        record.evidence = values.evidence(picked["evidence"][1], _as_written(record, picked))
    if "absent" in picked:
        record.absent = _several(*picked["absent"], unclear=",;\n")
        boxed = {item["phrase"].casefold() for item in record.evidence or []}
        if both := [phrase for phrase in record.absent if phrase.casefold() in boxed]:
            raise ValueError(f"{both[0]!r} has a box, and is also listed as absent")
    record.answers_are = text("answers_are").casefold() or None
    if record.answers_are not in (None, *ANSWER_KINDS):
        raise ValueError(f"'answers_are' should be {' or '.join(ANSWER_KINDS)}, not {record.answers_are!r}")
    if "answer_scores" in picked:
        record.answer_scores = values.scores(picked["answer_scores"][1], "answer_scores")
    if "difficult" in picked:
        record.difficult = values.flag(picked["difficult"][1], "difficult")
    record.answer_type = text("answer_type").casefold() or None
    record.correct_choice = values.tidy(text("correct_choice")) or None
    return record


def _as_written(record: Record, picked: dict[str, tuple[str, Any]]) -> str:
    """The first rationale before it was tidied, since the file's spans count its characters."""
    if not record.rationales:
        return ""
    written = picked["rationales"][1]
    first = str(written[0] if isinstance(written, list) else written)
    return first if values.tidy(first).strip() == record.rationales[0] else record.rationales[0]


def _several(column: str, value: Any, unclear: str = "", keep_blanks: bool = False) -> list[str]:
    """Under a plural heading, "|" parts the texts. Marks in `unclear` might part them, or be part of one."""
    is_plural = plain(column).endswith(("s", "absent"))
    if is_plural and isinstance(value, str) and not value.lstrip().startswith("["):
        if "|" not in value and any(mark in value.strip() for mark in unclear):
            raise ValueError(
                f"{column!r} is {value!r}, which may be one text or several; part several with |, or write a JSON list"
            )
        value = value.split("|")
    return values.texts(value, column, keep_blanks)
