"""Whatever the user points at, as rows."""

import re
from collections.abc import Iterator
from pathlib import Path

from .arrow import hub_rows, parquet_rows
from .columns import Columns
from .files import Row, json_rows, read_text
from .photos import PHOTO_SUFFIXES
from .tables import table_rows

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(:[\w.-]+)?")


def source_rows(source: str, columns: Columns, split: str | None, questions: Path | None) -> Iterator[Row]:
    path = Path(source)
    suffix = path.suffix.casefold()
    if not path.exists():
        is_file_name = suffix in (*JSON_SUFFIXES, *TABLE_SUFFIXES, ".parquet", ".xlsx") or path.parent.is_dir()
        if is_file_name or not HUB_ID.fullmatch(source):
            raise FileNotFoundError(f"{source}: no such file or folder")
    elif split:
        raise ValueError(f"{source}: --split chooses within a Hub data set, and this is a local path")
    if path.is_dir():
        if questions is None:
            raise ValueError(f"{source}: is a folder; to ask about its photos, add --questions FILE")
        return _folder_rows(path, questions)
    if questions is not None:
        raise ValueError(f"{source}: --questions goes with a folder of photos, and this is not a folder")
    if not path.exists():
        return hub_rows(source, split)
    if suffix in JSON_SUFFIXES:
        return json_rows(path, lambda row: "sent" in row or columns.has_question(row))
    if suffix in TABLE_SUFFIXES:
        return table_rows(path, columns)
    if suffix == ".parquet":
        return parquet_rows(path)
    raise ValueError(f"{source}: not a .csv, .tsv, .json, .jsonl or .parquet file; save it as one of those")


def _folder_rows(folder: Path, questions_file: Path) -> Iterator[Row]:
    questions = dict.fromkeys(line.strip() for line in read_text(questions_file).split("\n") if line.strip())
    if not questions:
        raise ValueError(f"{questions_file}: holds no questions; write one on each line")
    names = [
        path.relative_to(folder)
        for path in folder.rglob("*")
        if path.suffix.casefold() in PHOTO_SUFFIXES and not path.is_dir()
    ]
    # Hidden files include the "._photo.jpg" notes that macOS leaves, and editors' thumbnails.
    photos = sorted(name.as_posix() for name in names if not any(part.startswith(".") for part in name.parts))
    if not photos:
        raise ValueError(f"{folder}: holds no photos ({', '.join(PHOTO_SUFFIXES)})")
    return ((photo, {"image": photo, "question": question}) for photo in photos for question in questions)
