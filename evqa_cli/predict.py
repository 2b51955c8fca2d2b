"""`evqa predict`: a predictions file for a data set or a folder of photos."""

import argparse
import contextlib
import sys
from pathlib import Path

from .data_options import add_data_arguments, records_from
from .model_options import add_model_arguments, pipeline_from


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

    from accelerate import Accelerator
    from tqdm.auto import tqdm

    from modeling_evqa.batches import predict_records
    from modeling_evqa.loading import model_digest, model_folder
    from processing.atomic import exclusive

    from .prediction_log import PredictionLog, photo_digests

    state, log, photos = Accelerator().state, PredictionLog(args.out, records), photo_digests(records)
    settings = {name: getattr(args, name) for name in ("dtype", "threshold", "ground_on", "multiple_choice", "verify")}
    settings["model"] = model_digest(model_folder(args.model, revision=args.revision))
    with exclusive(args.out) if state.is_main_process else contextlib.nullcontext():
        if state.is_main_process:
            log.begin(settings, photos)
        state.wait_for_everyone()
        done = log.lines().keys()
        state.wait_for_everyone()  # all have read the same lines before any adds one
        if done and state.is_main_process:
            print(f"{args.out}: {len(done):,} of {len(records):,} records are already done.", file=sys.stderr)

        # One photo's questions go together, whatever the names of its copies, so that it is encoded once.
        places = {digest: place for place, digest in enumerate(dict.fromkeys(photos.values()))}
        todo = sorted((r for r in records if r.id not in done), key=lambda record: places[photos[record.image_name]])
        share = -(-len(todo) // state.num_processes)
        if own := todo[state.process_index * share :][:share]:
            explain = pipeline_from(args, device=args.device or (state.device if state.num_processes > 1 else None))
            options = {"choose": args.multiple_choice, "progress": state.is_main_process, "verify": args.verify}
            for record, result in predict_records(explain, own, **options):
                if isinstance(result, Exception):
                    tqdm.write(f"evqa: {record.source}, record {record.id}: {result}", file=sys.stderr)
                else:
                    log.append(state.process_index, record, result)
        state.wait_for_everyone()
        failed = len(records) - log.finish() if state.is_main_process else 0
    state.destroy_process_group()
    if failed:
        raise ValueError(f"{failed:,} of {len(records):,} records failed; mend them and run the same command again")
    return 0
