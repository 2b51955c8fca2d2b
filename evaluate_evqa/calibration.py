"""Whether a result's `score` can be read as its expected accuracy. Every figure here runs from 0 to 1."""

from collections.abc import Sequence

import numpy as np

BINS = 10
COVERAGE_STEPS = 20


def calibration_summary(scores: Sequence[float], accuracies: Sequence[float]) -> dict:
    """The expected calibration error over ten bins of equal width, those bins, and accuracy against coverage."""
    score, accuracy = np.array(scores, dtype=float), np.array(accuracies, dtype=float)
    if not len(score) or len(score) != len(accuracy) or not ((score >= 0) & (score <= 1)).all():
        raise ValueError("calibration needs one score from 0 to 1 for each accuracy")
    bin_of = np.minimum((score * BINS).astype(int), BINS - 1)
    bins = [
        {"score": float(score[inside].mean()), "accuracy": float(accuracy[inside].mean()), "count": int(inside.sum())}
        for inside in (bin_of == index for index in np.unique(bin_of))
    ]
    # Thresholds rather than ranks, so that answers with equal scores are kept or dropped together.
    thresholds = np.unique(np.quantile(score, np.arange(COVERAGE_STEPS) / COVERAGE_STEPS, method="higher"))[::-1]
    coverage = [
        {"threshold": float(threshold), "coverage": float(kept.mean()), "accuracy": float(accuracy[kept].mean())}
        for threshold in thresholds
        for kept in [score >= threshold]
    ]
    error = sum(row["count"] * abs(row["score"] - row["accuracy"]) for row in bins) / len(score)
    return {"ece": error, "count": len(score), "bins": bins, "coverage": coverage}
