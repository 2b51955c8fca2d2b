"""`evqa demo`: the review page with an empty queue, for asking about your own photos."""

import argparse
from pathlib import Path

from .page.launch import add_page_arguments, check_output, serve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--records",
        type=Path,
        default=Path("evqa-records/records.jsonl"),
        metavar="FILE",
        help="where saved training records go, with their photos beside them (default: %(default)s)",
    )
    add_page_arguments(parser)


def run(args: argparse.Namespace) -> int:
    check_output(args.records)
    return serve([], args.records, args)
