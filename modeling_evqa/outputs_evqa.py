"""What `EvqaModel.forward` and `EvqaModel.generate` return."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from transformers.utils import ModelOutput

from .generation_evqa import Beam

__all__ = ["EvqaGeneration", "EvqaOutput"]


@dataclass
class EvqaOutput(ModelOutput):
    """
    Args:
        loss: L_ans + L_tr + L_vr + λ·L_ta, where the batch has targets.
        logits: With `labels`, (batch, tokens, vocabulary), each for the token after it, or None without
            `output_logits`. Without `labels`, (batch, vocabulary), for the next token.
        loss_dict: The terms `ans`, `tr`, `vr` and `ta`: each a mean over the records that have its target, or 0.
        loss_counts: How many records that is, for each term.
        answer_logits: (batch, labels), from the classifier head.
        box_scores: (phrases, candidates).
        pred_boxes: (phrases, candidates, 4), normalised (cx, cy, w, h).
    """

    loss: torch.Tensor | None = None
    logits: torch.Tensor | None = None
    loss_dict: dict[str, torch.Tensor] | None = None
    loss_counts: dict[str, int] | None = None
    answer_logits: torch.Tensor | None = None
    box_scores: torch.Tensor | None = None
    pred_boxes: torch.Tensor | None = None


@dataclass
class EvqaGeneration:
    """Lists with one entry a row.

    Args:
        answer_ids: Token ids, or the classifier's one label id.
        scores: The answer's confidence: calibrated if the config is; among several candidates, its share.
        probabilities: The answer's raw probability.
        choices: The index of the chosen candidate, or None.
        candidate_log_probs: Of each of the row's candidates.
        rationales: Every finished beam, best first; none with `explain=False`.
    """

    answer_ids: list[list[int]]
    scores: list[float]
    probabilities: list[float]
    choices: list[int | None]
    candidate_log_probs: list[list[float]]
    rationales: list[list[Beam]]

    @property
    def rationale_ids(self) -> list[list[int]]:
        """Each row's best."""
        return [beams[0].ids if beams else [] for beams in self.rationales]

    def replace_rows(self, rows: Sequence[int], others: "EvqaGeneration") -> None:
        """`others` has an entry for each of `rows`."""
        for name, values in vars(self).items():
            for row, value in zip(rows, getattr(others, name), strict=True):
                values[row] = value
