"""The file of reviewed records. It is replaced in one step at each change, so `evqa train` can read it at any time."""

from pathlib import Path

import xxhash

from processing.atomic import write_atomically
from processing.boxes import PIXEL_CORNERS
from processing.readers import read_records
from processing.readers.files import read_text
from processing.records import Record
from processing.synthesis.writing import record_line


class SavedRecords:
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.resolve().parent
        self.records: dict[str, Record] = {}
        self._lines: dict[str, bytes] = {}  # as the file has them, so that fields added by hand stay
        self._stamp = self._read_stamp()
        if path.exists() and (text := read_text(path)).strip():
            records = read_records(
                path, layout="evqa", photos="optional", box_format=PIXEL_CORNERS, answer_format="text"
            ).records
            lines = [line.encode() + b"\n" for line in text.split("\n") if line.strip()]
            if len(lines) != len(records) or text.lstrip().startswith("["):
                raise ValueError(f"{path}: does not hold one record a line; save the records in another file")
            self.records = {record.id: record for record in records}
            self._lines = dict(zip(self.records, lines, strict=True))

    def revision(self, name: str) -> str:
        """Changes whenever this record does. Empty if it is not saved."""
        return xxhash.xxh3_64_hexdigest(self._lines[name]) if name in self._lines else ""

    def put(self, record: Record) -> None:
        self._write(self._lines | {record.id: record_line(record, self.folder)})
        self.records[record.id] = record

    def remove(self, name: str) -> None:
        if name in self.records:
            self._write({other: line for other, line in self._lines.items() if other != name})
            del self.records[name]

    def _write(self, lines: dict[str, bytes]) -> None:
        if self._read_stamp() != self._stamp:
            raise ValueError(f"{self.path} was changed by another program; start the page again to read it")
        self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, lines.values())
        self._lines, self._stamp = lines, self._read_stamp()

    def _read_stamp(self) -> tuple[int, int] | None:
        return (self.path.stat().st_mtime_ns, self.path.stat().st_size) if self.path.exists() else None
