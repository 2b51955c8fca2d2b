"""Which of a user's columns holds which field of a record."""

import re
import unicodedata
from collections.abc import Mapping
from itertools import count, takewhile
from string import ascii_lowercase
from typing import Any

from .values import is_blank

# Where a row fills several columns of one field, the earliest name here wins.
NAMES = {
    "id": "id question_id qid",
    "image": "image image_path image_file image_filename file_name image_name image_url img_path img photo picture "
    "image_id img_id file path images",
    "question": "question question_text",
    "answers": "answers answer multiple_choice_answer",
    "rationales": "rationales rationale explanations explanation",
    "evidence": "evidence",
    "absent": "absent",
    "answers_are": "answers_are",
    "given_answer": "given_answer",
    "candidates": "candidates",
    "answer_type": "answer_type",
    "answer_scores": "answer_scores",
    "choices": "choices options",
    "correct_choice": "correct_choice correct_choice_idx answer_index answer_idx",
    "difficult": "difficult",
    "layout": "layout",
}
SINGULARS = {"answer": "answers", "rationale": "rationales"}
CHOICE_COLUMN = re.compile(r"(?:choice|option)?([a-z])|(?:choice|option)(\d\d?)")  # A, Option A, choice_1


def plain(name: str) -> str:
    """ "Image ID", "imageId" and "image_id" are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


class Columns:
    """`mapping` gives the user's column for a field, and replaces that field's usual names."""

    def __init__(self, mapping: Mapping[str, str] | None = None) -> None:
        self.mapping = {SINGULARS.get(field, field): column for field, column in (mapping or {}).items()}
        if unknown := self.mapping.keys() - NAMES.keys():
            raise ValueError(f"--columns: no field is called {min(unknown)!r}; choose from {', '.join(NAMES)}")
        usual = {plain(name): field for field in NAMES if field not in self.mapping for name in NAMES[field].split()}
        self._fields = usual | {plain(column): field for field, column in self.mapping.items()}
        self._plans: dict[tuple[str, ...], dict[str, list[str]]] = {}
        self.seen: set[str] = set()  # the fields that some row has a column for
        self.unread: dict[str, None] = {}  # the other columns, in order

    def name_of(self, field: str) -> str:
        return self.mapping.get(field, field)

    def field_of(self, column: str) -> str | None:
        name = plain(column)
        return self._fields.get(name) or self._numbered_field(name)

    def _numbered_field(self, name: str) -> str | None:
        """answer_1, answer_2...: one column for each annotator."""
        field = self._fields.get(name.rstrip("0123456789"))
        return field if field in SINGULARS.values() and name not in self._fields else None

    def has_question(self, row: dict[str, Any]) -> bool:
        return any(self.field_of(key) == "question" and not isinstance(row[key], dict) for key in row)

    def pick(self, row: dict[str, Any]) -> dict[str, tuple[str, Any]]:
        """The column and value of each field that the row fills."""
        keys = tuple(row)
        if keys not in self._plans:
            self._plans[keys] = self._plan(keys)
        picked: dict[str, tuple[str, Any]] = {}
        for field, candidates in self._plans[keys].items():
            for column in candidates:
                if not is_blank(row[column]):
                    picked[field] = column, row[column]
                    break
        for field in SINGULARS.values():
            if numbered := picked.pop(f"numbered {field}", None):
                values = [row[column] for column in self._plans[keys][f"numbered {field}"]]
                column, first = picked.get(field, (numbered[0], None))
                picked[field] = column, [*(first if isinstance(first, list) else [first]), *values]
        lettered = self._plans[keys]["lettered choices"]
        if picked.pop("lettered choices", None):
            picked.setdefault("choices", ("choices", [row[column] for column in lettered]))
        return picked

    def _choice_columns(self, keys: tuple[str, ...]) -> list[str]:
        """A, B, C... in order. A lone letter, such as a column called "x", is no choice."""
        marks = {}
        for key in keys:
            if not self.field_of(key) and (match := CHOICE_COLUMN.fullmatch(plain(key))):
                marks[match[1] or str(int(match[2]))] = key
        for series in (ascii_lowercase, map(str, count(0)), map(str, count(1))):
            if len(run := list(takewhile(marks.__contains__, series))) > 1:
                return [marks[mark] for mark in run]
        return []

    def _plan(self, keys: tuple[str, ...]) -> dict[str, list[str]]:
        names: dict[str, str] = {}
        plan = {"lettered choices": self._choice_columns(keys)}
        for key in keys:
            name = plain(key)
            if name in self._fields:
                if name in names:
                    raise ValueError(f"{names[name]!r} and {key!r} name the same field")
                names[name] = key
            elif field := self._numbered_field(name):
                plan.setdefault(f"numbered {field}", []).append(key)
                self.seen.add(field)
            elif name and key not in plan["lettered choices"]:
                self.unread[key] = None
        for name, field in self._fields.items():
            if name in names:
                plan.setdefault(field, []).append(names[name])
                self.seen.add(field)
        return plan
