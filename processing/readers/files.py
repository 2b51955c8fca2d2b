"""Text and JSON files, as rows that know their place."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

MAX_FILE_BYTES = 4 * 2**30  # text is parsed in memory; GQA's balanced training questions are well under this

# Where the row stands ("line 3"), and the row. A ValueError stands in for one that cannot be parsed, so that the
# rows after it are still read.
Row = tuple[str, Any]


class RepeatedKeys(dict):
    """A JSON object that names a key twice. A plain dict would keep the last value and say nothing."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    return members if len(members) == len(pairs) else RepeatedKeys(pairs)


_decode_json = json.JSONDecoder(object_pairs_hook=_json_object).decode


def read_text(path: Path) -> str:
    if not path.is_file():
        raise FileNotFoundError(f"{path}: no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path}: over the limit of {MAX_FILE_BYTES / 2**30:g} GiB; split it, or save it as Parquet")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f'{path}, line {line}: not UTF-8 text; save it as UTF-8 (in Excel, "CSV UTF-8")') from None


def read_json(path: Path) -> Any:
    """The file's JSON value, or an iterator of rows for JSON Lines: either may hide behind either suffix."""
    text = read_text(path)
    if not text or text.isspace():
        raise ValueError(f"{path}: the file is empty")
    try:
        return _decode_json(text)
    except json.JSONDecodeError as error:
        if _has_whole_line_objects(text):
            return _json_lines(text)
        raise ValueError(f"{path}, line {error.lineno}: {_json_fault(error)}") from None
    except RecursionError:
        raise ValueError(f"{path}: the JSON is nested too deeply") from None


def read_json_object(path: Path, kind: str) -> dict[str, Any]:
    document = read_json(path)
    if not isinstance(document, dict):
        raise ValueError(f"{path}: not a {kind} file, which holds one JSON object")
    if isinstance(document, RepeatedKeys):
        raise ValueError(f"{path}: {repeated_key(document)!r} appears twice")
    return document


def members_of(document: dict[str, Any]) -> Iterable[tuple[str, Any]]:
    """A JSON object's keys and values, repeated ones included."""
    return document.pairs if isinstance(document, RepeatedKeys) else document.items()


def repeated_key(members: RepeatedKeys) -> str:
    seen = set()
    for key, _ in members.pairs:
        if key in seen:
            break
        seen.add(key)
    return key


def _json_fault(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos : error.pos + 30].strip()
    if rest.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(","):
        return f"not valid JSON: remove the comma before {rest[0]!r}"
    if rest.startswith(("#", "//", "/*", "```")):
        return f"not valid JSON, which has no comments or Markdown fences: remove {rest.splitlines()[0]!r}"
    return f"not valid JSON: {error.msg}, column {error.colno}, " + (
        f"near {rest!r}" if rest else "where the text ends"
    )


def _has_whole_line_objects(text: str) -> bool:
    lines = [line.strip() for line in text.strip().split("\n", 10)[:10]]
    opens_document = lines[0].startswith("[") or lines[0].endswith(("{", "["))
    return len(lines) > 1 and not opens_document and any(line[:1] == "{" and line[-1] == "}" for line in lines)


def _json_lines(text: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):  # splitlines() would also cut at U+2028 inside a string
        if line.strip():
            try:
                yield f"line {number}", _decode_json(line)
            except json.JSONDecodeError as error:
                yield f"line {number}", ValueError(_json_fault(error))
            except RecursionError:
                yield f"line {number}", ValueError("the JSON is nested too deeply")


def json_rows(path: Path, is_record: Callable[[dict], bool]) -> Iterator[Row]:
    """The rows of JSON Lines, a list, an object keyed by id, an object around one list, or a lone record."""
    document = read_json(path)
    if isinstance(document, dict) and is_record(document):
        document = [document]
    elif isinstance(document, dict):
        lists = [
            value
            for value in document.values()
            if isinstance(value, list) and any(isinstance(row, dict) and is_record(row) for row in value)
        ]
        if len(lists) > 1:
            raise ValueError(f"{path}: holds several lists of records; save each in a file of its own")
        if lists:
            document = lists[0]
        elif any(isinstance(value, dict) and is_record(value) for value in document.values()):
            return _keyed_rows(document)
        else:
            keys = ", ".join(list(document)[:5]) or "none"
            raise ValueError(
                f"{path}: no record in it has a question (its first keys: {keys}). Give the questions file of a "
                "published data set, or name your own question field with --columns question=NAME"
            )
    if isinstance(document, list):
        return ((f"record {number}", row) for number, row in enumerate(document, 1))
    if isinstance(document, Iterator):
        return document
    raise ValueError(f"{path}: holds a single value, not records")


def _keyed_rows(document: dict[str, Any]) -> Iterator[Row]:
    for number, (key, row) in enumerate(members_of(document), 1):
        if isinstance(row, dict):
            row.setdefault("question_id", key)
        yield f"record {number}", row
