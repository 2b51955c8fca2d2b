"""A predictions file that grows a line at a time, and that a later run can trust enough to continue."""

import glob
import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from modeling_evqa.storage import files_digest
from processing.atomic import write_atomically
from processing.images_evqa import is_url, public_url
from processing.records import Record

from .terminal import tell

FORMAT_VERSION = 2
# A signed URL is still the same photo when these are renewed.
CREDENTIAL = re.compile(
    r"(?<=[?&])(x-amz-[^=]*|x-goog-[^=]*|[^=&]*token|sig|signature|expires|policy|s[et])=[^&]*", re.IGNORECASE
)

Lines = dict[str, bytes]  # by id, each with its line end


def photo_digests(records: Sequence[Record]) -> dict[str | None, str]:
    """By `Record.image`. A URL, or a file that cannot be read, is known by its address alone."""
    digests: dict[str | None, str] = {}
    for image in dict.fromkeys(record.image or "" for record in records):
        digests[image] = _address_digest(image)
        if not is_url(image):
            with suppress(OSError):
                digests[image] = files_digest([Path(image)])
    return digests


def _address_digest(address: str) -> str:
    return _digest(CREDENTIAL.sub("", address))


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:20]


def _inputs_digest(record: Record, photo: str, choose: bool) -> str:
    """Of all that the record's result depends on, besides the model and its options."""
    candidates = record.choices if choose else record.candidates
    return _digest([record.image_name, photo, record.question, candidates, record.given_answer])


def _read_lines(file: Path) -> Lines:
    """A kill or a full disk can only have cut the last line short, and that one is left out."""
    found = {}
    lines = file.read_bytes().split(b"\n") if file.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            found[json.loads(line)["id"]] = line + b"\n"
        except (ValueError, KeyError, TypeError):
            if line.strip() and number < len(lines):
                raise ValueError(f"{file}, line {number}: not a prediction; delete the line to redo it") from None
    return found


