"""Read a system's predictions, check them, and pair them with records."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, cast

from processing.readers.box_formats import BoxReader
from processing.readers.choices import chosen_texts
from processing.readers.files import RepeatedKeys, Row, members_of, read_json, repeated_key
from processing.readers.values import tidy
from processing.records import Evidence, Record

MAX_FILE_BYTES = 1 << 30
MAX_TEXT_CHARACTERS = 10_000
MAX_BOXES = 100  # COCO's AP reads no more than this many predicted boxes an image
FIELDS = ("answer", "rationale", "evidence")
ID_KEYS = ("id", "question_id", "questionId")


@dataclass
class System:
    """One row of the table: results by record id, and what a reader must know about them."""

    name: str
    results: dict[str, dict]
    notes: list[str] = field(default_factory=list)
    grounded_by_us: bool = False  # the boxes come from our detector, run on this system's text
    # By record id, its boxes for the reference sentence: at its own threshold, and at a threshold of 0.
    reference_boxes: dict[str, list[Evidence]] = field(default_factory=dict)
    best_reference_boxes: dict[str, list[Evidence]] = field(default_factory=dict)
    checks: dict[str, dict] = field(default_factory=dict)  # by record id, `explain.check` of its rationale

    def gives(self, key: str) -> bool:
        return any(result.get(key) is not None for result in self.results.values())


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and abs(cast(float, value)) < 1e100  # NaN fails


def _checked_span(span: Any, where: str) -> list[int]:
    if not isinstance(span, list | tuple) or len(span) != 2 or not all(map(_is_number, span)):
        raise ValueError(f"{where}: a span is [start, end], not {span!r:.60}")
    return [int(place) for place in span]


def _checked_unsupported(items: Any, where: str) -> list[dict]:
    if not isinstance(items, list | tuple) or not all(isinstance(item, Mapping) and "phrase" in item for item in items):
        raise ValueError(f"{where}: unsupported must be a list of objects with a phrase, not {items!r:.60}")
    checked: list[dict] = []
    for item in items:
        checked.append({"phrase": str(item["phrase"])})
        if item.get("span") is not None:
            checked[-1]["span"] = _checked_span(item["span"], where)
    return checked


def checked_evidence(evidence: Any, where: str) -> list[Evidence]:
    """Boxes stay as written, since their format is judged over all of a system's."""
    if not isinstance(evidence, list | tuple):
        raise ValueError(f"{where}: evidence must be a list, not {evidence!r:.60}")
    checked: list[Evidence] = []
    for item in evidence:
        box = item.get("box") if isinstance(item, Mapping) else None
        if not isinstance(box, list | tuple) or len(box) != 4 or not all(_is_number(x) and abs(x) < 1e9 for x in box):
            raise ValueError(f'{where}: evidence needs "box": [x0, y0, x1, y1] in pixels, not {item!r:.100}')
        checked.append({"phrase": str(item.get("phrase") or ""), "box": [float(x) for x in box]})
        if item.get("span") is not None:
            checked[-1]["span"] = _checked_span(item["span"], where)
        if (score := item.get("score")) is not None:
            if not _is_number(score):
                raise ValueError(f"{where}: a box's score must be a finite number, not {score!r:.60}")
            checked[-1]["score"] = float(score)
    return checked


def checked_result(row: Mapping, where: str) -> dict:
    """The fields of `row` that are scored or shown. Raises ValueError, starting with `where`, on a malformed one."""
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
    if "answer" in result:
        result["answer"] = tidy(result["answer"])  # as the references are
    if not _is_number(result.get("score", 0)):
        raise ValueError(f"{where}: score must be a finite number, not {result['score']!r:.60}")
    if row.get("unsupported") is not None:
        result["unsupported"] = _checked_unsupported(row["unsupported"], where)
    if "evidence" in result:
        result["evidence"] = checked_evidence(result["evidence"], where)
        if len(result["evidence"]) > MAX_BOXES:
            raise ValueError(f"{where}: {len(result['evidence']):,} boxes; the limit is {MAX_BOXES} a prediction")
    return result


