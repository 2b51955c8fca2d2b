"""Excel workbooks, with each cell read as Excel shows it."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import date, time, timedelta
from itertools import zip_longest
from pathlib import Path
from typing import Any

from .columns import Columns
from .files import Row
from .tables import MAX_TITLE_ROWS, check_header, known_columns

MAX_UNPACKED_BYTES = 2**29  # about a million rows, which is all that a sheet can hold

Sheet = list[list[Any]]  # a ValueError stands in for a cell that cannot be read as text


def workbook_rows(path: Path, columns: Columns, sheet_name: str | None) -> Iterator[Row]:
    """The rows of the named sheet, or of the only one that has questions."""
    sheets = _read_sheets(path)
    if sheet_name and sheet_name not in sheets:
        raise ValueError(f"{path}: has no sheet {sheet_name!r}; its sheets are {', '.join(sheets)}")
    starts = {name: _header_row(sheets[name], columns) for name in ([sheet_name] if sheet_name else sheets)}
    tables = {name: start for name, start in starts.items() if start is not None}
    if not tables:
        raise ValueError(
            f"{path}: no header row with a {columns.name_of('question')!r} column. "
            "Name your columns with --columns question=NAME,image=NAME"
        )
    if len(tables) > 1:
        raise ValueError(f"{path}: has questions on the sheets {', '.join(tables)}; choose one with --split")
    [(name, start)] = tables.items()
    header = _as_names(sheets[name][start])
    check_header(header, columns, f"{path}, row {start + 1}")
    for number, cells in enumerate(sheets[name][start + 1 :], start + 2):
        row = {column: cell for column, cell in zip_longest(header, cells) if column}
        faults = [column for column, cell in row.items() if isinstance(cell, ValueError) and columns.field_of(column)]
        if faults:
            yield f"row {number}", ValueError(f"{faults[0]!r} {row[faults[0]]}")
        elif _as_names(list(row.values())) != list(row):  # tables pasted end to end repeat their header
            yield f"row {number}", row


def _as_names(cells: list[Any]) -> list[str]:
    return [cell.strip() if isinstance(cell, str) else "" for cell in cells]


def _header_row(sheet: Sheet, columns: Columns) -> int | None:
    counts = [known_columns(_as_names(cells), columns) for cells in sheet[: MAX_TITLE_ROWS + 1]]
    return counts.index(max(counts)) if any(counts) else None


def _read_sheets(path: Path) -> dict[str, Sheet]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks past the limit of {MAX_UNPACKED_BYTES // 2**20} MiB; save it as CSV")
        # One reading gives the formulas' results, and the other shows where a formula has none.
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and extensions, which are not read
            closing(load_workbook(path, read_only=True, data_only=True)) as results,
            closing(load_workbook(path, read_only=True)) as formulas,
        ):
            return {sheet.title: _read_sheet(sheet, formulas[sheet.title]) for sheet in results.worksheets}
    except Exception as error:  # a damaged archive fails in the zip, XML or workbook layer, each with its own types
        raise ValueError(f"{path}: cannot be read as an Excel workbook: {error}") from None


def _read_sheet(results: Any, formulas: Any) -> Sheet:
    for sheet in (results, formulas):
        sheet.reset_dimensions()  # some programs record a wrong size, which would cut rows off
    return [list(map(_shown, *cells)) for cells in zip(results.rows, formulas.rows, strict=True)]


def _shown(cell: Any, formula: Any) -> Any:
    value = cell.value
    if cell.data_type == "e":
        return ValueError(f"holds the error {value}")
    if value is None and formula.data_type == "f" and cell.data_type != "str":  # "str" is a result of ""
        return ValueError("is a formula that was never calculated; open the file in Excel and save it")
    if isinstance(value, date | time | timedelta):  # Excel makes a date of "3-4", and shows it by the reader's locale
        return ValueError(f"is a date or time ({value}); format the column as Text, and type it again")
    if type(value) in (int, float) and (digits := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format)):
        whole, decimals, percent = digits.groups("")  # as in 007, 2.50 and 50%
        width = len(whole) + (len(decimals) + 1 if decimals else 0)
        return f"{value * 100 if percent else value:0{width}.{len(decimals)}f}{percent}"
    return value
