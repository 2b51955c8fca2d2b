"""`evqa evaluate`: score a model, or any system's predictions."""

import argparse
import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evqa_cli.data_options import add_data_arguments, records_from
from evqa_cli.model_options import add_model_arguments, pipeline_from, quiet_libraries
from processing.records import Record

if TYPE_CHECKING:
    from evaluate_evqa import System, TextEncoder

MAX_RESAMPLES = 100_000
MAX_GALLERY = 5_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="the records, with their reference answers, rationales or boxes")
    add = parser.add_argument_group("what to score").add_argument
    add(
        "--predictions",
        metavar="FILE",
        nargs="+",
        action="extend",
        default=[],
        help="predictions, VQA results or NLX-GPT results; several are compared with the first (default: the model)",
    )
    add("--with-model", action="store_true", help="also run the model, as the last row")
    add("--ground", action="store_true", help="give systems that have text alone our detector's boxes for that text")
    add("--verify", action="store_true", help="hide the evidence, and measure how far the answer's probability falls")
    add = parser.add_argument_group("how to score").add_argument
    add("--encoder", metavar="NAME", help="TS's sentence encoder, or none (default, for vtS: thenlper/gte-base)")
    add("--allow-partial", action="store_true", help="score the records that every system predicts, and count the rest")
    add("--multiple-choice", action="store_true", help="score the choice among each record's options")
    add(
        "--filter-rule",
        choices=["any", "majority"],
        default="any",
        help="a right answer earns any credit (e-ViL; default), or is the most frequent one (NLX-GPT)",
    )
    add("--resamples", type=int, default=1000, metavar="N", help="for intervals; 0 turns them off (default: 1000)")
    add("--no-java", action="store_true", help="skip METEOR and SPICE")
    add("--java-timeout", type=float, metavar="SECONDS", help="for each Java run (default: 120, more for many records)")
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print one JSON object instead of tables")
    add("--report", metavar="FILE", type=Path, help="also write a self-contained HTML page")
    add("--gallery", type=int, default=200, metavar="N", help="records shown in that page (default: 200)")
    add_data_arguments(parser)
    add_model_arguments(parser)


def _check_options(args: argparse.Namespace) -> None:
    for name, most in [("resamples", MAX_RESAMPLES), ("gallery", MAX_GALLERY)]:
        if not 0 <= getattr(args, name) <= most:
            raise ValueError(f"--{name} must be from 0 to {most:,}")
    if args.java_timeout is not None and not 0 < args.java_timeout < math.inf:
        raise ValueError("--java-timeout must be a positive number of seconds")
    if args.model and args.predictions and not (args.with_model or args.ground or args.verify):
        raise ValueError("--model has no effect beside --predictions; add --with-model to score both")
    if report := args.report:
        if report.is_dir() or not report.parent.is_dir():
            raise ValueError(f"--report {report} must name a file in a folder that exists")
        if report.resolve() in [Path(name).resolve() for name in [args.data, *args.predictions]]:
            raise ValueError(f"--report {report} would overwrite an input")


def _read_systems(args: argparse.Namespace, records: list[Record]) -> list["System"]:
    from evaluate_evqa import read_predictions

    systems = [read_predictions(path) for path in args.predictions]
    distinct_names = len({Path(path).name for path in args.predictions}) == len(systems)
    for system in systems:
        system.name = Path(system.name).name if distinct_names else system.name
        if args.limit or args.skip_bad:  # the user chose to leave records out, so their predictions are no fault
            kept = {record.id: system.results[record.id] for record in records if record.id in system.results}
            if dropped := len(system.results) - len(kept):
                system.notes.append(f"{dropped:,} predictions are for records that were not read, and are not scored.")
            system.results = kept
    return systems


def _load_encoder(args: argparse.Namespace, records: list[Record], boxes_predicted: bool) -> "TextEncoder | None":
    """The default encoder is a large download, so it loads only where vtS needs it."""
    from evaluate_evqa.similarity import DEFAULT_ENCODER, TextEncoder

    vts_possible = boxes_predicted and any(record.evidence for record in records)
    if args.encoder == "none" or not (args.encoder or vts_possible) or not any(r.rationales for r in records):
        return None
    quiet_libraries()
    try:
        return TextEncoder(args.encoder or DEFAULT_ENCODER, args.device)
    except OSError as error:
        raise OSError(f"{error}. --encoder none scores everything else") from error