class PredictionLog:
    """The first process appends to `out`, and each other to a hidden part beside it.

    `OUT.run.json` holds the settings, and for each result a digest of what it was made from.
    """

    def __init__(self, out: Path, records: Sequence[Record]) -> None:
        self.out, self.records = out, records
        self.run_file = out.with_name(f"{out.name}.run.json")
        self.photos = photo_digests(records)

    def file_for(self, rank: int) -> Path:
        return self.out.with_name(f".{self.out.name}.evqa-part{rank}") if rank else self.out

    def _parts(self, prefix: str | None = None) -> list[Path]:
        prefix = prefix or f".{self.out.name}.evqa-part"
        files = self.out.parent.glob(f"{glob.escape(prefix)}*")
        return sorted(file for file in files if file.name.removeprefix(prefix).isdecimal() and file.is_file())

    def lines(self) -> Lines:
        return {name: line for file in (self.out, *self._parts()) for name, line in _read_lines(file).items()}

    def begin(self, settings: dict[str, Any], images: str | None = None, is_disposable: bool = False) -> None:
        """Keep each finished result whose own record is unchanged.

        `images` is the photos' folder, from `out`'s. A file of other records is refused, unless it `is_disposable`.
        """
        choose, saved = settings["multiple_choice"], self._saved_run()
        inputs = {r.id: _inputs_digest(r, self.photos[r.image or ""], choose) for r in self.records}
        parts = self._parts()
        done = self.lines() if self.out.exists() else {}  # deleting the file starts again
        made_from: dict[str, str] = {}
        if saved and saved["format_version"] == 1:
            parts += self._adopt_format_1_parts(saved, done)
        if saved and done:
            if names := [name for name, value in saved["settings"].items() if settings.get(name) != value]:
                raise self._refusal(f"another {' and '.join(names)}")
            made_from = saved["inputs"] if saved["format_version"] > 1 else self._migrate(saved, done, choose)
            self._drop_outdated(done, made_from, inputs, is_disposable)

        # In this order, a kill leaves no outdated result under a new digest.
        self.out.parent.mkdir(parents=True, exist_ok=True)
        self._write(done, parts)
        inputs = {name: made_from.get(name, "") for name in done} | inputs
        run = {"format_version": FORMAT_VERSION, "settings": settings, "images": images, "inputs": inputs}
        write_atomically(self.run_file, json.dumps(run).encode())

    def _saved_run(self) -> dict[str, Any] | None:
        if not self.run_file.exists():
            if self.out.exists() and self.out.stat().st_size:
                raise FileExistsError(f"{self.out}: exists, and is not from `evqa predict`; choose another file")
            return None
        try:
            saved = json.loads(self.run_file.read_bytes())
            if saved["format_version"] > FORMAT_VERSION:
                raise self._refusal("a later evqa")
            if "settings" in saved and ("inputs" in saved or "photos" in saved):
                return saved
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            pass
        raise FileExistsError(f"{self.run_file}: is damaged, or not from `evqa predict`; choose another output file")

    def _refusal(self, difference: str) -> ValueError:
        return ValueError(f"{self.out}: was made with {difference}; choose another file, or delete it to start again")

    def _drop_outdated(
        self, done: Lines, made_from: dict[str, str], inputs: dict[str, str], is_disposable: bool
    ) -> None:
        asked = [name for name in done if name in inputs]
        outdated = [name for name in asked if made_from.get(name) != inputs[name]]
        # Another data set may have the same ids, and must not replace this one's results.
        if not is_disposable and (not asked or 2 * len(outdated) > len(asked)):
            raise self._refusal("other records or photos")
        if outdated:
            tell(f"{self.out}: records that have changed are done again: {len(outdated):,}, such as {outdated[0]}.")
        if others := len(done) - len(asked):
            tell(f"{self.out}: results for records that are no longer asked stay at its end: {others:,}.")
        for name in outdated:
            del done[name]

    def _adopt_format_1_parts(self, saved: dict[str, Any], done: Lines) -> list[Path]:
        """These had names that a user's files may have too, so one counts only if it holds the rest of this run."""
        asked = {(record.id, record.question) for record in self.records}
        adopted = []
        for file in self._parts(f"{self.out.name}.part"):
            with suppress(ValueError, KeyError, TypeError):
                lines = _read_lines(file)
                rows = [json.loads(line) for line in lines.values()]
                is_new = all(row["id"] not in done and "score" in row for row in rows)
                is_asked = all(
                    (row["id"], row["question"]) in asked and row["image"] in saved["photos"] for row in rows
                )
                if rows and is_new and is_asked:
                    done |= lines
                    adopted.append(file)
        return adopted

    def _migrate(self, saved: dict[str, Any], done: Lines, choose: bool) -> dict[str, str]:
        """Format 1 had a digest for each photo, and whole URLs in its lines. Returns what each line was made from."""
        choices = {record.id: record.choices for record in self.records}
        made_from = {}
        for name, line in done.items():
            row = json.loads(line)
            image = row.get("image", "")
            photo = saved["photos"].get(image, "")
            if is_url(image):
                image, photo = public_url(image), _address_digest(image)
                done[name] = json.dumps(row | {"image": image}).encode() + b"\n"
            was_asked = Record(name, row.get("question", ""), image_name=image)
            if row.get("answer") in choices.get(name, []):
                was_asked.choices = choices[name]
            made_from[name] = _inputs_digest(was_asked, photo, choose)
        return made_from

    def append(self, rank: int, record: Record, result: dict[str, Any]) -> None:
        line = json.dumps({"id": record.id, "image": record.image_name, "question": record.question, **result})
        try:
            with self.file_for(rank).open("ab") as stream:
                stream.write(line.encode() + b"\n")
        except OSError as error:
            raise OSError(f"{self.out}: {error.strerror}; run the same command again to resume") from None

    def finish(self) -> int:
        """Leave one file, in the records' order. Returns how many of the records have a result."""
        lines = self.lines()
        ordered = {record.id: lines[record.id] for record in self.records if record.id in lines}
        self._write(ordered | lines, self._parts())
        return len(ordered)

    def _write(self, lines: Lines, merged_parts: list[Path]) -> None:
        content = b"".join(lines.values())
        if not self.out.exists() or self.out.read_bytes() != content:
            write_atomically(self.out, content)
        for part in merged_parts:
            part.unlink()
