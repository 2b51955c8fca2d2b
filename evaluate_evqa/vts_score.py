"""vtS: the harmonic mean of text similarity (TS) and box precision (AP)."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

import numpy as np

from processing.boxes import is_inverted
from processing.records import Record

from .bootstrap import Statistic, mean_of
from .box_precision import BoxMatches
from .predictions import checked_evidence, checked_result
from .similarity import DEFAULT_ENCODER, TextEncoder


def vts_of(ts: Statistic, ap: Statistic) -> Statistic:
    def vts(draws: np.ndarray) -> float:
        text, boxes = ts(draws), ap(draws)
        return 2 * text * boxes / (text + boxes) if text + boxes else 0.0

    return vts


def scored_fields(
    predictions: Iterable[Mapping], references: Iterable[Mapping | Record]
) -> tuple[list[dict], list[dict]]:
    """Check results and records, paired by position, and keep what vtS reads of each."""
    predictions, references = list(predictions), list(references)
    if len(predictions) != len(references):
        raise ValueError(f"there are {len(predictions):,} predictions for {len(references):,} references")
    results, targets = [], []
    for index, (prediction, reference) in enumerate(zip(predictions, references, strict=True)):
        record = asdict(reference) if isinstance(reference, Record) else reference
        if not isinstance(prediction, Mapping) or not isinstance(record, Mapping):
            raise ValueError(f"pair {index}: a prediction and a reference are dicts with a rationale and evidence")
        ids = [str(row["id"]) for row in (prediction, record) if row.get("id") is not None]
        if len(set(ids)) > 1:
            raise ValueError(f"prediction {index} has id {ids[0]!r} but its reference has {ids[1]!r}; order them alike")
        results.append(checked_result(prediction, f"prediction {index}"))
        if "rationale" not in results[-1]:
            raise ValueError(f"prediction {index} has no rationale")
        texts = record.get("rationales") or record.get("rationale") or []
        texts = [texts] if isinstance(texts, str) else texts
        if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
            raise ValueError(f"reference {index}: rationales must be strings, not {texts!r:.60}")
        evidence = record.get("evidence")
        boxes = None if evidence is None else checked_evidence(evidence, f"reference {index}")
        targets.append({"rationales": list(texts), "evidence": boxes})
    for side, rows in (("prediction", results), ("reference", targets)):
        for index, row in enumerate(rows):
            for item in row.get("evidence") or []:
                if is_inverted(item["box"]):
                    raise ValueError(f"{side} {index}: box {item['box']} ends before it starts; write [x0, y0, x1, y1]")
    return results, targets


def compute_vts(
    predictions: Iterable[Mapping], references: Iterable[Mapping | Record], encoder: str | TextEncoder = DEFAULT_ENCODER
) -> dict:
    """`vts`, `ts`, `ap` and `ap_50_95` from 0 to 100 (None where undefined), the encoder's name, and record counts."""
    results, targets = scored_fields(predictions, references)
    if not results:
        raise ValueError("there are no predictions to score")
    for side, rows in (("the predictions", results), ("the references", targets)):
        boxes_given = [item["box"] for row in rows for item in row.get("evidence") or []]
        if boxes_given and max(map(max, boxes_given)) <= 1:
            raise ValueError(f"{side} have boxes from 0 to 1; give them as [x0, y0, x1, y1] in pixels")
    encoder = encoder if isinstance(encoder, TextEncoder) else TextEncoder(encoder)
    similarities = encoder.similarities([row["rationale"] for row in results], [row["rationales"] for row in targets])
    boxes = BoxMatches([row.get("evidence", []) for row in results], [row["evidence"] for row in targets])
    ts = mean_of(similarities, 100)
    statistics = {"vts": vts_of(ts, boxes.ap), "ts": ts, "ap": boxes.ap, "ap_50_95": boxes.ap_50_95}
    values = {key: statistic(np.ones(len(results))) for key, statistic in statistics.items()}
    return {
        **{key: None if np.isnan(value) else float(value) for key, value in values.items()},
        "encoder": encoder.name,
        "ts_count": sum(bool(row["rationales"]) for row in targets),
        "ap_count": sum(row["evidence"] is not None for row in targets),
    }
