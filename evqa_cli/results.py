"""Predictions or records, read alike for `review` and `convert`: a record, and what the model thought of it."""

import argparse
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from processing.readers import read_records, values
from processing.readers.columns import Columns
from processing.readers.files import read_json_object
from processing.readers.sources import JSON_SUFFIXES, source_rows
from processing.records import Record, most_frequent

from .data_options import OPTIONS, report_skipped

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
    result = Result(record)
    if row.get("score") is not None:
        [result.score] = values.numbers([row["score"]], 1, "score")
        if record.evidence == []:  # the model found no box, which does not make the things absent
            record.evidence = None
    for item in _objects(row, "unsupported"):
        span = {"span": values.numbers(item["span"], 2, "span")} if item.get("span") else {}
        result.unsupported.append({"phrase": values.text(item.get("phrase"), "phrase"), **span})
    for item in _objects(row, "reliance"):
        drop, control = values.numbers([item.get("drop"), item.get("control_drop")], 2, "drop and control_drop")
        phrase = values.text(item.get("phrase"), "phrase")
        result.reliance.append({"phrase": phrase, "drop": drop, "control_drop": control})
    for box, item in zip(record.evidence or [], _objects(row, "evidence"), strict=False):
        if item.get("score") is not None:
            [box["score"]] = values.numbers([item["score"]], 1, "score")
    return result


def _objects(row: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    items = values.structure(row.get(name) or [], name)
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"{name!r} should be a list of objects with a phrase, not {items!r:.60}")
    return items


def read_results(args: argparse.Namespace, photos: Literal["required", "optional", "ignored"]) -> list[Result]:
    """The results of `args.file`, in its order."""
    source = Path(args.file)
    options = {name: getattr(args, name) for name in OPTIONS}
    options["images"] = args.images or _photo_folder(source)
    options["limit"] = MAX_RESULTS + 1 if args.limit is None else min(args.limit, MAX_RESULTS + 1)
    found = read_records(args.file, photos=photos, **options)
    if len(found.records) > MAX_RESULTS:
        raise ValueError(f"{source}: has more than the limit of {MAX_RESULTS:,} results; split it, or add --limit")
    report_skipped(found.skipped, len(found.records))

    model_fields = MODEL_FIELDS & set(found.unread_columns) if source.suffix.casefold() in JSON_SUFFIXES else set()
    if unread := [name for name in found.unread_columns if name not in model_fields]:
        print(f"{source}: columns not read: {', '.join(unread[:20])} (see --columns)", file=sys.stderr)
    rows = _rows_by_name(source, Columns(args.columns)) if model_fields else {}
    results = []
    for record in found.records:
        row = rows.get(record.id) or rows.get((record.image_name, record.question)) or {}
        try:
            results.append(with_model_fields(record, row))
        except ValueError as error:
            raise ValueError(f"{source} (id {record.id}): {error}") from None
    return results


def _rows_by_name(source: Path, columns: Columns) -> dict[str | tuple[str, str], dict[str, Any]]:
    """Each row under its id or, if it has none, its photo and question."""
    rows: dict[str | tuple[str, str], dict[str, Any]] = {}
    for _, row in source_rows(str(source), columns, None, None):
        if isinstance(row, dict):
            named = {name: str(value).strip() for name, (_, value) in columns.pick(row).items() if name != "evidence"}
            rows.setdefault(named.get("id") or (named.get("image", ""), named.get("question", "")), row)
    return rows


def _photo_folder(predictions: Path) -> Path | None:
    """Where `evqa predict` found the photos, if they are still there."""
    run_file = predictions.with_name(f"{predictions.name}.run.json")
    name = read_json_object(run_file, "run").get("images") if run_file.is_file() else None
    return folder if name and (folder := predictions.parent / name).is_dir() else None
