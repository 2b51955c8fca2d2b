"""Whatever the user points at, as rows."""

import re
from collections.abc import Iterator
from pathlib import Path

from .arrow import hub_rows, parquet_rows
from .chats import is_chat
from .columns import Columns
from .files import Row, json_rows
from .folders import folder_rows
from .tables import table_rows
from .workbooks import workbook_rows

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[\w.-]+)?")


def source_rows(
    source: str, columns: Columns, split: str | None, questions: Path | None, notes: list[str] | None = None
) -> Iterator[Row]:
    """`notes` gains what the user should be told of the source."""
    path = Path(source)
    suffix = path.suffix.casefold()
    if not path.exists():
        is_file_name = suffix in (*JSON_SUFFIXES, *TABLE_SUFFIXES, ".parquet", ".xlsx") or path.parent.is_dir()
        if is_file_name or not HUB_ID.fullmatch(source):
            raise FileNotFoundError(f"{source}: no such file or folder")
    elif split and suffix != ".xlsx":
        raise ValueError(f"{source}: --split chooses within a Hub data set or a workbook, and this is neither")
    if path.is_dir():
        if questions is None:
            raise ValueError(f"{source}: is a folder; to ask about its photos, add --questions FILE")
        return folder_rows(path, questions, [] if notes is None else notes)
    if questions is not None:
        raise ValueError(f"{source}: --questions goes with a folder of photos, and this is not a folder")
    if not path.exists():
        return hub_rows(source, split)
    if suffix in JSON_SUFFIXES:
        return json_rows(path, lambda row: "sent" in row or columns.has_question(row) or is_chat(row))
    if suffix in TABLE_SUFFIXES:
        return table_rows(path, columns)
    if suffix == ".xlsx":
        return workbook_rows(path, columns, split)
    if suffix == ".parquet":
        return parquet_rows(path)
    raise ValueError(f"{source}: not a .csv, .tsv, .xlsx, .json, .jsonl or .parquet file; save it as one of those")
