"""The poster's text losses. Each gives a value for every record that has its target; the grounder has L_vr."""

import torch
from torch import nn

from .configuration_evqa import EvqaConfig

LOSS_TERMS = ("ans", "tr", "vr", "ta")


def mean_by_row(values: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """The mean of the values of each row that has any."""
    _, places, counts = rows.unique(return_inverse=True, return_counts=True)
    return values.new_zeros(len(counts)).index_add(0, places, values) / counts


def token_loss(logits: torch.Tensor, labels: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """L_tr and the generative L_ans, from the labelled positions' `logits` (tokens, vocabulary)."""
    return mean_by_row(nn.functional.cross_entropy(logits.float(), labels, reduction="none"), rows)


def soft_answer_loss(logits: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    """The classifier's L_ans: binary cross-entropy against soft VQA scores, summed over the labels."""
    return nn.functional.binary_cross_entropy_with_logits(logits.float(), scores.float(), reduction="none").sum(-1)


class AlignmentHead(nn.Module):
    """L_ta = 1 - cos(f'_llm, f'_cross).

    Two learned projections could both settle on one constant vector. So f_cross's is a fixed orthogonal map, and
    no gradient goes through it: the rationale's features move towards a target that still varies with the input.
    """

    cross_projection: torch.Tensor

    def __init__(self, config: EvqaConfig, cross_width: int) -> None:
        super().__init__()
        self.text_projection = nn.Linear(config.get_text_config().hidden_size, config.alignment_width, bias=False)
        self.register_buffer("cross_projection", torch.empty(cross_width, config.alignment_width))

    def forward(self, text: torch.Tensor, cross: torch.Tensor) -> torch.Tensor:
        dtype = self.text_projection.weight.dtype
        target = cross.detach().to(dtype) @ self.cross_projection.to(dtype)
        return 1 - nn.functional.cosine_similarity(self.text_projection(text.to(dtype)).float(), target.float())
