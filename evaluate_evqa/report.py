"""One self-contained HTML page: the tables, calibration plots, and a gallery of predictions beside references."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from processing.marks_evqa import phrase_colours
from processing.records import Record

from .answers import answer_accuracy, rightly_answered
from .box_precision import BoxMatches
from .pages import thumbnails, write_page
from .predictions import System
from .tables import build_notes, build_tables

GALLERY_SIZE = 200
# The gallery's filters, by the field of a panel that each looks at.
FAULTS = {
    "wrong_answer": "Wrong answers",
    "box_mistakes": "False or missed boxes",
    "unsupported": "Unsupported phrases",
}


def _panels(records: Sequence[Record], system: System, summary: dict) -> list[dict]:
    """The system's result for each record, and what is wrong with it."""
    multiple_choice, filter_rule = summary["protocol"]["multiple_choice"], summary["protocol"]["filter_rule"]
    results = [system.results[record.id] for record in records]
    evidence = [result.get("evidence", []) for result in results]
    mistakes = [0] * len(records)
    if summary["ap"] is not None:
        mistakes = BoxMatches(evidence, [record.evidence for record in records]).mistakes().astype(int).tolist()
    panels = []
    for record, result, boxes, box_mistakes in zip(records, results, evidence, mistakes, strict=True):
        answer = result.get("answer", "")
        accuracy = None if summary["accuracy"] is None else answer_accuracy(record, answer, multiple_choice)
        is_wrong = accuracy is not None and not rightly_answered(record, answer, filter_rule, multiple_choice)
        panels.append(
            {
                "name": system.name,
                "answer": answer,
                "accuracy": accuracy,
                "score": result.get("score"),
                "rationales": [result.get("rationale", "")],
                "evidence": boxes,
                "wrong_answer": is_wrong,
                "box_mistakes": box_mistakes,
                "unsupported": result.get("unsupported", []),
            }
        )
    return panels


def _card(record: Record, panels: Sequence[dict], multiple_choice: bool) -> dict:
    votes = [f"{answer} ×{times}" if times > 1 else answer for answer, times in Counter(record.answers).most_common()]
    reference = {
        "name": "Reference",
        "answer": record.correct_choice if multiple_choice else ", ".join(votes or record.answer_scores or ()),
        "rationales": record.rationales,
        "evidence": record.evidence or [],
        "absent": record.absent,
    }
    return {
        "record": record,
        "panels": [*panels, reference],
        "colours": phrase_colours(item for panel in [*panels, reference] for item in panel["evidence"]),
        "faults": [fault for fault in FAULTS if any(panel[fault] for panel in panels)],
    }


def write_report(
    path: str | Path,
    records: Sequence[Record],
    systems: Sequence[System],
    summaries: Sequence[dict],
    title: str = "Evaluation",
    gallery_size: int = GALLERY_SIZE,
) -> None:
    """`summaries` is `score_systems`' result. Counts are of all records; the gallery is `gallery_size` of them."""
    scored = [record for record in records if all(record.id in system.results for system in systems)]
    panels = [_panels(scored, system, summary) for system, summary in zip(systems, summaries, strict=True)]
    multiple_choice = summaries[0]["protocol"]["multiple_choice"]
    cards = [_card(record, own, multiple_choice) for record, *own in zip(scored, *panels, strict=True)]
    size = min(gallery_size, len(cards))
    shown = [cards[index * len(cards) // size] for index in range(size)]
    totals = Counter(fault for card in cards for fault in card["faults"])
    totals_shown = Counter(fault for card in shown for fault in card["faults"])
    write_page(
        Path(path),
        "report.html.jinja",
        title=title,
        headlines=[
            (summary, sum(panel["wrong_answer"] for panel in own))
            for summary, own in zip(summaries, panels, strict=True)
            if summary["accuracy"] is not None
        ],
        tables=build_tables(summaries),
        notes=build_notes(summaries),
        calibrated=[summary for summary in summaries if summary["calibration"]],
        filters=[
            {"name": fault, "label": label, "total": totals[fault], "shown": totals_shown[fault]}
            for fault, label in FAULTS.items()
            if totals[fault]
        ],
        cards=shown,
        photos=thumbnails(card["record"].image for card in shown),
        total=len(cards),
        system_count=len(systems),
    )
