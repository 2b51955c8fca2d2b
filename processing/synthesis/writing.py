"""Writing records as this project's JSON Lines."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from ..readers.photos import URL
from ..records import Record


def write_records(records: Iterable[Record], path: str | Path) -> None:
    """Replace `path` in one step, or leave it as it was. Photo paths are made relative to it."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="\n") as file:
            for record in records:
                row = record.to_json()
                if record.image:
                    row["image"] = _relative(record.image, path.parent)
                print(json.dumps(row, ensure_ascii=False), file=file)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _relative(image: str, folder: Path) -> str:
    if URL.match(image) or Path(image).drive != folder.drive:  # Windows has no relative path to another drive
        return image
    return Path(os.path.relpath(image, folder)).as_posix()
