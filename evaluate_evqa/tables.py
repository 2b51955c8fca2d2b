"""Lay out `score_systems`' summaries as tables and notes, for the terminal and the HTML report alike."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .scoring import ANSWER_TYPES

HEADINGS = {
    "bleu4": "BLEU-4",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "spice": "SPICE",
    "ts": "TS",
    "ap": "AP",
    "ap_50_95": "AP@[.5:.95]",
    "vts": "vtS",
    "recall_at_1": "Recall@1",
    "phrase_recall": "Phrase recall",
    "phrase_precision": "Phrase precision",
    "support": "Support",
    "flagged": "Flagged",
    "accuracy_number": "Number",
    "accuracy_yes_no": "Yes/No",
    "accuracy_other": "Other",
    "accuracy": "Accuracy",
}
COUNTED = {
    "accuracy": "for accuracy",
    "accuracy_number": "Number",
    "accuracy_yes_no": "Yes/No",
    "accuracy_other": "Other",
    "text": "for text",
    "boxes": "for boxes",
    "phrases": "for phrases",
}
HIDDEN_REGIONS = {"ours": "Predicted boxes", "random": "Random boxes", "reference": "Reference boxes"}


class Cell(NamedTuple):
    value: str
    interval: str = ""


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[tuple[str, list[Cell]]]


def _cell(value: float | None, interval: Sequence[float] | None, style: str = ".1f") -> Cell:
    if value is None:
        return Cell("-")
    return Cell(f"{value:{style}}", f"[{interval[0]:{style}}, {interval[1]:{style}}]" if interval else "")


def _label(summary: dict) -> str:
    return summary["name"] + (" + evqa's boxes" if summary["grounded_by_us"] else "")


def _score_table(title: str, summaries: Sequence[dict], scores: Sequence[dict], keys: list[str]) -> Table:
    rows = []
    for summary, row in zip(summaries, scores, strict=True):
        cells = [_cell(row[key], row["intervals"].get(key)) for key in keys]
        rows.append((_label(summary), [Cell(f"{row['count']:,}"), *cells]))
        if difference := row.get("difference"):
            cells = [_cell(difference.get(key), difference["intervals"].get(key), "+.1f") for key in keys]
            rows.append((f"minus {summaries[0]['name']}", [Cell(""), *cells]))
    return Table(title, ["Records", *(HEADINGS[key] for key in keys)], rows)


def build_tables(summaries: Sequence[dict]) -> list[Table]:
    keys = [key for key in HEADINGS if any(summary[key] is not None for summary in summaries)]
    keys.sort(key=lambda key: (key != "accuracy", key not in ANSWER_TYPES))  # what a phone shows without scrolling
    tables = [_score_table("Unfiltered: all records", summaries, summaries, keys)]
    explanation_keys = [key for key in keys if not key.startswith("accuracy")]
    if explanation_keys and "accuracy" in keys:
        title = f"Filtered: records where {summaries[0]['protocol']['filter']}"
        tables.append(_score_table(title, summaries, [summary["filtered"] for summary in summaries], explanation_keys))
    for summary in summaries:
        if reliance := summary.get("reliance"):
            rows = [
                (label, [Cell(f"{row['count']:,}"), _cell(row["drop"], row["interval"])])
                for key, label in HIDDEN_REGIONS.items()
                if (row := reliance.get(key))
            ]
            title = f"Reliance of {summary['name']}: fall in the answer's probability when a region is hidden"
            tables.append(Table(title, ["Records", "Fall (points)"], rows))
    return tables


def build_notes(summaries: Sequence[dict]) -> list[str]:
    """The protocol, then each system's counts, caveats and reasons for missing metrics."""
    protocol, families = summaries[0]["protocol"], {family for summary in summaries for family in summary["counts"]}
    lines = {
        "Accuracy": protocol["accuracy"],
        "Text": "text" in families and protocol["text"],
        "Boxes": "boxes" in families and protocol["boxes"],
        "Phrases": "phrases" in families and protocol["phrases"],
        "TS compares the meaning of rationales, with this encoder": summaries[0]["encoder"],
        "Reference answers": protocol["gold_answers"],
        "Ranges in brackets": protocol["intervals"],
    }
    notes = [f"{topic}: {text}." for topic, text in lines.items() if text] + protocol["notes"]
    for summary in summaries:
        counts = [f"{summary['counts'][key]:,} {noun}" for key, noun in COUNTED.items() if key in summary["counts"]]
        own = [f"Records scored: {', '.join(counts) or 'none'}.", *summary["notes"]]
        if calibration := summary["calibration"]:
            own.append(
                f"Calibration error {calibration['ece']:.3f}: the mean gap between score and accuracy, from 0 to 1."
            )
        by_reason = defaultdict(list)
        for key, reason in summary["unavailable"].items():
            by_reason[reason].append(HEADINGS.get(key, key))
        own += [f"No {', '.join(names)}: {reason}" for reason, names in by_reason.items()]
        notes += [f"{summary['name']}: {note}" if len(summaries) > 1 else note for note in own]
    return notes


def format_text(summaries: Sequence[dict]) -> str:
    """Metrics run down the page, which keeps a table with intervals narrow enough for a terminal."""
    blocks = []
    for table in build_tables(summaries):
        columns = [["", *table.headings], *([name, *map(" ".join, cells)] for name, cells in table.rows)]
        padded = [[text.ljust(max(map(len, column))) for text in column] for column in columns]
        blocks.append("\n".join([table.title, *("   ".join(line).rstrip() for line in zip(*padded, strict=True))]))
    return "\n\n".join([*blocks, "\n".join(build_notes(summaries))])
