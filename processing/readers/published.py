"""The published layouts: how each is recognised, and how one of its rows becomes a record."""

from pathlib import Path
from typing import Any

from ..records import Record
from . import values
from .files import read_json_object
from .photos import coco_name, photo_name

PUBLISHED = ("vqa-e", "vqa-x", "e-vil", "a-okvqa", "vqa-v2", "gqa-rex")


def recognise(row: dict[str, Any]) -> str:
    """The layout, from fields that a user's own file is unlikely to combine."""
    keys = row.keys()
    explanation = row.get("explanation")
    if keys & {
        "evidence",
        "absent",
        "rationale",
        "given_answer",
        "candidates",
    }:  # no published layout has these, so its reader would drop them
        return "evqa"
    if {"question_id", "choices"} <= keys and keys & {"direct_answers", "difficult_direct_answer"}:
        return "a-okvqa"
    if {"sent", "img_id"} <= keys:
        return "e-vil"
    if {"image_id", "image_name", "question_id", "question", "answers"} <= keys and isinstance(explanation, list):
        return "vqa-x"
    if isinstance(explanation, list) and len(explanation) == 2 and isinstance(explanation[1], int | float):
        return "vqa-e"
    if {"explanation", "multiple_choice_answer"} <= keys and keys & {"img_id", "image_id"}:
        return "vqa-e"
    if keys == {"question_id", "image_id", "question"} and isinstance(row["image_id"], int):
        return "vqa-v2"
    if {"imageId", "question_id", "question"} <= keys and not keys & {"explanation", "rationales", "answers"}:
        return "gqa-rex"
    return "evqa"


def _start(row: dict[str, Any], layout: str, question: str = "question") -> Record:
    record = Record(id="", question=values.text(row.get(question), question), layout=layout)
    if layout != "vqa-e" or "question_id" in row:
        record.id = values.text(row.get("question_id"), "question_id")
    if name := row.get("image") or row.get("image_name"):  # copies on the Hub embed the photo under "image"
        record.image_name = photo_name(name)
    else:
        record.image_name = coco_name(values.text(row.get("img_id", row.get("image_id")), "image_id"))
    return record


def _add_vqa_answers(record: Record, row: dict[str, Any]) -> None:
    record.answers = values.texts(row.get("answers") or row.get("multiple_choice_answer"), "answers")
    record.answer_type = _answer_type(row)


def _answer_type(row: dict[str, Any]) -> str | None:
    return values.text(row["answer_type"], "answer_type") if row.get("answer_type") else None


def vqa_e(row: dict[str, Any], references: bool) -> Record:
    record = _start(row, "vqa-e")
    if references:
        _add_vqa_answers(record, row)
        explanation = row.get("explanation")  # [text, score]
        record.rationales = values.texts(
            explanation[:1] if isinstance(explanation, list) else explanation, "explanation"
        )
    return record


def vqa_x(row: dict[str, Any], references: bool) -> Record:
    record = _start(row, "vqa-x")
    if references:
        _add_vqa_answers(record, row)
        record.rationales = values.texts(row.get("explanation"), "explanation")
    return record


def e_vil(row: dict[str, Any], references: bool) -> Record:
    record = _start(row, "e-vil", question="sent")
    if references:
        record.rationales = values.texts(row.get("explanation"), "explanation")
        record.answer_type = _answer_type(row)
        if row.get("label") is not None:
            record.answer_scores = scores = values.scores(row["label"], "label")
            record.answers = sorted((answer for answer in scores if scores[answer] > 0), key=lambda key: -scores[key])
    return record


def a_okvqa(row: dict[str, Any], references: bool) -> Record:
    record = _start(row, "a-okvqa")
    record.choices = values.texts(row.get("choices"), "choices")
    if references:
        record.answers = values.texts(row.get("direct_answers"), "direct_answers")
        record.rationales = values.texts(row.get("rationales"), "rationales")
        record.difficult = values.flag(row.get("difficult_direct_answer"), "difficult_direct_answer")
        if not values.is_blank(row.get("correct_choice_idx")):
            index = values.text(row["correct_choice_idx"], "correct_choice_idx")
            choices = values.structure(row.get("choices"), "choices")  # with the blank ones that the release has
            if not isinstance(choices, list) or not index.isdecimal() or int(index) >= len(choices):
                raise ValueError(f"'correct_choice_idx' is {index}, which is not the index of a choice")
            record.correct_choice = values.text(choices[int(index)], "the correct choice")
    return record


def vqa_v2(row: dict[str, Any], references: bool, annotations: dict[str, dict[str, Any]] | None) -> Record:
    record = _start(row, "vqa-v2")
    if references and annotations is not None:
        if record.id not in annotations:
            raise ValueError("the annotations file does not have this question; is it of the same split?")
        _add_vqa_answers(record, annotations[record.id])
    elif references:
        _add_vqa_answers(record, row)
    return record


def read_vqa_annotations(path: Path) -> dict[str, dict[str, Any]]:
    rows = read_json_object(path, "VQA v2 annotations").get("annotations")
    if not isinstance(rows, list) or not all(isinstance(row, dict) and "question_id" in row for row in rows):
        raise ValueError(f"{path}: not a VQA v2 annotations file, whose 'annotations' each have a 'question_id'")
    by_id: dict[str, dict[str, Any]] = {}
    for row in rows:
        if by_id.setdefault(str(row["question_id"]), row) is not row:
            raise ValueError(f"{path}: question {row['question_id']} is annotated twice")
    return by_id