def _run_model(pipe: Any, records: list[Record], args: argparse.Namespace) -> "System":
    from evaluate_evqa import System
    from modeling_evqa.batches import predict_records

    system = System(Path(args.model).resolve().name if args.model else "evqa", {})
    if args.ground_on == "question":
        system.notes.append("Its boxes are for the question's phrases, not the rationale's.")
    for record, result in predict_records(pipe, records, batch_size=args.batch_size, choose=args.multiple_choice):
        if not isinstance(result, Exception):
            if pipe.model.detector is None:  # it has no AP, rather than an AP of 0
                result.pop("evidence", None)
            system.results[record.id] = result
        elif args.allow_partial or args.skip_bad:
            print(f"{record.source}, id {record.id}: {result}", file=sys.stderr)
        else:
            raise ValueError(f"{record.source}, id {record.id}: {result}. --allow-partial scores the rest") from result
    return system


def _ground(pipe: Any, records: list[Record], system: "System") -> None:
    from tqdm import tqdm

    for record in tqdm(records, desc=f"Grounding {system.name}", unit="record", disable=None):
        result = system.results[record.id]
        text = result.get("rationale", "")
        try:
            result["evidence"] = pipe.ground(record.image, text) if text.strip() else []
        except (ValueError, OSError) as error:
            raise ValueError(f"{record.source}, id {record.id}: {error}") from error
    system.grounded_by_us = True


def run(args: argparse.Namespace) -> int:
    from evaluate_evqa import score_systems
    from evaluate_evqa.predictions import records_to_score
    from evaluate_evqa.tables import format_text

    _check_options(args)
    runs_model = args.with_model or not args.predictions
    needs_model = runs_model or args.ground or args.verify
    records = records_from(
        args, args.data, photos="required" if needs_model else "optional" if args.report else "ignored"
    )
    if not any(record.answers or record.rationales or record.evidence or record.correct_choice for record in records):
        raise ValueError(f"{args.data} has no reference answers, rationales or boxes to score against")
    if args.multiple_choice and not any(record.correct_choice for record in records):
        raise ValueError(f"--multiple-choice needs choices and the right one, which {args.data} lacks")
    systems = _read_systems(args, records)
    scored = records_to_score(records, systems, args.allow_partial)
    text_only = [system for system in systems if system.gives("rationale") and not system.gives("evidence")]
    if args.ground and not text_only:
        raise ValueError("--ground needs a --predictions file that has rationales and no boxes")
    if args.verify and not runs_model and not (systems[0].gives("answer") and systems[0].gives("evidence")):
        raise ValueError(f"--verify needs the model's own answers and boxes, which {systems[0].name} lacks")
    encoder = _load_encoder(args, scored, needs_model or any(system.gives("evidence") for system in systems))

    if needs_model:
        pipe = pipeline_from(args)
        if (args.ground or args.verify) and pipe.model.detector is None:
            raise ValueError("--ground and --verify need a model with a grounding head")
        for system in text_only if args.ground else []:
            _ground(pipe, scored, system)
        if runs_model:
            systems.append(_run_model(pipe, scored, args))
    summaries = score_systems(
        records,
        systems,
        encoder,
        allow_partial=args.allow_partial or args.skip_bad,  # the files were held to the stricter rule above
        multiple_choice=args.multiple_choice,
        filter_rule=args.filter_rule,
        java=not args.no_java,
        java_timeout=args.java_timeout,
        resamples=args.resamples,
    )
    if args.verify:
        from evaluate_evqa.faithfulness import reliance_table

        ours, scored = -1 if runs_model else 0, records_to_score(records, systems, allow_partial=True)
        summaries[ours]["reliance"] = reliance_table(pipe, scored, [systems[ours].results[r.id] for r in scored])

    if args.json:
        print(json.dumps({**summaries[0], "compared": summaries[1:]}, allow_nan=False))
    else:
        print(format_text(summaries))
    if args.report:
        from evaluate_evqa.report import write_report

        write_report(args.report, records, systems, summaries, f"Evaluation on {Path(args.data).name}", args.gallery)
        print(f"Wrote {args.report}", file=sys.stderr)
    return 0
