"""The options that say how to read DATA, shared by every verb that reads records."""

import argparse
from collections.abc import Collection
from typing import Any

from processing.readers import LAYOUTS, read_records
from processing.readers.choices import ANSWER_FORMATS
from processing.records import ANSWER_KINDS, Record

from .terminal import tell

OPTIONS = (
    "images",
    "layout",
    "columns",
    "split",
    "skip_bad",
    "limit",
    "questions",
    "annotations",
    "explanations",
    "scene_graphs",
    "box_format",
    "answer_format",
    "answers_are",
)
SKIPS_SHOWN = 20


def column_mapping(text: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in text.split(",") if pair.strip()]
    if not pairs or not all(field.strip() and column.strip() for field, _, column in pairs):
        raise argparse.ArgumentTypeError(f"write FIELD=COLUMN pairs, as in question=Prompt,image=File, not {text!r}")
    return {field.strip().lower(): column.strip() for field, _, column in pairs}


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading data").add_argument
    add("--images", metavar="DIR", help="the folder of photos (default: the data file's folder)")
    add("--layout", type=str.lower, choices=LAYOUTS, help="the data's layout (default: recognised from the file)")
    add("--columns", type=column_mapping, metavar="FIELD=COLUMN,...", help="your own names, as in question=Prompt")
    add("--split", metavar="NAME", help="the split of a Hub data set, or the sheet of a workbook")
    add(
        "--box-format",
        type=str.lower,
        metavar="FORMAT",
        help="xyxy (the default), xywh, cxcywh or yxyx; add -1, -100 or -1000 for boxes that run from 0 to that number",
    )
    add(
        "--answer-format", choices=ANSWER_FORMATS, help="how an answer names its choice (default: judged from the file)"
    )
    add(
        "--answers-are",
        choices=ANSWER_KINDS,
        help="what several answers are (default: alternatives if fewer than ten and all distinct, else votes)",
    )
    add("--skip-bad", action="store_true", help="leave out and count broken records, instead of stopping")
    add("--limit", type=int, metavar="N", help="read only the first N records")
    add("--questions", metavar="FILE", help="for a folder of photos: the questions to ask of each, one a line")
    add("--annotations", metavar="FILE", help="VQA v2's annotations (default: beside the questions)")
    add("--explanations", metavar="FILE", help="GQA-REX's raw explanations (default: beside the questions)")
    add("--scene-graphs", metavar="FILE", help="GQA's scene graphs (default: beside the questions)")


def records_from(
    args: argparse.Namespace, source: str, also_read: Collection[str] = (), **overrides: Any
) -> list[Record]:
    """The records of `source`. `overrides` go to `read_records`, and whatever is left out is told on stderr.

    `also_read` are columns that the caller reads for itself.
    """
    result = read_records(source, **{name: getattr(args, name) for name in OPTIONS} | overrides)
    if unread := [column for column in result.unread_columns if column not in also_read]:
        tell(f"{source}: columns not read: {', '.join(unread[:20])} (see --columns)")
    for note in result.notes:
        tell(f"{source}: {note}")
    report_skipped(result.skipped, len(result.records))
    return result.records


def report_skipped(skipped: list[str], kept: int) -> None:
    if skipped:
        more = [f"and {len(skipped) - SKIPS_SHOWN:,} more"] if len(skipped) > SKIPS_SHOWN else []
        head = f"Skipped {len(skipped):,} of {len(skipped) + kept:,} records:"
        tell("\n  ".join([head, *skipped[:SKIPS_SHOWN], *more]))
