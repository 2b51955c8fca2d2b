"""`evqa predict`: a predictions file for a data set or a folder of photos."""

import argparse
import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from processing.atomic import exclusive
from processing.readers.reading import summarise_problems
from processing.records import Record

from .data_options import add_data_arguments, records_from, report_skipped
from .model_options import add_model_arguments, pipeline_from
from .terminal import printable, tell

if TYPE_CHECKING:
    from .prediction_log import PredictionLog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a data file, a Hub data set, or a folder with --questions")
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="JSON Lines; continued if unfinished")
    parser.add_argument("--multiple-choice", action="store_true", help="answer among each record's choices")
    parser.add_argument("--verify", action="store_true", help="add how far each answer relied on its boxes")
    add_data_arguments(parser)
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.out.is_dir():
        raise IsADirectoryError(f"{args.out}: is a folder, and the output is a file")
    records = records_from(args, args.data, references=False)
    if args.multiple_choice:
        records = with_choices(records, args.skip_bad)

    from accelerate import Accelerator

    from .prediction_log import PredictionLog

    state, log, settings = Accelerator().state, PredictionLog(args.out, records), run_settings(args, args.verify)
    with exclusive(args.out) if state.is_main_process else contextlib.nullcontext():
        if state.is_main_process:
            log.begin(settings, photos_folder(args, records, args.out))
        state.wait_for_everyone()
        todo = unfinished(log, announce=state.is_main_process)
        state.wait_for_everyone()  # all have read the same lines before any adds one
        share = -(-len(todo) // state.num_processes)
        if own := todo[state.process_index * share :][:share]:
            explain = pipeline_from(args, device=args.device or (state.device if state.num_processes > 1 else None))
            predict_into(log, explain, own, settings, state.process_index)
        state.wait_for_everyone()
        failed = len(records) - log.finish() if state.is_main_process else 0
    state.destroy_process_group()
    if failed:
        raise ValueError(f"{failed:,} of {len(records):,} records failed; mend them and run the same command again")
    return 0


def usable(records: Sequence[Record], check: Callable[[Record], None], skip_bad: bool) -> list[Record]:
    """The records that pass `check`. The others stop the command or, with `skip_bad`, are reported and left out."""
    kept, problems = [], []
    for record in records:
        try:
            check(record)
        except (ValueError, OSError) as error:
            problems.append(f"{record.source}, record {record.id}: {error}")
        else:
            kept.append(record)
    if problems and not (skip_bad and kept):
        raise ValueError(summarise_problems(problems, len(kept)))
    report_skipped(problems, len(kept))
    return kept


def with_choices(records: Sequence[Record], skip_bad: bool) -> list[Record]:
    def check(record: Record) -> None:
        if not record.choices:
            raise ValueError("--multiple-choice needs its 'choices', as a list or in columns A, B, C...")

    return usable(records, check, skip_bad)


def run_settings(args: argparse.Namespace, verify: bool) -> dict[str, Any]:
    """All that the results depend on, besides their records."""
    from modeling_evqa.loading import model_digest, model_folder

    settings = {name: getattr(args, name) for name in ("dtype", "threshold", "ground_on", "multiple_choice")}
    return settings | {"verify": verify, "model": model_digest(model_folder(args.model, revision=args.revision))}


def photos_folder(args: argparse.Namespace, records: Sequence[Record], out: Path) -> str | None:
    """Where the records' photo names resolve, seen from `out`'s folder, so that its readers can find the photos."""
    data, first = Path(args.data), records[0]
    folder = data if data.is_dir() else Path(args.images or data.parent)
    path, tail = Path(first.image or "").as_posix(), f"/{first.image_name}"
    if Path(path).is_absolute() and path.endswith(tail):  # embedded photos, for one, lie in the cache
        folder = Path(path.removesuffix(tail) or "/")
    try:
        return Path(os.path.relpath(folder.resolve(), out.parent.resolve())).as_posix()
    except ValueError:  # Windows has no relative path to another drive
        return None


def unfinished(log: "PredictionLog", announce: bool = True) -> list[Record]:
    """One photo's questions come together, whatever the names of its copies, so that it is encoded once."""
    done = log.lines()
    todo = [record for record in log.records if record.id not in done]
    if announce and len(todo) < len(log.records):
        tell(f"{log.out}: {len(log.records) - len(todo):,} of {len(log.records):,} records are already done.")
    places = {digest: place for place, digest in enumerate(dict.fromkeys(log.photos.values()))}
    return sorted(todo, key=lambda record: places[log.photos[record.image]])


def predict_into(
    log: "PredictionLog",
    explain: Any,
    records: Sequence[Record],
    settings: dict[str, Any],
    rank: int = 0,
    then: Callable[[Record, dict[str, Any]], None] | None = None,
) -> None:
    """A record that fails is reported, and the rest go on. `then` is called with each one that has its result."""
    from tqdm.auto import tqdm

    from modeling_evqa.batches import predict_records

    options = {"choose": settings["multiple_choice"], "verify": settings["verify"], "progress": rank == 0}
    for record, result in predict_records(explain, records, **options):
        if isinstance(result, Exception):
            tqdm.write(printable(f"evqa: {record.source}, record {record.id}: {result}"), file=sys.stderr)
        else:
            log.append(rank, record, result)
            if then:
                then(record, result)
