"""`evqa synthesize`: add boxes to text-only records, from COCO-format annotations."""

import argparse
from pathlib import Path

from processing.readers.reading import summarise_problems
from processing.synthesis import CocoFile, Synthesis, caption_records, synthesize, write_records

from .data_options import add_data_arguments, records_from, report_skipped
from .terminal import tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="?", metavar="DATA", help="records with rationales: VQA-E, a spreadsheet, or any other layout")
    add("--instances", required=True, metavar="FILE", help="COCO instances, or a CVAT or Label Studio COCO export")
    add("--captions", metavar="FILE", help="COCO captions, to pick a rationale for each record that has none")
    add("--every-caption", action="store_true", help="instead of reading DATA, make a record of every caption")
    add("--only-boxed", action="store_true", help="leave out records that get no box")
    add("--out", required=True, type=Path, metavar="FILE", help="the JSON Lines file to write")
    add("--overwrite", action="store_true", help="replace FILE if it exists")
    add_data_arguments(parser)


def run(args: argparse.Namespace) -> int:
    _check_arguments(args)
    captions = CocoFile(args.captions) if args.captions else None
    if captions and args.every_caption:
        records = caption_records(captions, args.images)[: args.limit]
    else:
        records = records_from(args, args.data)
    result = synthesize(records, CocoFile(args.instances), captions)
    if result.skipped and not (args.skip_bad and result.records):
        raise ValueError(summarise_problems(result.skipped, len(result.records)))
    report_skipped(result.skipped, len(result.records))
    if not any(record.rationales or record.evidence for record in result.records):
        raise ValueError(f"{args.data}: no record has a rationale; see --columns rationale=NAME, or --captions")
    written = [record for record in result.records if record.evidence or not args.only_boxed]
    if written:
        write_records(written, args.out)
    tell(f"Wrote {len(written):,} records to {args.out}.", *_account(result))
    return 0 if written else 1


def _check_arguments(args: argparse.Namespace) -> None:
    if args.every_caption and (args.data or not args.captions):
        raise ValueError("--every-caption needs --captions FILE, and no DATA")
    if not args.every_caption and not args.data:
        raise ValueError("give DATA, or --every-caption with --captions FILE")
    if args.limit is not None and args.limit < 1:
        raise ValueError(f"--limit should be at least 1, not {args.limit}")
    if args.out.suffix.casefold() not in (".jsonl", ".json") or args.out.is_dir():
        raise ValueError(f"--out {args.out}: the output is JSON Lines, so give a file name that ends in .jsonl")
    if args.out.exists() and not args.overwrite:
        raise FileExistsError(f"{args.out} exists; choose another --out, or add --overwrite")


def _account(result: Synthesis) -> list[str]:
    boxes = [len(record.evidence) for record in result.records if record.evidence]
    unlabelled = [record for record in result.records if record.evidence is None]
    counts = {
        f"have boxes ({sum(boxes):,} in all)": len(boxes),
        "name no annotated object, and stay unlabelled": sum(bool(record.rationales) for record in unlabelled),
        "have no rationale": sum(not record.rationales for record in unlabelled),
        "had evidence already, and keep it": result.kept_evidence,
    }
    lines = [f"  {count:,} of {len(result.records):,} {what}" for what, count in counts.items() if count]
    if result.crowds:
        lines.append(f"Crowd regions (iscrowd), which give no box: {result.crowds:,}")
    if result.unmatched_labels:
        lines.append(f"Labels that matched nothing: {', '.join(result.unmatched_labels)}")
    return lines
