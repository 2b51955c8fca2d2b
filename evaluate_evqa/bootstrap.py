"""Bootstrap intervals over records.

A resample is an array that says how many times each record was drawn, and a statistic is a function of that array.
So a corpus metric does its slow work once, and statistics that see the same resamples are paired.
"""

from collections.abc import Callable, Sequence

import numpy as np

Statistic = Callable[[np.ndarray], float]  # NaN where it is undefined
RESAMPLES = 1000


def mean_of(values: Sequence[float | None] | np.ndarray, scale: float = 1.0) -> Statistic:
    """The mean of one value a record, leaving out records whose value is None or NaN."""
    numbers = np.array(values, dtype=float) * scale
    known, filled = (~np.isnan(numbers)).astype(float), np.nan_to_num(numbers)
    return lambda draws: float(draws @ filled / total) if (total := draws @ known) else np.nan


def resample(statistics: Sequence[Statistic], size: int, resamples: int = RESAMPLES, seed: int = 0) -> np.ndarray:
    """`(statistics, resamples)`: every statistic on the same resamples of `size` records."""
    generator = np.random.default_rng(seed)
    samples = np.empty((len(statistics), resamples))
    for column in range(resamples):
        draws = np.bincount(generator.integers(size, size=size), minlength=size).astype(float)
        samples[:, column] = [statistic(draws) for statistic in statistics]
    return samples


def percentile_interval(samples: np.ndarray) -> list[float] | None:
    """The middle 95% of the defined samples."""
    defined = samples[~np.isnan(samples)]
    return np.percentile(defined, [2.5, 97.5]).tolist() if len(defined) else None


def bootstrap_interval(
    values: Sequence[float | None] | np.ndarray, resamples: int = RESAMPLES, seed: int = 0
) -> list[float] | None:
    """A 95% interval `[low, high]` for the mean of `values`, or None without any. To pair, pass differences."""
    return percentile_interval(resample([mean_of(values)], len(values), resamples, seed)) if len(values) else None
