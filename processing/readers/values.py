"""Checked conversions of single values. Each raises a ValueError that names the field."""

import ast
import json
import math
import reprlib
import unicodedata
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


def tidy(prose: str) -> str:
    """One spelling for what looks the same: macOS parts accents from letters, and web pages have no-break spaces."""
    return prose if prose.isascii() else unicodedata.normalize("NFC", prose).replace("\u00a0", " ")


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


def texts(value: Any, name: str, keep_blanks: bool = False) -> list[str]:
    """One text or a list of them. VQA wraps each in {"answer": ...}."""
    if isinstance(value, str) and value.lstrip().startswith("[") and value.rstrip().endswith("]"):
        if "' '" in value and "', '" not in value:  # Python would join these strings into one
            raise ValueError(f"{name!r} is a printed NumPy array, {reprlib.repr(value)}; write it as a JSON list")
        value = structure(value, name)
    items = value if isinstance(value, list) else [value]
    items = [item["answer"] if isinstance(item, dict) and "answer" in item else item for item in items]
    found = ["" if is_blank(item) else tidy(text(item, name)) for item in items]
    return found if keep_blanks else list(filter(None, found))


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


def evidence(value: Any, written: str) -> list[Evidence]:
    """`written` is the rationale as the file has it. The spans returned index it tidied and trimmed.

    Boxes stay as written, since their format is judged over the whole file.
    """
    items = structure(value, "evidence")
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"'evidence' should be a list of objects with a phrase and a box, not {reprlib.repr(value)}")
    result = []
    for item in items:
        item = {str(key).strip().casefold(): member for key, member in item.items()}
        phrase, box = tidy(text(item.get("phrase"), "phrase")), numbers(item.get("box"), 4, "box")
        checked = Evidence(phrase=phrase, box=box)
        if item.get("span") is not None:
            checked["span"] = _span(item["span"], phrase, written)
        result.append(checked)
    return result


def _span(value: Any, phrase: str, written: str) -> list[int]:
    start, end = map(int, numbers(value, 2, "span"))
    for rationale in (written, tidy(written).strip()):  # the file may have counted in either
        if start >= 0 and tidy(rationale[start:end]).strip().casefold() == phrase.casefold():
            stop = len(tidy(rationale[:end]).strip())
            return [stop - len(tidy(rationale[start:end]).strip()), stop]
    raise ValueError(
        f"span [{start}, {end}] of the rationale is {written[start:end]!r}, not the phrase {phrase!r}; "
        "correct the span or leave it out"
    )
