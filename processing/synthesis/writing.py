"""Writing records as this project's JSON Lines."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from ..atomic import write_atomically
from ..readers.photos import URL
from ..records import Record


def write_records(records: Iterable[Record], path: str | Path) -> None:
    """Replace `path` in one step, or leave it as it was. Photo paths are made relative to it."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, (record_line(record, path.parent) for record in records))


def record_line(record: Record, folder: Path) -> bytes:
    row = record.to_json()
    if record.image:
        row["image"] = _relative(record.image, folder)
    return json.dumps(row, ensure_ascii=False).encode() + b"\n"


def _relative(image: str, folder: Path) -> str:
    if URL.match(image) or Path(image).drive != folder.drive:  # Windows has no relative path to another drive
        return image
    return Path(os.path.relpath(image, folder)).as_posix()
