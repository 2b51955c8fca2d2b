"""Read a system's predictions, check them, and pair them with records."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, cast

from processing.records import Evidence, Record

MAX_FILE_BYTES = 1 << 30
MAX_TEXT_CHARACTERS = 10_000
MAX_BOXES = 100  # COCO's AP reads no more than this many predicted boxes an image
FIELDS = ("answer", "rationale", "evidence")


@dataclass
class System:
    """One row of the table: results by record id, and what a reader must know about them."""

    name: str
    results: dict[str, dict]
    notes: list[str] = field(default_factory=list)
    grounded_by_us: bool = False  # the boxes come from our detector, run on this system's text

    def gives(self, key: str) -> bool:
        return any(result.get(key) is not None for result in self.results.values())


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and abs(cast(float, value)) < 1e100  # NaN fails


def checked_evidence(evidence: Any, where: str) -> list[Evidence]:
    if not isinstance(evidence, list | tuple):
        raise ValueError(f"{where}: evidence must be a list, not {evidence!r:.60}")
    checked: list[Evidence] = []
    for item in evidence:
        box = item.get("box") if isinstance(item, Mapping) else None
        if not isinstance(box, list | tuple) or len(box) != 4 or not all(_is_number(x) and abs(x) < 1e9 for x in box):
            raise ValueError(f'{where}: evidence needs "box": [x0, y0, x1, y1] in pixels, not {item!r:.100}')
        if box[2] < box[0] or box[3] < box[1]:
            raise ValueError(f"{where}: box {box} ends before it starts; write [x0, y0, x1, y1], not [x, y, w, h]")
        checked.append({"phrase": str(item.get("phrase") or ""), "box": [float(x) for x in box]})
        if (score := item.get("score")) is not None:
            if not _is_number(score):
                raise ValueError(f"{where}: a box's score must be a finite number, not {score!r:.60}")
            checked[-1]["score"] = float(score)
    return checked


def checked_result(row: Mapping, where: str) -> dict:
    """The fields of `row` that are scored. Raises ValueError, starting with `where`, on a malformed one."""
    result = {key: row[key] for key in (*FIELDS, "score") if row.get(key) is not None}
    if "rationale" not in result and row.get("explanation") is not None:
        result["rationale"] = row["explanation"]
    if type(result.get("answer")) is int:  # a count, written without quotes
        result["answer"] = str(result["answer"])
    for key in ("answer", "rationale"):
        if not isinstance(text := result.get(key, ""), str):
            raise ValueError(f"{where}: {key} must be one string, not {text!r:.60}")
        if len(text) > MAX_TEXT_CHARACTERS:
            raise ValueError(f"{where}: {key} has {len(text):,} characters; the limit is {MAX_TEXT_CHARACTERS:,}")
        if re.search(r"[\ud800-\udfff]", text):  # JSON can spell these; no tokenizer or file takes them
            raise ValueError(f"{where}: {key} holds half of a Unicode surrogate pair")
    if not _is_number(result.get("score", 0)):
        raise ValueError(f"{where}: score must be a finite number, not {result['score']!r:.60}")
    if "evidence" in result:
        result["evidence"] = checked_evidence(result["evidence"], where)
        if len(result["evidence"]) > MAX_BOXES:
            raise ValueError(f"{where}: {len(result['evidence']):,} boxes; the limit is {MAX_BOXES} a prediction")
    return result


def _read_rows(path: Path) -> list[tuple[str, Any]]:
    """Each row of a JSON list or a JSON Lines file, with its place for messages."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20:,} MiB")
    where = str(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
        if text.lstrip().startswith("["):
            return [(f"{path}, item {number}", row) for number, row in enumerate(json.loads(text), 1)]
        rows = []
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                where = f"{path}, line {number}"
                rows.append((where, json.loads(line)))
        return rows
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{where}: expected JSON Lines or a JSON list, in UTF-8 ({error})") from error


def _split_captions(system: System) -> None:
    """NLX-GPT writes "ANSWER because RATIONALE" in one kind of file, and the rationale alone in another."""
    unsplit = sum(" because " not in f" {result['rationale']} " for result in system.results.values())
    if unsplit * 2 > len(system.results):
        system.notes.append('Most captions have no "because", so each is read as a rationale without an answer.')
        return
    for result in system.results.values():
        answer, _, rationale = f" {result['rationale']} ".partition(" because ")
        result.update(answer=answer.strip(), rationale=rationale.strip())
    if unsplit:
        system.notes.append(f'{unsplit:,} captions have no "because": each is an answer with an empty rationale.')


def read_predictions(path: str | Path) -> System:
    """A predictions file, a VQA results file (`question_id`, `answer`) or an NLX-GPT one (`image_id`, `caption`)."""
    system, rows = System(str(path), {}), _read_rows(Path(path))
    captions = bool(rows) and all(
        isinstance(row, dict) and "caption" in row and not any(key in row for key in FIELDS) for _, row in rows
    )
    id_keys = ("question_id", "image_id", "id") if captions else ("id", "question_id")
    for where, row in rows:
        found = next((row[key] for key in id_keys if key in row), None) if isinstance(row, dict) else None
        if type(found) not in (str, int):
            raise ValueError(f'{where}: a prediction is an object with an "id" (text or integer), not {row!r:.100}')
        where = f"{where}, id {found!r:.60}"
        if str(found) in system.results:
            raise ValueError(f"{where}: this id has a prediction already")
        result = checked_result({"rationale": row["caption"]} if captions else row, where)
        if not any(key in result for key in FIELDS):
            raise ValueError(f"{where}: there is no answer, rationale or evidence to score")
        system.results[str(found)] = result
    if not rows:
        raise ValueError(f"{path} holds no predictions")
    if captions:
        _split_captions(system)
    return system


def _some_of(ids: Sequence[str]) -> str:
    return ", ".join(f"{name!r:.60}" for name in ids[:3]) + (", ..." if len(ids) > 3 else "")


def records_to_score(records: Sequence[Record], systems: Sequence[System], allow_partial: bool = False) -> list[Record]:
    """The records that every system predicts. Missing and unknown ids are refused unless `allow_partial`."""
    known = {record.id for record in records}
    for system in systems:
        missing = [record.id for record in records if record.id not in system.results]
        unknown = [name for name in system.results if name not in known]
        faults = [f"no prediction for {len(missing):,} of {len(records):,} records ({_some_of(missing)})"] * bool(
            missing
        )
        faults += [f"{len(unknown):,} ids that the data lacks ({_some_of(unknown)})"] * bool(unknown)
        if faults and not allow_partial:
            raise ValueError(f"{system.name} has {' and '.join(faults)}. --allow-partial scores the rest")
    shared = [record for record in records if all(record.id in system.results for system in systems)]
    if not shared:
        raise ValueError("no record has a prediction from every system; check that the ids are the data's")
    return shared
