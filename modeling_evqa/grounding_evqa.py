"""The grounding head: the decoder's reading of a phrase steers, rescores and refines the detector's boxes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from transformers.image_transforms import center_to_corners_format
from transformers.utils import ModelOutput

from .configuration_evqa import EvqaConfig
from .detectors_evqa import Detections

HEAD_WIDTH = 32
# Small, so that words which training never met keep the meaning that the detector gave them.
QUERY_OFFSET_SCALE = 0.01
GEOMETRY_FEATURES = 14


@dataclass
class GroundingOutput(ModelOutput):
    """
    Args:
        scores: (phrases, candidates), from 0 to 1.
        boxes: (phrases, candidates, 4), normalised (cx, cy, w, h).
        logits: (phrases, candidates): whether a box is on the thing named, before the gate.
        gate_logits: (phrases,): whether the phrase deserves a box.
    """

    scores: Any = None
    boxes: Any = None
    logits: Any = None
    gate_logits: Any = None


class ZeroLinear(nn.Linear):
    """Starts at zero, which makes the untrained head the identity."""


class GroundingHead(nn.Module):
    def __init__(self, config: EvqaConfig, query_width: int, region_width: int) -> None:
        super().__init__()
        width = config.grounding_width
        self.candidates = config.grounding_candidates
        self.gate_floor = config.gate_floor
        self.phrase = nn.Sequential(nn.Dropout(0.0), nn.Linear(config.text_config.hidden_size, width), nn.GELU())
        self.region = nn.Sequential(nn.Dropout(0.0), nn.Linear(region_width, width))
        self.geometry = nn.Sequential(nn.Linear(GEOMETRY_FEATURES, width), nn.GELU(), nn.Linear(width, width))
        self.phrase_dropout = nn.Dropout1d(0.0)  # whole phrases: the head must manage on words that it does not know
        self.geometry_norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, width // HEAD_WIDTH, 2 * width, 0.0, batch_first=True, norm_first=True)
            for _ in range(config.grounding_layers)
        )
        self.norm = nn.LayerNorm(width)
        self.query_offset = ZeroLinear(width, query_width)
        self.gate = ZeroLinear(width, 1)
        self.rescore = ZeroLinear(width, 1)
        self.refine = ZeroLinear(width, 4)

    def forward(
        self, states: torch.Tensor, plurals: torch.Tensor, detect: Callable[[torch.Tensor], Detections]
    ) -> GroundingOutput:
        """`states` is (phrases, hidden); `detect` runs the detector with the given query offsets."""
        dtype = self.gate.weight.dtype
        phrases = self.phrase(_standardise(states.to(dtype)))
        gate_logits = self.gate(phrases)[:, 0]
        phrases = self.phrase_dropout(phrases)
        found = detect(QUERY_OFFSET_SCALE * self.query_offset(phrases))

        logits, best = found.logits.to(dtype).topk(min(self.candidates, found.logits.shape[1]))  # (phrases, candidates)
        boxes = found.boxes[found.groups[:, None], best].to(dtype)
        regions = _standardise(found.regions[found.groups[:, None], best].to(dtype))
        geometry = self.geometry_norm(self.geometry(_geometry(logits, boxes, plurals)))
        tokens = self.region(regions) + geometry + phrases[:, None]
        for layer in self.layers:  # a phrase's candidates compete: which is the one, and which repeat it
            tokens = layer(tokens)
        tokens = self.norm(tokens)

        logits = (logits + self.rescore(tokens)[..., 0]).float()
        shift, growth = (0.1 * self.refine(tokens).float()).chunk(2, dim=-1)
        centres, sides = boxes.float().chunk(2, dim=-1)
        boxes = torch.cat([centres + shift * sides, sides * growth.clamp(-3, 3).exp()], dim=-1)
        gate = self.gate_floor + (1 - self.gate_floor) * (2 * gate_logits.float().sigmoid()).clamp(max=1)
        return GroundingOutput(logits.sigmoid() * gate[:, None], boxes, logits, gate_logits.float())


def _standardise(features: torch.Tensor) -> torch.Tensor:
    return nn.functional.layer_norm(features, features.shape[-1:])


def _geometry(logits: torch.Tensor, boxes: torch.Tensor, plurals: torch.Tensor) -> torch.Tensor:
    """(phrases, candidates, GEOMETRY_FEATURES): what holds for any kind of object. Candidates come best first."""
    corners = center_to_corners_format(boxes)
    near = torch.maximum(corners[:, :, None, :2], corners[:, None, :, :2])
    far = torch.minimum(corners[:, :, None, 2:], corners[:, None, :, 2:])
    shared = (far - near).clamp(min=0).prod(-1)  # (phrases, candidates, candidates)
    areas = boxes[..., 2:].prod(-1).clamp(min=1e-5)
    ious = shared / (areas[:, :, None] + areas[:, None] - shared)
    shares = logits.softmax(-1)
    features = [
        logits.clamp(min=-12) / 2 + 2,
        (logits - logits[:, :1]).clamp(min=-8) / 2,
        shares * 2,
        areas.sqrt() * 2,
        (areas / areas[:, :1]).log() / 2,
        ious.tril(-1).amax(-1) * 2,  # repeats a better candidate
        (shared / areas[:, :, None]).tril(-1).amax(-1),  # lies inside one
        (shared / areas[:, None]).tril(-1).amax(-1),  # holds one
        (ious * shares[:, None]).sum(-1) * 2,  # how far the others agree
        plurals[:, None].expand_as(logits) * 2 - 1,
    ]
    return torch.cat([torch.stack([feature.to(boxes.dtype) for feature in features], dim=-1), corners * 2 - 1], dim=-1)
