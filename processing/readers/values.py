"""Checked conversions of single values. Each raises a ValueError that names the field."""

import ast
import json
import math
import reprlib
from typing import Any

from ..records import Evidence


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def text(value: Any, name: str) -> str:
    """Spreadsheets and data frames turn the answers "2" and "yes", and ids, into 2.0 and True: this turns them back."""
    if isinstance(value, str) and (stripped := value.strip()):
        if "\0" in stripped:
            raise ValueError(f"{name!r} contains a NUL character")
        return stripped
    if is_blank(value):
        raise ValueError(f"{name!r} is missing or empty")
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float) and abs(value) != math.inf:
        return str(int(value) if value == int(value) else value)
    raise ValueError(f"{name!r} should be text, not {reprlib.repr(value)}")


def structure(value: Any, name: str) -> Any:
    """A list or object, which a CSV cell holds as JSON or, from pandas, as a Python literal."""
    if not isinstance(value, str):
        return value
    try:
        try:
            return json.loads(value)
        except json.JSONDecodeError:
            return ast.literal_eval(value.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"{name!r} should be written as JSON, not {reprlib.repr(value)}") from None


def texts(value: Any, name: str) -> list[str]:
    """One text or a list of them. VQA wraps each in {"answer": ...}."""
    if isinstance(value, str) and value.lstrip().startswith("[") and value.rstrip().endswith("]"):
        if "' '" in value and "', '" not in value:  # Python would join these strings into one
            raise ValueError(f"{name!r} is a printed NumPy array, {reprlib.repr(value)}; write it as a JSON list")
        value = structure(value, name)
    items = value if isinstance(value, list) else [value]
    items = [item["answer"] if isinstance(item, dict) and "answer" in item else item for item in items]
    return [text(item, name) for item in items if not is_blank(item)]


def flag(value: Any, name: str) -> bool:
    word = "no" if is_blank(value) else text(value, name).casefold()
    if word not in ("yes", "true", "1", "no", "false", "0"):
        raise ValueError(f"{name!r} should be true or false, not {reprlib.repr(value)}")
    return word in ("yes", "true", "1")


def numbers(value: Any, count: int, name: str) -> list[float]:
    try:
        result = [float(item) for item in value] if isinstance(value, list | tuple) else []
    except (TypeError, ValueError, OverflowError):
        result = []
    if len(result) != count or not all(map(math.isfinite, result)):
        raise ValueError(f"{name!r} should be {count} numbers, not {reprlib.repr(value)}")
    return result


def scores(value: Any, name: str) -> dict[str, float]:
    value = structure(value, name)
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):  # as load_dataset stores them
        value = {text(item.get("answer"), name): item.get("score") for item in value}
    if not isinstance(value, dict):
        raise ValueError(f"{name!r} should map answers to scores, not {reprlib.repr(value)}")
    given = {text(answer, name): score for answer, score in value.items() if score is not None}  # Parquet pads structs
    return dict(zip(given, numbers(list(given.values()), len(given), name), strict=True))


def evidence(value: Any, rationale: str, trimmed: int = 0) -> list[Evidence]:
    """`trimmed` counts the spaces cut from the rationale's start, which the file's spans may count."""
    items = structure(value, "evidence")
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"'evidence' should be a list of objects with a phrase and a box, not {reprlib.repr(value)}")
    result = []
    for item in items:
        item = {str(key).strip().casefold(): member for key, member in item.items()}
        phrase, box = text(item.get("phrase"), "phrase"), numbers(item.get("box"), 4, "box")
        if box[2] <= box[0] or box[3] <= box[1]:
            raise ValueError(f"the box of {phrase!r}, {box}, should be [x0, y0, x1, y1] with x0 < x1 and y0 < y1")
        checked = Evidence(phrase=phrase, box=box)
        if item.get("span") is not None:
            start, end = map(int, numbers(item["span"], 2, "span"))
            for shift in (trimmed, 0):
                if start >= shift and rationale[start - shift : end - shift].casefold() == phrase.casefold():
                    checked["span"] = [start - shift, min(end - shift, len(rationale))]
                    break
            else:
                raise ValueError(
                    f"span [{start}, {end}] of the rationale is {rationale[start:end]!r}, not the phrase {phrase!r}; "
                    "correct the span or leave it out"
                )
        result.append(checked)
    return result
