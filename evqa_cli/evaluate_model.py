"""The parts of `evqa evaluate` that need the model."""

import argparse
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from evaluate_evqa import System
from evaluate_evqa.phrase_recall import reference_sentence
from processing.atomic import exclusive, writable_cache
from processing.images_evqa import load_photo
from processing.limits_evqa import check_text
from processing.records import Record

from .predict import photos_folder, predict_into, run_settings, unfinished, usable
from .terminal import tell


def checked(records: Sequence[Record], skip_bad: bool) -> list[Record]:
    """Find each fault that would otherwise stop the model midway."""
    opened: set[str | None] = set()
    with tqdm(total=len(records), desc="Checking", unit="record", delay=2, leave=False) as bar:

        def check(record: Record) -> None:
            bar.update()
            check_text(record.question)
            if record.image not in opened:
                load_photo(record.image, enough=64)
                opened.add(record.image)

        return usable(records, check, skip_bad)


def model_system(args: argparse.Namespace, results: dict[str, dict]) -> System:
    return System(Path(args.model).resolve().name if args.model else "evqa", results)


def run_model(
    pipe: Any, records: Sequence[Record], args: argparse.Namespace, system: System, examine: Callable[[Record], None]
) -> None:
    """Fill in `system`'s results. They go to a file as they come, so a run that is stopped continues."""
    from .prediction_log import PredictionLog

    def while_encoded(record: Record, result: dict[str, Any]) -> None:
        system.results[record.id] = result
        examine(record)

    if any(record.given_answer for record in records):
        tell(f"{args.data}: 'given_answer' is left out, so that the answers scored are the model's own.")
    records = [replace(record, given_answer=None) for record in records]
    settings = run_settings(args, verify=False)
    key = hashlib.sha256(json.dumps([str(Path(args.data).resolve()), settings]).encode()).hexdigest()[:12]
    kept = args.out or writable_cache("predictions") / f"evqa-{key}.jsonl"
    # Unless the user names the file, only an unfinished run is continued: a finished one may be of an older evqa.
    log = PredictionLog(args.out or kept.with_suffix(".unfinished.jsonl"), records)
    with exclusive(log.out):
        log.begin(settings, photos_folder(args, records, log.out), is_disposable=not args.out)
        predict_into(log, pipe, unfinished(log), settings, then=while_encoded)
        failed = len(records) - log.finish()
        lines = log.lines()
        if failed and not (args.allow_partial or args.skip_bad):
            raise ValueError(
                f"{failed:,} of {len(records):,} records failed, and the other results are kept in {log.out}. "
                "Mend them and run the same command again, or score the rest with --allow-partial"
            )
        log.out.replace(kept)
        log.run_file.replace(f"{kept}.run.json")
    tell(f"The predictions are in {kept}")

    system.results = {record.id: json.loads(lines[record.id]) for record in records if record.id in lines}
    if args.ground_on == "question":
        system.notes.append("Its boxes are for the question's phrases, not the rationale's.")
    if not can_ground(pipe):  # it has no AP, rather than an AP of 0
        for result in system.results.values():
            result.pop("evidence", None)


def can_ground(pipe: Any) -> bool:
    return pipe.model.detector is not None


def can_check(pipe: Any) -> bool:
    return can_ground(pipe) or not pipe.processor.answer_labels


@dataclass
class Examiner:
    """Does all that needs a record's photo at one time, so that the photo is encoded once.

    Args:
        ungrounded: The systems whose rationales get the model's boxes.
        unchecked: Those whose rationales are checked.
        own: The system that gets the model's boxes for the reference sentences, if any does.
    """

    pipe: Any
    threshold: float | None
    ungrounded: Sequence[System]
    unchecked: Sequence[System]
    own: System | None
    examined: set[str] = field(default_factory=set)

    def examine_all(self, records: Sequence[Record]) -> None:
        left = sorted((one for one in records if one.id not in self.examined), key=lambda one: one.image or "")
        for record in tqdm(left, desc="Examining", unit="record", disable=None, delay=2):
            self.examine(record)

    def examine(self, record: Record) -> None:
        self.examined.add(record.id)
        for system in self.ungrounded:
            result = system.results[record.id]
            result["evidence"] = self._ground(record, result.get("rationale", ""), self.threshold)
            system.grounded_by_us = True
        if self.own is not None and record.evidence:
            sentence = reference_sentence(record)
            self.own.reference_boxes[record.id] = self._ground(record, sentence, self.threshold)
            self.own.best_reference_boxes[record.id] = self._ground(record, sentence, 0.0)
        for system in self.unchecked:
            if (rationale := system.results.get(record.id, {}).get("rationale", "")).strip():
                try:
                    system.checks[record.id] = self.pipe.check(record.image, rationale)
                except (ValueError, OSError) as error:
                    raise ValueError(f"{system.name}, record {record.id}: {error}") from error

    def _ground(self, record: Record, text: str, threshold: float | None) -> list[Any]:
        try:
            return self.pipe.ground(record.image, text, threshold=threshold) if text.strip() else []
        except (ValueError, OSError) as error:
            raise ValueError(f"{record.source}, record {record.id}: {error}") from error
