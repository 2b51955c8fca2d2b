"""CSV files as spreadsheets and people write them."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from .columns import Columns
from .files import Row, read_text

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 50


def table_rows(path: Path, columns: Columns) -> Iterator[Row]:
    lines = [line.rstrip(" \n") + "\n" for line in io.StringIO(read_text(path))]
    separator, start = _find_header(path, lines, columns)
    reader = _reader(lines[start:], separator, strict=True)
    line = start + 1
    try:
        header = [cell.strip() for cell in next(reader)]
        named = [name for name in header if name]
        check_header(named, columns, f"{path}, line {line}")
        width = header.index(named[-1]) + 1
        line = start + reader.line_num + 1
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            if len(cells) < width or any(stripped[len(header) :]) or (not header[-1] and stripped[-1]):
                if any(stripped):
                    advice = f"keep empty cells, and put quotes around text that contains {separator!r}"
                    yield (
                        f"line {line}",
                        ValueError(
                            f"{len(cells)} cell(s) under {width} column names, from {cells[0][:30]!r} on; {advice}"
                        ),
                    )
            elif any(stripped) and stripped != header:  # files joined end to end repeat their header
                yield f"line {line}", dict(zip(header, cells, strict=False))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: not valid CSV ({error}); check this row's quotation marks") from None


def check_header(header: list[str], columns: Columns, place: str) -> None:
    if repeated := [name for name in header if columns.field_of(name) and header.count(name) > 1]:
        raise ValueError(f"{place}: the column {repeated[0]!r} appears twice")


def known_columns(cells: list[str], columns: Columns) -> int:
    """How many fields a row names, if a question is among them. A header names more than a title does."""
    fields = {columns.field_of(cell) for cell in cells} - {None}
    return len(fields) if "question" in fields else 0


def _reader(lines: list[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _find_header(path: Path, lines: list[str], columns: Columns) -> tuple[str, int]:
    """The separator and line that name the most known columns."""
    best, found = 0, None
    for index, line in enumerate(lines[: MAX_TITLE_ROWS + 1]):
        for separator in SEPARATORS:
            cells: list[str] = next(_reader([line[: csv.field_size_limit()]], separator), [])
            if (count := known_columns(cells, columns)) > best:
                best, found = count, (separator, index)
    if found:
        return found
    first = next(islice(filter(str.strip, lines), 1), None)
    if first is None:
        raise ValueError(f"{path}: the file is empty")
    raise ValueError(
        f"{path}: no header row with a {columns.name_of('question')!r} column; the file starts "
        f"{first.strip()[:80]!r}. Name your columns with --columns question=NAME,image=NAME"
    )
