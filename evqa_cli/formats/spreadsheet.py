"""A CSV file with a row for each result, in which a spreadsheet finds no formula and changes no text."""

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path

from processing.atomic import write_atomically

from ..results import Result

MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A formula; a number, date or time, such as 007, 1/2, 10:30 or 1e5; a truth value; or the mark itself.
REINTERPRETED = re.compile(
    rf"\s*[=+\-@＝＋－＠'].*|(?=.*\d)([\d\s.,:/%$€£()+-]|{MONTH}|e|am|pm)+|true|false", re.IGNORECASE | re.DOTALL
)
PLAIN_COUNT = re.compile(r"0|[1-9]\d{0,10}")  # a spreadsheet shows these as they were written


def as_text(cell: str) -> str:
    """The apostrophe is the spreadsheets' own mark for text."""
    return f"'{cell}" if REINTERPRETED.fullmatch(cell) and not PLAIN_COUNT.fullmatch(cell) else cell


def _row(result: Result) -> dict[str, str | float | None]:
    record = result.record
    return {
        "id": record.id,
        "image": record.image_name,
        "question": record.question,
        "answer": result.answer,
        "score": result.score,
        "rationale": result.rationale,
        "unsupported": " | ".join(item["phrase"] for item in result.unsupported),
        "absent": " | ".join(record.absent),
        "boxed": " | ".join(dict.fromkeys(item["phrase"] for item in record.evidence or [])),
        "evidence": "" if record.evidence is None else json.dumps(record.evidence, ensure_ascii=False),
        "all_answers": " | ".join(record.answers) if len(record.answers) > 1 else "",
        "other_rationales": " | ".join(record.rationales[1:]),
    }


def write_csv(results: Sequence[Result], out: Path) -> str:
    table = io.StringIO()
    writer = csv.writer(table, quoting=csv.QUOTE_NONNUMERIC)  # quoted, so that no other separator can split a cell
    writer.writerow(_row(results[0]))
    for result in results:
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in _row(result).values())
    # Excel takes a file for UTF-8 only if it starts with the byte order mark.
    write_atomically(out, table.getvalue().encode("utf-8-sig", "backslashreplace"))
    return f"{len(results):,} rows."
