"""Phrase grounding as Flickr30k Entities scores it: is a phrase's best box on the thing that it names?"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from processing.boxes import iou
from processing.limits_evqa import find_words
from processing.records import Evidence, Record

from .bootstrap import RESAMPLES, Statistic, percentile_interval, resample

MIN_IOU = 0.5

Boxes = Sequence[Evidence] | Sequence[Mapping[str, Any]]
Span = tuple[int, int]


def reference_sentence(record: Record) -> str:
    """The text to ground: the first rationale, and after it any boxed phrase that it does not name."""
    sentence = record.rationales[0] if record.rationales else ""
    for item in record.evidence or []:
        if item.get("phrase") and _span(item, sentence) is None:
            sentence = f"{sentence}, {item['phrase']}" if sentence else item["phrase"]
    return sentence


def _span(item: Mapping[str, Any], sentence: str) -> Span | None:
    """Where the item's phrase stands: its own span, or else the phrase's first occurrence as whole words."""
    if item.get("span"):
        return item["span"][0], item["span"][1]
    return find_words(item["phrase"], sentence) if item.get("phrase") else None


def _counts(record: Record, predicted: Boxes) -> tuple[int, int, int]:
    """The record's boxed phrases, those of them that were given a box, and those whose best box is right."""
    sentence = reference_sentence(record)
    phrases: dict[Span, list[list[float]]] = {}
    for item in record.evidence or []:
        if span := _span(item, sentence):
            phrases.setdefault(span, []).append(item["box"])
    ranked = sorted(predicted, key=lambda item: -(item.get("score") or 0))
    proposals = [(span, item["box"]) for item in ranked if (span := _span(item, sentence))]
    proposed = hits = 0
    for (start, end), boxes in phrases.items():
        best = next((box for span, box in proposals if span[0] < end and start < span[1]), None)
        if best is not None:
            proposed += 1
            hits += any(iou(best, box) >= MIN_IOU for box in boxes)
    return len(phrases), proposed, hits


def phrase_statistics(
    records: Sequence[Record], evidence: Iterable[Boxes], best: Iterable[Boxes] | None = None
) -> dict[str, Statistic]:
    """The figures of `phrase_grounding`, as functions of a resample."""

    def counts_of(results: Iterable[Boxes]) -> np.ndarray:
        return np.array([_counts(*pair) for pair in zip(records, results, strict=True)], dtype=float).reshape(-1, 3).T

    def share(part: np.ndarray, whole: np.ndarray) -> Statistic:
        return lambda draws: 100 * float(draws @ part) / total if (total := float(draws @ whole)) else np.nan

    phrases, proposed, hits = counts_of(evidence)
    best_hits = hits if best is None else counts_of(best)[2]
    return {
        "recall_at_1": share(best_hits, phrases),
        "phrase_recall": share(hits, phrases),
        "phrase_precision": share(hits, proposed),
    }


def phrase_grounding(
    records: Sequence[Record],
    evidence: Iterable[Boxes],
    best: Iterable[Boxes] | None = None,
    resamples: int = RESAMPLES,
) -> dict[str, Any]:
    """Score boxes found for each record's `reference_sentence`, paired by position.

    A reference phrase is hit if, of the evidence whose span overlaps it, the best-scoring box has an IoU of 0.5 or more
    with any of its boxes. Phrases that the reference does not box are not scored.

    Args:
        evidence: The boxes that a user would get, at the system's own threshold.
        best: The boxes at a threshold of 0. Without them `recall_at_1` equals `phrase_recall`.

    Returns:
        From 0 to 100, or None where undefined: `recall_at_1` (hits of `best`, over all phrases), `phrase_recall` (hits
        of `evidence`, over all phrases) and `phrase_precision` (the same, over the phrases that got a box). Also their
        95% `intervals`, and the number of `phrases`.
    """
    statistics = phrase_statistics(records, evidence, best)
    values = {key: statistic(np.ones(len(records))) for key, statistic in statistics.items()}
    samples = resample(list(statistics.values()), len(records), resamples if records else 0)
    return {
        **{key: None if np.isnan(value) else value for key, value in values.items()},
        "intervals": dict(zip(statistics, map(percentile_interval, samples), strict=True)),
        "phrases": sum(_counts(record, [])[0] for record in records),
    }
