"""Platt scaling of the answer's probability, so that `score` estimates accuracy."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from evaluate_evqa import answer_accuracy
from modeling_evqa import EvqaModel

from .collation import Collator
from .data import Example, chunks

MIN_RECORDS = 100


def fit_logistic(features: np.ndarray, accuracies: Sequence[float] | np.ndarray) -> list[float]:
    """A slope for each column of `features`, and the intercept. Accuracies are from 0 to 1, since VQA's are soft."""
    # Platt's prior of one right and one wrong answer keeps the fit finite when all are right.
    right = (np.asarray(accuracies) * len(features) + 1) / (len(features) + 2)
    fitted = LogisticRegression(C=10).fit(
        np.concatenate([features, features]), np.repeat([1, 0], len(features)), np.concatenate([right, 1 - right])
    )
    return [round(float(value), 4) for value in [*fitted.coef_[0], *fitted.intercept_]]


def fit_calibration(probabilities: Sequence[float], accuracies: Sequence[float]) -> list[float]:
    """Slope and intercept on the log-odds."""
    return fit_logistic(logit(np.clip(probabilities, 1e-6, 1 - 1e-6))[:, None], accuracies)


def calibrate(model: EvqaModel, collate: Collator, examples: Sequence[Example], batch_size: int) -> list[float] | None:
    """None where there are too few answered validation records."""
    examples = [e for e in examples if e.record.image and answer_accuracy(e.record, "") is not None]
    if len(examples) < MIN_RECORDS:
        return None
    probabilities: list[float] = []
    accuracies: list[float] = []
    for batch in chunks(examples, batch_size):
        generated = model.eval().generate(**collate(batch, targets=False), explain=False)
        probabilities += generated.probabilities
        for example, ids in zip(batch, generated.answer_ids, strict=True):
            accuracies.append(answer_accuracy(example.record, collate.processor.decode_answer(ids)) or 0.0)
    return fit_calibration(probabilities, accuracies)
