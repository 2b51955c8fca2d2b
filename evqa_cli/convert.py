"""`evqa convert`: predictions or records, for a labelling tool, a spreadsheet or a reader."""

import argparse
from pathlib import Path

from .data_options import add_data_arguments
from .results import read_results
from .terminal import tell

SUFFIXES = {"coco": ".json", "csv": ".csv", "html": ".html"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="predictions, or records in any layout")
    add("--to", required=True, type=str.lower, choices=SUFFIXES, help="COCO boxes, a spreadsheet or a gallery")
    add("--out", required=True, type=Path, metavar="FILE", help="the file to write")
    add("--overwrite", action="store_true", help="replace FILE if it exists")
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    _check_target(args.out, args)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    if args.to == "coco":
        from .formats.coco import write_coco

        account = write_coco(read_results(args, photos="required"), args.out)
    elif args.to == "csv":
        from .formats.spreadsheet import write_csv

        account = write_csv(read_results(args, photos="ignored"), args.out)
    else:
        from .formats.gallery import page_files, write_gallery

        results = read_results(args, photos="optional")
        for page in page_files(args.out, len(results)):
            _check_target(page, args)
        account = write_gallery(results, args.out, title=Path(args.file).name)
    tell(f"Wrote {args.out}: {account}")
    return 0


def _check_target(target: Path, args: argparse.Namespace) -> None:
    if target.is_dir():
        raise IsADirectoryError(f"{target}: is a folder; give a file name, such as results{SUFFIXES[args.to]}")
    if target.exists() and Path(args.file).exists() and target.samefile(args.file):
        raise ValueError(f"{target}: is the input, which is never overwritten; choose another --out")
    if target.is_file() and not args.overwrite:
        raise FileExistsError(f"{target} exists; choose another --out, or add --overwrite")
