"""Reliance over a data set: how far answers' probabilities fall when boxes are hidden."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from processing.records import Record

from .bootstrap import bootstrap_interval


def reliance_table(pipe: Any, records: Sequence[Record], results: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The mean fall, in points, for the predicted boxes, for as large ones placed at random, and for the reference's.

    Only records with predicted boxes count, so that the rows describe the same questions.
    """
    from modeling_evqa.reliance_evqa import control_boxes

    drops: dict[str, list[float]] = {"ours": [], "random": [], "reference": []}
    boxed = [(record, result) for record, result in zip(records, results, strict=True) if result.get("evidence")]
    for record, result in tqdm(boxed, desc="Verifying", unit="record", mininterval=1):
        photo = pipe.processor.load_photo(record.image)
        ours = [item["box"] for item in result["evidence"]]
        regions = {"ours": ours, "random": control_boxes(ours, photo.size, tries=1)}
        if record.evidence:
            regions["reference"] = [item["box"] for item in record.evidence]
        found = pipe.probability_drops(photo, record.question, result["answer"], list(regions.values()))
        for name, drop in zip(regions, found, strict=True):
            drops[name].append(100 * drop)
    return {
        name: {"drop": float(np.mean(values)), "interval": bootstrap_interval(values), "count": len(values)}
        for name, values in drops.items()
        if values
    }
