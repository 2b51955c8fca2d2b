"""A predictions file that grows a line at a time, and that a later run can trust enough to continue."""

import glob
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modeling_evqa.configuration_evqa import FORMAT_VERSION
from modeling_evqa.storage import files_digest
from processing.atomic import write_atomically
from processing.images_evqa import is_url
from processing.records import Record


def photo_digests(records: Sequence[Record]) -> dict[str, str]:
    """By the name that the data gives. A URL, or a file that cannot be read, is known by that name alone."""
    digests = {}
    for name, image in {record.image_name: record.image or "" for record in records}.items():
        try:
            digests[name] = name if is_url(image) else files_digest([Path(image)])
        except OSError:
            digests[name] = name
    return digests


def _records_digest(records: Sequence[Record]) -> str:
    return hashlib.sha256(
        json.dumps([[r.id, r.image_name, r.question, r.choices] for r in records]).encode()
    ).hexdigest()


class PredictionLog:
    """The first process appends to `out`, and each other to a part beside it. `OUT.run.json` says what they are for."""

    def __init__(self, out: Path, records: Sequence[Record]) -> None:
        self.out, self.records = out, records
        self.run_file = out.with_name(f"{out.name}.run.json")

    def file_for(self, rank: int) -> Path:
        return self.out.with_name(f"{self.out.name}.part{rank}") if rank else self.out

    def _files(self) -> list[Path]:
        return [
            file for file in (self.out, *self.out.parent.glob(f"{glob.escape(self.out.name)}.part*")) if file.exists()
        ]

    def lines(self) -> dict[str, bytes]:
        """The whole lines written so far, by id. A kill or a full disk can only have cut a file's last one short."""
        found = {}
        for file in self._files():
            for number, line in enumerate(file.read_bytes().split(b"\n")[:-1], 1):
                try:
                    found[json.loads(line)["id"]] = line + b"\n"
                except (ValueError, KeyError, TypeError):
                    raise ValueError(f"{file}, line {number}: not a prediction; delete the line to redo it") from None
        return found

    def begin(self, settings: dict[str, Any], photos: dict[str, str]) -> None:
        """Refuse to add to results that came from another model, other options or other records."""
        if any(file.stat().st_size for file in self._files()):
            if not self.run_file.exists():
                raise FileExistsError(f"{self.out}: exists, and is not from `evqa predict`; choose another file")
            if changed := self._changes(json.loads(self.run_file.read_text(encoding="utf-8")), settings, photos):
                raise ValueError(
                    f"{self.out}: was made with {changed}; choose another file, or delete it to start again"
                )
        run = {
            "format_version": FORMAT_VERSION,
            "settings": settings,
            "count": len(self.records),
            "records": _records_digest(self.records),
            "photos": photos,
        }
        self.out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.run_file, json.dumps(run).encode())
        for file in self._files():
            with file.open("rb+") as stream:
                stream.truncate(stream.read().rfind(b"\n") + 1)

    def _changes(self, saved: dict[str, Any], settings: dict[str, Any], photos: dict[str, str]) -> str | None:
        if saved["format_version"] > FORMAT_VERSION:
            return "a later evqa"
        if names := [name for name, value in saved["settings"].items() if settings.get(name) != value]:
            return f"another {' and '.join(names)}"
        if saved["records"] != _records_digest(self.records[: saved["count"]]):  # more records may follow the old
            return "other records"
        done = self.lines()
        changed = (
            r.image_name
            for r in self.records
            if r.id in done and saved["photos"].get(r.image_name) != photos[r.image_name]
        )
        return next((f"another photo named {name}" for name in changed), None)

    def append(self, rank: int, record: Record, result: dict[str, Any]) -> None:
        line = json.dumps({"id": record.id, "image": record.image_name, "question": record.question, **result})
        try:
            with self.file_for(rank).open("ab") as stream:
                stream.write(line.encode() + b"\n")
        except OSError as error:
            raise OSError(f"{self.out}: {error.strerror}; run the same command again to resume") from None

    def finish(self) -> int:
        """Leave one file, in the records' order. Returns how many predictions it holds."""
        lines = self.lines()
        ordered = [record.id for record in self.records if record.id in lines]
        if ordered != list(lines) or self._files() != [self.out]:
            write_atomically(self.out, b"".join(lines[name] for name in ordered))
        for part in self._files()[1:]:
            part.unlink()
        return len(ordered)
