"""What can be said of a phrase's candidate boxes whatever kind of thing they hold. Candidates come best first."""

import torch
from transformers.image_transforms import center_to_corners_format

Tensor = torch.Tensor

GEOMETRY_FEATURES = 14
CONTEXT_FEATURES = 19


def areas(boxes: Tensor) -> Tensor:
    return boxes[..., 2:].prod(-1).clamp(min=1e-5)


def overlaps(boxes: Tensor, others: Tensor) -> tuple[Tensor, Tensor]:
    """The shared area and the IoU, each (phrases, boxes, others), of (cx, cy, w, h) boxes."""
    one, other = center_to_corners_format(boxes)[:, :, None], center_to_corners_format(others)[:, None]
    sides = torch.minimum(one[..., 2:], other[..., 2:]) - torch.maximum(one[..., :2], other[..., :2])
    width, height = sides.clamp(min=0).unbind(-1)
    shared = width * height
    return shared, shared / (areas(boxes)[:, :, None] + areas(others)[:, None] - shared)


def geometry_features(logits: Tensor, boxes: Tensor, plurals: Tensor) -> Tensor:
    """(phrases, candidates, GEOMETRY_FEATURES), each scaled to about ±1."""
    shared, ious = overlaps(boxes, boxes)
    sizes, shares = areas(boxes), logits.softmax(-1)
    features = [
        logits.clamp(min=-12) / 2 + 2,
        (logits - logits[:, :1]).clamp(min=-8) / 2,
        shares * 2,
        sizes.sqrt() * 2,
        (sizes / sizes[:, :1]).log() / 2,
        ious.tril(-1).amax(-1) * 2,  # repeats a better candidate
        (shared / sizes[:, :, None]).tril(-1).amax(-1),  # lies inside one
        (shared / sizes[:, None]).tril(-1).amax(-1),  # holds one
        (ious * shares[:, None]).sum(-1) * 2,  # how far the others agree
        plurals[:, None].expand_as(logits) * 2.0 - 1,
    ]
    return torch.cat([torch.stack(features, dim=-1), center_to_corners_format(boxes) * 2 - 1], dim=-1)


def context_features(logits: Tensor, boxes: Tensor, rows: Tensor, rival_logits: Tensor, likeness: Tensor) -> Tensor:
    """(phrases, candidates, CONTEXT_FEATURES): each box beside its like, its sentence's other things, and rival names.

    `rival_logits` is (phrases, candidates, rivals), and `likeness` (phrases, rivals) compares the queries.
    """
    logits = logits.detach()
    features = [
        *_among_its_like(logits, boxes),
        *_beside_neighbour(logits, boxes, rows, step=1),
        *_beside_neighbour(logits, boxes, rows, step=-1),
        *_against_rivals(logits, rival_logits.float(), likeness),
    ]
    return torch.stack(features, dim=-1)


def _among_its_like(logits: Tensor, boxes: Tensor) -> list[Tensor]:
    shares = (logits / 2).softmax(-1)
    offsets = boxes[..., :2] - (boxes[..., :2] * shares[..., None]).sum(1, keepdim=True)
    is_apart = overlaps(boxes, boxes)[1] < 0.4
    strengths = ((logits - logits[:, :1]) / 2).exp()[:, None] * is_apart  # (phrases, candidates, others)
    is_left = boxes[:, None, :, 0] < boxes[:, :, None, 0]
    best_to_left, best_to_right = (strengths * is_left).amax(-1), (strengths * ~is_left).amax(-1)
    return [offsets[..., 0] * 5, offsets[..., 1] * 5, best_to_left * 2 - 1, best_to_right * 2 - 1]


def _beside_neighbour(logits: Tensor, boxes: Tensor, rows: Tensor, step: int) -> list[Tensor]:
    """The man of "a man in a red cap" is the one whose box holds the cap's."""
    places = torch.arange(len(rows), device=rows.device) + step
    neighbours = places.clamp(0, len(rows) - 1)
    has_one = ((places == neighbours) & (rows[neighbours] == rows))[:, None]
    others, shares = boxes[neighbours], logits[neighbours].softmax(-1)[:, None]
    shared, ious = overlaps(boxes, others)
    gaps = boxes[:, :, None, :2] - others[:, None, :, :2]
    pairs = [shared / areas(others)[:, None], shared / areas(boxes)[:, :, None], ious, gaps.norm(dim=-1), gaps[..., 0]]
    return [(pair * shares).sum(-1) * has_one * 2 for pair in pairs]


def _against_rivals(logits: Tensor, rival_logits: Tensor, likeness: Tensor) -> list[Tensor]:
    if not rival_logits.shape[-1]:
        return [torch.zeros_like(logits)] * 5
    strongest = rival_logits.logsumexp(-1)
    likeness = (likeness - likeness.mean(-1, keepdim=True)) / likeness.std(-1, keepdim=True).clamp(min=1e-6)
    shares, kin = rival_logits.softmax(-1), (2 * likeness).softmax(-1)[:, None]
    return [
        strongest.clamp(min=-12) / 2 + 1,
        (logits - strongest).clamp(min=-10) / 2 + 1,
        (logits - rival_logits.mean(-1)) / 3 - 1,
        (shares * likeness[:, None]).sum(-1) / 2,  # whether the names that fit the box are like the phrase
        (logits - (rival_logits * kin).sum(-1)) / 2,  # "red car" against "car"
    ]
