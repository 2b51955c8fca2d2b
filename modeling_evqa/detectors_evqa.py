"""Frozen open-vocabulary detectors behind one interface.

`encode` is the part that depends on the photo alone. `forward` scores the regions for each phrase, whose query
it first moves by `offsets` (phrases, query_width).
"""

from typing import Any, NamedTuple

import torch
from torch import nn


class Detections(NamedTuple):
    logits: torch.Tensor  # (phrases, regions)
    boxes: torch.Tensor  # (groups, regions, 4), normalised (cx, cy, w, h)
    regions: torch.Tensor  # (groups, regions, region_width)
    groups: torch.Tensor  # (phrases,): whose boxes and regions each phrase scored


class OwlDetector(nn.Module):
    encodes_photos = True
    build_options: dict[str, str] = {}

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.query_width = model.config.projection_dim
        self.region_width = model.config.vision_config.hidden_size

    def encode(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return self.model.image_embedder(pixel_values, interpolate_pos_encoding=True)[
            0
        ]  # (photos, down, across, width)

    def embed_queries(self, query_ids: torch.Tensor) -> torch.Tensor:
        # The tower is causal and pools at the end token, so padding on the right needs no mask.
        ids, places = query_ids.unique(dim=0, return_inverse=True)
        pooled = self.model.owlvit.text_model(input_ids=ids).pooler_output
        return nn.functional.normalize(self.model.owlvit.text_projection(pooled), dim=-1)[places]

    def forward(
        self,
        features: torch.Tensor,
        photos: torch.Tensor,
        rows: torch.Tensor,
        query_ids: torch.Tensor,
        query_mask: torch.Tensor,
        offsets: torch.Tensor,
    ) -> Detections:
        used, groups = photos.unique(return_inverse=True)
        features = features[used]
        regions = features.flatten(1, 2)
        queries = self.embed_queries(query_ids) + offsets.to(regions.dtype)
        logits = self.model.class_predictor(regions, queries[None])[0]  # (groups, regions, phrases)
        boxes = self.model.box_predictor(regions, features, interpolate_pos_encoding=True)
        return Detections(logits[groups, :, torch.arange(len(groups), device=groups.device)], boxes, regions, groups)


class DinoDetector(nn.Module):
    encodes_photos = False  # it fuses the photo with the text from its first encoder layer on
    build_options = {"attn_implementation": "eager"}  # it has no other

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.query_width = self.region_width = model.config.d_model

    def encode(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return pixel_values

    def forward(
        self,
        features: torch.Tensor,
        photos: torch.Tensor,
        rows: torch.Tensor,
        query_ids: torch.Tensor,
        query_mask: torch.Tensor,
        offsets: torch.Tensor,
    ) -> Detections:
        """A row's phrases go in together, and each is scored on its own tokens: no label is read back from text."""
        words = [ids[mask.bool()][1:-1] for ids, mask in zip(query_ids, query_mask, strict=True)]  # "red bus ."
        opening, closing = query_ids[0, :1], query_ids[0][query_mask[0].bool()][-1:]
        at_once = (self.model.config.max_text_len - 2) // max(map(len, words))
        boxes: list[torch.Tensor] = []
        logits, regions, groups = [], [], []
        for row in rows.unique():
            for phrases in (rows == row).nonzero()[:, 0].split(at_once):
                text = torch.cat([opening, *(words[phrase] for phrase in phrases), closing])
                found = self.model(pixel_values=features[photos[phrases[:1]]], input_ids=text[None])
                tokens = found.encoder_last_hidden_state_text[0, 1:-1].split([len(words[p]) for p in phrases])
                queries = torch.stack([states[:-1].mean(0) for states in tokens])  # without each full stop
                queries = queries + offsets[phrases].to(queries.dtype) * queries.norm(dim=-1, keepdim=True)
                logits.append(queries @ found.last_hidden_state[0].T)
                groups += [len(boxes)] * len(phrases)
                boxes.append(found.pred_boxes[0])
                regions.append(found.last_hidden_state[0])
        return Detections(torch.cat(logits), torch.stack(boxes), torch.stack(regions), rows.new_tensor(groups))


DETECTORS: dict[str, Any] = {"owlvit": OwlDetector, "grounding-dino": DinoDetector}
