"""`evqa review`: accept, correct or delete each of a file's results, on a local web page."""

import argparse
from pathlib import Path

from .data_options import add_data_arguments
from .page.launch import add_page_arguments, check_output, serve
from .results import read_results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="predictions, or records in any layout; it is never changed")
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="where the reviewed records go (default: NAME.reviewed.jsonl beside it)",
    )
    add_data_arguments(parser)
    add_page_arguments(parser)


def run(args: argparse.Namespace) -> int:
    source = Path(args.file)
    out = args.out or (source.parent if source.exists() else Path()) / f"{source.stem}.reviewed.jsonl"
    check_output(out)
    if out.exists() and source.exists() and out.samefile(source):
        raise ValueError(f"{out}: is the file under review, which is never overwritten; choose another --out")
    return serve(read_results(args, photos="required"), out, args)
