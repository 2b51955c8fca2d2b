"""One self-contained HTML page: the tables, calibration plots, and a gallery of predictions beside references."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jinja2

from processing.marks_evqa import phrase_colours
from processing.records import Record

from .answers import answer_accuracy, rightly_answered
from .box_precision import BoxMatches
from .predictions import System
from .tables import build_notes, build_tables

GALLERY_SIZE = 200
THUMBNAIL_PIXELS = 400


def _thumbnail(source: str | None) -> dict:
    """The photo as a data URL, with the size that boxes refer to; or why it cannot be shown."""
    from processing.images_evqa import load_image

    if source is None:
        return {"problem": "Photo not found: pass --images"}
    try:
        image = load_image(source)
    except (OSError, ValueError):  # the scores do not depend on it, and its message would put a local path in the page
        return {"problem": "The photo cannot be read"}
    width, height = image.size
    image.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=75, comment=b"")
    url = "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
    return {"url": url, "width": width, "height": height}


def _card(record: Record, systems: Sequence[System], protocol: dict) -> dict:
    multiple_choice = protocol["multiple_choice"]
    votes = [f"{answer} ×{times}" if times > 1 else answer for answer, times in Counter(record.answers).most_common()]
    reference = record.correct_choice if multiple_choice else ", ".join(votes or record.answer_scores or ())
    panels: list[dict] = []
    for system in systems:
        result = system.results[record.id]
        answer, evidence = result.get("answer", ""), result.get("evidence", [])
        accuracy = answer_accuracy(record, answer, multiple_choice) if "answer" in result else None
        right = rightly_answered(record, answer, protocol["filter_rule"], multiple_choice)
        boxes_scored = "evidence" in result and record.evidence is not None
        panels.append(
            {
                "name": system.name,
                "answer": answer,
                "accuracy": accuracy,
                "score": result.get("score"),
                "wrong_answer": accuracy is not None and not right,
                "box_mistakes": int(BoxMatches([evidence], [record.evidence]).mistakes()[0]) if boxes_scored else 0,
                "rationales": [result.get("rationale", "")],
                "evidence": evidence,
            }
        )
    panels.append(
        {"name": "Reference", "answer": reference, "rationales": record.rationales, "evidence": record.evidence or []}
    )
    return {
        "record": record,
        "panels": panels,
        "colours": phrase_colours(item for panel in panels for item in panel["evidence"]),
        "wrong_answer": any(panel.get("wrong_answer") for panel in panels),
        "wrong_boxes": any(panel.get("box_mistakes") for panel in panels),
    }


def write_report(
    path: str | Path,
    records: Sequence[Record],
    systems: Sequence[System],
    summaries: Sequence[dict],
    title: str = "Evaluation",
    gallery_size: int = GALLERY_SIZE,
) -> None:
    """`summaries` is `score_systems`' result. The gallery is `gallery_size` evenly spaced records of those scored."""
    scored = [record for record in records if all(record.id in system.results for system in systems)]
    size = min(gallery_size, len(scored))
    shown = [scored[index * len(scored) // size] for index in range(size)]
    sources = dict.fromkeys(record.image for record in shown)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.get_template("report.html.jinja").render(
        title=title,
        tables=build_tables(summaries),
        notes=build_notes(summaries),
        calibrated=[summary for summary in summaries if summary["calibration"]],
        cards=[_card(record, systems, summaries[0]["protocol"]) for record in shown],
        photos={source: {"id": f"photo{index}", **_thumbnail(source)} for index, source in enumerate(sources)},
        total=len(scored),
    )
    Path(path).write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
