"""What `EvqaModel.forward` and `EvqaModel.generate` return."""

from dataclasses import dataclass
from typing import Any

from transformers.utils import ModelOutput

__all__ = ["EvqaGeneration", "EvqaOutput"]


@dataclass
class EvqaOutput(ModelOutput):
    """
    Args:
        loss: L_ans + L_tr + L_vr + λ·L_ta, where the batch has targets.
        logits: (labelled tokens, vocabulary) with targets; otherwise (batch, vocabulary), for the next token.
        loss_dict: The terms `ans`, `tr`, `vr` and `ta`: each a mean over the records that have its target, or 0.
        loss_counts: How many records that is, for each term.
        answer_logits: (batch, labels), from the classifier head.
        box_scores: (phrases, candidates).
        pred_boxes: (phrases, candidates, 4), normalised (cx, cy, w, h).
    """

    loss: Any = None
    logits: Any = None
    loss_dict: Any = None
    loss_counts: Any = None
    answer_logits: Any = None
    box_scores: Any = None
    pred_boxes: Any = None


@dataclass
class EvqaGeneration(ModelOutput):
    """Lists with one entry a row.

    Args:
        answer_ids: Token ids, or the classifier's one label id.
        rationale_ids: Token ids.
        scores: The answer's confidence: calibrated if the config is; among several candidates, its share.
        probabilities: The answer's raw probability.
        choices: The index of the chosen candidate, or None.
    """

    answer_ids: Any = None
    rationale_ids: Any = None
    scores: Any = None
    probabilities: Any = None
    choices: Any = None
