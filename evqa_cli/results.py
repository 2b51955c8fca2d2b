"""Predictions or records, read alike for `review` and `convert`: a record, and what the model thought of it."""

import argparse
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from processing.readers import values
from processing.readers.columns import Columns
from processing.readers.files import read_json_object
from processing.readers.photos import photo_name
from processing.readers.sources import JSON_SUFFIXES, source_rows
from processing.records import Record, most_frequent

from .data_options import records_from

MAX_RESULTS = 200_000
MODEL_FIELDS = {"score", "unsupported", "reliance"}


@dataclass(slots=True)
class Result:
    record: Record
    score: float | None = None
    unsupported: list[dict[str, Any]] = field(default_factory=list)
    reliance: list[dict[str, Any]] = field(default_factory=list)

    @property
    def answer(self) -> str:
        return most_frequent(self.record.answers) or self.record.correct_choice or ""

    @property
    def rationale(self) -> str:
        return self.record.rationales[0] if self.record.rationales else ""

    @property
    def trust(self) -> float:
        """The order of a review: the score, halved for each unsupported phrase. A record has no score to doubt."""
        return (1.0 if self.score is None else self.score) / 2 ** len(self.unsupported)


def with_model_fields(record: Record, row: Mapping[str, Any]) -> Result:
    """`row` is the line that `record` was read from, or the pipeline's result."""
    from evaluate_evqa.predictions import checked_result  # NumPy would slow the command's help

    where = f"{record.source} (id {record.id})"
    checked = checked_result({name: row.get(name) for name in ("score", "unsupported")}, where)
    unsupported = [item | {"phrase": values.tidy(item["phrase"]).strip()} for item in checked.get("unsupported", [])]
    result = Result(record, checked.get("score"), unsupported)
    if result.score is not None and record.evidence == []:  # the model found no box, which is no label of absence
        record.evidence = None
    try:
        for item in _objects(row, "reliance"):
            drop, control = values.numbers([item.get("drop"), item.get("control_drop")], 2, "drop and control_drop")
            phrase = values.text(item.get("phrase"), "phrase")
            result.reliance.append({"phrase": phrase, "drop": drop, "control_drop": control})
        for box, item in zip(record.evidence or [], _objects(row, "evidence"), strict=False):
            if scored := checked_result({"score": item.get("score")}, f"the box of {box['phrase']!r}"):
                box["score"] = scored["score"]
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None
    return result


def _objects(row: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    items = values.structure(row.get(name) or [], name)
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"{name!r} should be a list of objects with a phrase, not {items!r:.60}")
    return items


def read_results(args: argparse.Namespace, photos: Literal["required", "optional", "ignored"]) -> list[Result]:
    """The results of `args.file`, in its order."""
    source = Path(args.file)
    is_json = source.suffix.casefold() in JSON_SUFFIXES  # in a table, "score" is more likely the user's own
    records = records_from(
        args,
        args.file,
        also_read=MODEL_FIELDS if is_json else (),
        photos=photos,
        images=args.images or _photo_folder(source),
        limit=MAX_RESULTS + 1 if args.limit is None else min(args.limit, MAX_RESULTS + 1),
    )
    if len(records) > MAX_RESULTS:
        raise ValueError(f"{source}: has more than the limit of {MAX_RESULTS:,} results; split it, or add --limit")
    rows = _rows_by_name(source, Columns(args.columns)) if is_json and records[0].layout == "evqa" else {}
    return [
        with_model_fields(record, rows.get(record.id) or rows.get((record.image_name, record.question)) or {})
        for record in records
    ]


def _rows_by_name(source: Path, columns: Columns) -> dict[str | tuple[str, str], dict[str, Any]]:
    """Each row under its id or, if it has none, its photo and question."""
    rows: dict[str | tuple[str, str], dict[str, Any]] = {}
    for _, row in source_rows(str(source), columns, None, None):
        if isinstance(row, dict) and MODEL_FIELDS & row.keys():
            with suppress(ValueError):  # a row without a readable name was skipped, or has been refused
                picked = columns.pick(row)
                if "id" in picked:
                    rows.setdefault(values.text(picked["id"][1], "id"), row)
                elif "image" in picked and "question" in picked:
                    question = values.tidy(values.text(picked["question"][1], "question"))
                    rows.setdefault((photo_name(picked["image"][1]), question), row)
    return rows


def _photo_folder(predictions: Path) -> Path | None:
    """Where `evqa predict` found the photos, if they are still there."""
    run_file = predictions.with_name(f"{predictions.name}.run.json")
    name = read_json_object(run_file, "run").get("images") if run_file.is_file() else None
    return folder if name and (folder := predictions.parent / name).is_dir() else None
