"""L_vr, for each phrase."""

import torch
from torch import nn
from transformers.image_transforms import center_to_corners_format

from .box_features_evqa import overlaps

try:
    from scipy.optimize import linear_sum_assignment
except ImportError:  # an export runs without it; only training needs it
    linear_sum_assignment = None

Tensor = torch.Tensor

CLASS_COST, L1_WEIGHT, GIOU_WEIGHT = 2.0, 5.0, 2.0  # Deformable DETR's
RIGHT_IOU = 0.5


def phrase_losses(
    logits: Tensor, boxes: Tensor, gate_logits: Tensor, target_boxes: Tensor, counts: Tensor, presence: Tensor
) -> Tensor:
    """(phrases,). `counts` divides `target_boxes` (boxes, 4) among them, and `presence` is 1, 0, or -1 for unknown.

    A boxed phrase learns its boxes, an absent one that all its candidates are wrong, and one that is not labelled
    nothing. A matched candidate's score is trained towards its IoU, so that tight boxes rank first.
    """
    targets = nn.utils.rnn.pad_sequence(list(target_boxes.float().split(counts.tolist())), batch_first=True)
    targets = nn.functional.pad(targets, (0, 0, 0, 1))  # (phrases, most boxes + 1, 4): never empty
    with torch.no_grad():
        ious = overlaps(boxes, targets)[1]  # (phrases, candidates, targets)
        costs = _box_costs(boxes[:, :, None], targets[:, None]) - CLASS_COST * logits.sigmoid()[..., None]
    phrases, chosen, matched = _match(costs, counts)

    quality = torch.zeros_like(logits).index_put((phrases, chosen), ious[phrases, chosen, matched])
    scoring = nn.functional.binary_cross_entropy_with_logits(logits, quality, reduction="none").sum(-1)
    scoring = scoring * ((counts > 0) | (presence == 0))
    placing = torch.zeros_like(scoring).index_add(
        0, phrases, _box_costs(boxes[phrases, chosen], targets[phrases, matched])
    )
    is_right = ious.amax(-1) >= RIGHT_IOU
    ranking = (logits.logsumexp(-1) - logits.masked_fill(~is_right, -1e4).logsumexp(-1)) * is_right.any(-1)
    gate = nn.functional.binary_cross_entropy_with_logits(gate_logits, (presence > 0).float(), reduction="none")
    return gate * (presence >= 0) + ranking + (scoring + placing) / counts.clamp(min=1)


def _box_costs(boxes: Tensor, targets: Tensor) -> Tensor:
    """5·L1 + 2·(1 − GIoU), pair by pair."""
    one, other = center_to_corners_format(boxes), center_to_corners_format(targets)
    inner = torch.minimum(one[..., 2:], other[..., 2:]) - torch.maximum(one[..., :2], other[..., :2])
    outer = torch.maximum(one[..., 2:], other[..., 2:]) - torch.minimum(one[..., :2], other[..., :2])
    shared, hull = inner.clamp(min=0).prod(-1), outer.prod(-1).clamp(min=1e-9)
    union = (boxes[..., 2:].prod(-1) + targets[..., 2:].prod(-1) - shared).clamp(min=1e-9)
    giou = shared / union - (hull - union) / hull
    return L1_WEIGHT * (boxes - targets).abs().sum(-1) + GIOU_WEIGHT * (1 - giou)


def _match(costs: Tensor, counts: Tensor) -> tuple[Tensor, ...]:
    """The Hungarian matching: the phrase, candidate and target of each pair."""
    if linear_sum_assignment is None:
        raise ImportError("training on boxes needs scipy")
    pairs: list[tuple[int, ...]] = []
    for phrase, (own, count) in enumerate(zip(costs.nan_to_num().cpu().numpy(), counts.tolist(), strict=True)):
        pairs += [(phrase, *pair) for pair in zip(*linear_sum_assignment(own[:, :count]), strict=True)]
    return torch.tensor(pairs, dtype=torch.long, device=costs.device).reshape(-1, 3).unbind(1)
