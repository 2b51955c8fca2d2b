"""The poster's losses. Each gives one value for every record that has its target, for the model to average."""

import torch
from torch import nn
from transformers.image_transforms import center_to_corners_format
from transformers.loss.loss_deformable_detr import DeformableDetrHungarianMatcher
from transformers.loss.loss_for_object_detection import box_iou, generalized_box_iou

from .configuration_evqa import EvqaConfig
from .grounding_evqa import GroundingOutput

CLASS_COST, L1_WEIGHT, GIOU_WEIGHT = 2.0, 5.0, 2.0  # Deformable DETR's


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


def box_loss(
    grounding: GroundingOutput, target_boxes: torch.Tensor, target_counts: torch.Tensor, rows: torch.Tensor
) -> torch.Tensor:
    """L_vr: for each record, the mean over its phrases of a gate term and a set loss.

    A matched candidate's score is trained towards its IoU, so that tight boxes rank first. A phrase without
    boxes trains only the gate, since data sets leave real things unboxed; but where a whole record has no box,
    its candidates are all wrong.
    """
    logits, boxes = grounding.logits, grounding.boxes
    targets = target_boxes.float().split(target_counts.tolist())
    quality = torch.zeros_like(logits)
    regression = [logits.new_zeros(()) for _ in targets]
    matcher = DeformableDetrHungarianMatcher(CLASS_COST, L1_WEIGHT, GIOU_WEIGHT)
    for phrase in target_counts.nonzero()[:, 0].tolist():
        [(chosen, matched)] = matcher(
            {"logits": logits[None, phrase, :, None], "pred_boxes": boxes[None, phrase]},
            [{"boxes": targets[phrase], "class_labels": rows.new_zeros(len(targets[phrase]))}],
        )
        predicted, wanted = boxes[phrase, chosen], targets[phrase][matched]
        corners = center_to_corners_format(predicted), center_to_corners_format(wanted)
        quality[phrase, chosen] = box_iou(*corners)[0].diagonal().detach()
        giou = generalized_box_iou(*corners).diagonal()
        regression[phrase] = L1_WEIGHT * (predicted - wanted).abs().sum() + GIOU_WEIGHT * (1 - giou).sum()

    is_boxed = target_counts > 0
    is_judged = is_boxed | ~torch.isin(rows, rows[is_boxed])
    classification = nn.functional.binary_cross_entropy_with_logits(logits, quality, reduction="none").sum(-1)
    gate = nn.functional.binary_cross_entropy_with_logits(grounding.gate_logits, is_boxed.float(), reduction="none")
    return mean_by_row(gate + (classification * is_judged + torch.stack(regression)) / target_counts.clamp(min=1), rows)


class AlignmentHead(nn.Module):
    """L_ta = 1 - cos(f'_llm, f'_cross).

    Two learned projections could both settle on one constant vector. So f_cross's is a fixed orthogonal map, and
    no gradient goes through it: the rationale's features move towards a target that still varies with the input.
    """

    cross_projection: torch.Tensor

    def __init__(self, config: EvqaConfig, cross_width: int) -> None:
        super().__init__()
        self.text_projection = nn.Linear(config.text_config.hidden_size, config.alignment_width, bias=False)
        self.register_buffer("cross_projection", torch.empty(cross_width, config.alignment_width))

    def forward(self, text: torch.Tensor, cross: torch.Tensor) -> torch.Tensor:
        dtype = self.text_projection.weight.dtype
        target = cross.detach().to(dtype) @ self.cross_projection.to(dtype)
        return 1 - nn.functional.cosine_similarity(self.text_projection(text.to(dtype)).float(), target.float())
