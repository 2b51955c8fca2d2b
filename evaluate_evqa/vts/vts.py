"""vtS as a module of the `evaluate` library: `evaluate.load(evaluate_evqa.VTS)`."""

import json
from typing import Any

import datasets
import evaluate

from evaluate_evqa.similarity import DEFAULT_ENCODER
from evaluate_evqa.vts_score import compute_vts, scored_fields

INPUTS = """
Args:
    predictions: results, each a dict with `rationale` and `evidence`.
    references: records in the same order, each with `rationale` or `rationales`, and `evidence`.
    encoder: the sentence-transformers model behind TS.
Returns:
    `vts`, `ts`, `ap` and `ap_50_95` from 0 to 100, `encoder`, `ts_count` and `ap_count`.
"""


class Vts(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        # `evaluate` stores its inputs under one fixed schema, and results and records have optional keys: hence JSON.
        return evaluate.MetricInfo(
            description="vtS: the harmonic mean of a rationale's text similarity and its boxes' average precision.",
            citation="Li, Vosselman and Yang (2025). Multimodal Rationales for Explainable Visual Question Answering.",
            inputs_description=INPUTS,
            features=datasets.Features(predictions=datasets.Value("string"), references=datasets.Value("string")),
        )

    def add_batch(self, *, predictions: Any = (), references: Any = (), **kwargs: Any) -> None:
        """Add results and their records."""
        results, targets = ([json.dumps(row) for row in rows] for rows in scored_fields(predictions, references))
        super().add_batch(predictions=results, references=targets, **kwargs)

    def add(self, *, prediction: Any = None, reference: Any = None, **kwargs: Any) -> None:
        """Add one result and its record."""
        self.add_batch(predictions=[prediction], references=[reference], **kwargs)

    def _compute(self, predictions: list[str], references: list[str], encoder: Any = DEFAULT_ENCODER) -> dict:
        return compute_vts(map(json.loads, predictions), map(json.loads, references), encoder)
