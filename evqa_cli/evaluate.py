"""`evqa evaluate`: score a model, or any system's predictions."""

import argparse
import json
import math
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

from evqa_cli.data_options import add_data_arguments, records_from
from evqa_cli.model_options import add_model_arguments, pipeline_from, quiet_libraries
from evqa_cli.predict import with_choices
from evqa_cli.terminal import printable, tell
from processing.boxes import check_format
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
        help="ours, or VQA, GQA, A-OKVQA or NLX-GPT results; several are compared with the first (default: the model)",
    )
    add(
        "--predictions-box-format",
        metavar="FORMAT,...",
        type=lambda text: [name.strip() for name in text.lower().split(",")],
        help="as --box-format: one for all the predictions files, or one for each",
    )
    add("--with-model", action="store_true", help="also run the model, as the last row")
    add("--ground", action="store_true", help="give systems that have text alone our detector's boxes for that text")
    add("--ground-references", action="store_true", help="score only the model's boxes for the reference sentences")
    add("--check", action="store_true", help="judge each system's rationales against the photos; on if the model runs")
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
    add("--out", metavar="FILE", type=Path, help="keep the model's predictions here (default: in the cache)")
    add("--report", metavar="FILE", type=Path, help="also write a self-contained HTML page")
    add("--gallery", type=int, default=200, metavar="N", help="records shown in that page (default: 200)")
    add_data_arguments(parser)
    add_model_arguments(parser)


def _runs_model(args: argparse.Namespace) -> bool:
    """Whether the model answers the questions."""
    return args.with_model or not (args.predictions or args.ground_references)


def _check_options(args: argparse.Namespace) -> None:
    for name, most in [("resamples", MAX_RESAMPLES), ("gallery", MAX_GALLERY)]:
        if not 0 <= getattr(args, name) <= most:
            raise ValueError(f"--{name} must be from 0 to {most:,}")
    if args.java_timeout is not None and not 0 < args.java_timeout < math.inf:
        raise ValueError("--java-timeout must be a positive number of seconds")
    if (
        args.model
        and args.predictions
        and not (args.with_model or args.check or args.ground or args.verify or args.ground_references)
    ):
        raise ValueError("--model has no effect beside --predictions; add --with-model to score both")
    if args.verify and not (_runs_model(args) or args.predictions):
        raise ValueError("--verify needs the model's answers; add --with-model")
    if args.out and (not _runs_model(args) or args.out.is_dir()):
        raise ValueError("--out names a file for the model's own predictions, so the model must run; see --with-model")
    if formats := args.predictions_box_format:
        if not args.predictions or len(formats) not in (1, len(args.predictions)):
            raise ValueError("--predictions-box-format takes one format, or one for each --predictions file")
        for name in formats:
            check_format(name)
    if report := args.report:
        if report.is_dir() or not report.parent.is_dir():
            raise ValueError(f"--report {report} must name a file in a folder that exists")
        if report.resolve() in [Path(name).resolve() for name in [args.data, *args.predictions, args.out] if name]:
            raise ValueError(f"--report {report} would overwrite an input")


def _read_systems(args: argparse.Namespace, records: list[Record]) -> list["System"]:
    from evaluate_evqa import read_predictions

    formats = cycle(args.predictions_box_format or [None])
    systems = [
        read_predictions(path, records, next(formats), args.multiple_choice, args.answer_format)
        for path in args.predictions
    ]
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


def _read_references(args: argparse.Namespace, needs_model: bool) -> list[Record]:
    # Without the model, photos serve to judge the boxes' format and to illustrate the report.
    records = records_from(args, args.data, photos="required" if needs_model else "optional")
    if not any(record.answers or record.rationales or record.evidence or record.correct_choice for record in records):
        raise ValueError(f"{args.data} has no reference answers, rationales or boxes to score against")
    if args.multiple_choice and not any(record.correct_choice for record in records):
        raise ValueError(f"--multiple-choice needs choices and the right one, which {args.data} lacks")
    if args.ground_references and not any(record.evidence for record in records):
        raise ValueError(f"--ground-references needs reference boxes, which {args.data} lacks")
    return records


def run(args: argparse.Namespace) -> int:
    from evaluate_evqa import score_systems
    from evaluate_evqa.predictions import records_to_score
    from evaluate_evqa.tables import format_text

    from . import evaluate_model

    _check_options(args)
    runs_model = _runs_model(args)
    needs_model = runs_model or args.check or args.ground or args.verify or args.ground_references
    records = _read_references(args, needs_model)
    systems = _read_systems(args, records)
    scored = records_to_score(records, systems, args.allow_partial)
    text_only = [system for system in systems if system.gives("rationale") and not system.gives("evidence")]
    if args.ground and not text_only:
        raise ValueError("--ground needs a --predictions file that has rationales and no boxes")
    if args.verify and not runs_model and not (systems[0].gives("answer") and systems[0].gives("evidence")):
        raise ValueError(f"--verify needs the model's own answers and boxes, which {systems[0].name} lacks")
    allow_partial = args.allow_partial or args.skip_bad
    if runs_model and args.multiple_choice:
        scored = with_choices(scored, allow_partial)
    if needs_model:
        scored = evaluate_model.checked(scored, allow_partial)
        left_out = {record.id for record in records} - {record.id for record in scored}
        for system in systems:  # so that every row covers the same records
            system.results = {name: result for name, result in system.results.items() if name not in left_out}
    boxes_predicted = runs_model or args.ground or any(system.gives("evidence") for system in systems)
    encoder = _load_encoder(args, scored, boxes_predicted)

    if needs_model:
        pipe = pipeline_from(args)
        if (args.ground or args.verify or args.ground_references) and not evaluate_model.can_ground(pipe):
            raise ValueError("--ground, --ground-references and --verify need a model with a grounding head")
        own = None
        if runs_model or args.ground_references:
            own = evaluate_model.model_system(args, {record.id: {} for record in scored})
            systems.append(own)
        examiner = evaluate_model.Examiner(
            pipe,
            args.threshold,
            ungrounded=text_only if args.ground else [],
            unchecked=systems if args.check or (runs_model and evaluate_model.can_check(pipe)) else [],
            own=own if evaluate_model.can_ground(pipe) else None,
        )
        if runs_model:
            evaluate_model.run_model(pipe, scored, args, systems[-1], examiner.examine)
        examiner.examine_all(scored)
    summaries = score_systems(
        records,
        systems,
        encoder,
        allow_partial=allow_partial,  # the files were held to the stricter rule above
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
        print(printable(format_text(summaries)))
    if args.report:
        from evaluate_evqa.report import write_report

        write_report(args.report, records, systems, summaries, f"Evaluation on {Path(args.data).name}", args.gallery)
        tell(f"Wrote {args.report}")
    return 0