def _read_rows(path: Path, multiple_choice: bool) -> Iterator[Row]:
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20:,} MiB")
    document = read_json(path)
    if isinstance(document, Iterator):
        return document
    if isinstance(document, dict) and not document.keys() & {*ID_KEYS, *FIELDS, "caption"}:
        return _keyed_rows(document, "multiple_choice" if multiple_choice else "direct_answer")
    return ((f"item {n}", row) for n, row in enumerate(document if isinstance(document, list) else [document], 1))


def _keyed_rows(document: dict[str, Any], task: str) -> Iterator[Row]:
    """An object keyed by id, as A-OKVQA's are: each value is an answer, or has one for each of its two tasks."""
    for number, (name, row) in enumerate(members_of(document), 1):
        if not isinstance(row, dict):
            row = {"answer": row}
        elif task in row:
            row["answer"] = row[task]
        elif row.keys() & {"multiple_choice", "direct_answer"}:
            yield f"item {number}", ValueError(f"it has no {task!r}; --multiple-choice chooses which task is scored")
            continue
        row["id"] = name
        yield f"item {number}", row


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


def read_predictions(
    path: str | Path,
    records: Sequence[Record] = (),
    box_format: str | None = None,
    multiple_choice: bool = False,
    answer_format: str | None = None,
) -> System:
    """A predictions file of ours, or a results file of VQA, GQA, A-OKVQA or NLX-GPT.

    The photos of `records` give the sizes by which boxes are converted from `box_format`, or judged without one.
    `multiple_choice` takes that task's answers from an A-OKVQA file. A letter or index that names a record's choice
    becomes its text, and `answer_format` says from where an index counts, if the file leaves that open.
    """
    system, rows = System(str(path), {}), list(_read_rows(Path(path), multiple_choice))
    if not rows:
        raise ValueError(f"{path} holds no predictions")
    captions = all(isinstance(row, dict) and "caption" in row and not row.keys() & FIELDS for _, row in rows)
    id_keys = ("question_id", "image_id", "id") if captions else ID_KEYS
    for place, row in rows:
        where = f"{path}, {place}"
        if isinstance(row, ValueError):
            raise ValueError(f"{where}: {row}")
        if isinstance(row, RepeatedKeys):
            raise ValueError(f"{where}: {repeated_key(row)!r} appears twice")
        found = next((row[key] for key in id_keys if key in row), None) if isinstance(row, dict) else None
        if type(found) not in (str, int):
            raise ValueError(f'{where}: a prediction is an object with an "id" (text or integer), not {row!r:.100}')
        where = f"{where}, id {found!r:.60}"
        if str(found) in system.results:
            raise ValueError(f"{where}: this id has a prediction already")
        if "questionId" in row:  # GQA
            row = {"answer": row.get("prediction")} | row
        result = checked_result({"rationale": row["caption"]} if captions else row, where)
        if not any(key in result for key in FIELDS):
            raise ValueError(f"{where}: there is no answer, rationale or evidence to score")
        system.results[str(found)] = result
    if captions:
        _split_captions(system)
    _name_choices(system, records, multiple_choice, answer_format)
    _convert_boxes(system, {record.id: record.image for record in records}, box_format)
    return system


def _name_choices(system: System, records: Sequence[Record], multiple_choice: bool, answer_format: str | None) -> None:
    answered = [
        Record(record.id, record.question, answers=[answer], choices=record.choices)
        for record in records
        if record.correct_choice and (multiple_choice or record.answers == [record.correct_choice])
        if (answer := system.results.get(record.id, {}).get("answer", "").strip())
    ]
    if texts := chosen_texts(answered, system.name, answer_format):
        for name, text in texts.items():
            system.results[name]["answer"] = text
        system.notes.append(f"{len(texts):,} answers are letters or indices, and are read as the choices they name.")


def _convert_boxes(system: System, photos: dict[str, str | None], box_format: str | None) -> None:
    boxed = {name: result["evidence"] for name, result in system.results.items() if result.get("evidence")}
    evidence = [(items, photos.get(name)) for name, items in boxed.items()]
    reader = BoxReader(evidence, box_format, system.name, "--predictions-box-format")
    for name, items in boxed.items():
        if name in photos or not photos:  # the others are not scored
            try:
                reader.convert(items, photos.get(name), allow_flat=True)
            except (ValueError, OSError) as error:
                raise ValueError(f"{system.name}, id {name!r:.60}: {error}") from None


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
