"""Frozen open-vocabulary detectors behind one interface.

`encode` is the part that depends on the photo alone. `forward` scores the regions for each phrase with the model's own
class head, having moved the phrase's query by `offsets` (phrases, query_width).
"""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn

Tensor = torch.Tensor

REMEMBERED_QUERIES = 4_096


class Detections(NamedTuple):
    logits: Tensor  # (phrases, regions)
    queries: Tensor  # (phrases, query_width), of unit length, before the offsets
    groups: Tensor  # (phrases,): whose boxes and regions each phrase scored
    boxes: Tensor  # (groups, regions, 4), normalised (cx, cy, w, h)
    regions: Tensor  # (groups, regions, region_width)
    rival_logits: Tensor  # (groups, regions, rivals)


class OwlDetector(nn.Module):
    """OWL-ViT and OWLv2."""

    encodes_photos = True
    attention = "sdpa"

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.query_width = model.config.projection_dim
        self.region_width = model.config.vision_config.hidden_size
        self.known_queries: dict[Hashable, Tensor] = {}

    @property
    def towers(self) -> Any:
        return getattr(self.model, self.model.config.model_type)

    def encode(self, pixel_values: Tensor) -> Tensor:
        """(photos, down, across, region_width)"""
        return self.model.image_embedder(pixel_values, interpolate_pos_encoding=True)[0]

    @torch.no_grad()
    def embed_queries(self, query_ids: Tensor, query_mask: Tensor) -> Tensor:
        """(phrases, query_width). The text tower costs more than the head, and the same things come up again."""
        towers = self.towers
        weights = towers.text_projection.weight.data_ptr(), towers.text_projection.weight._version
        keys = [
            (weights, *ids[:length]) for ids, length in zip(query_ids.tolist(), query_mask.sum(1).tolist(), strict=True)
        ]
        if len(self.known_queries) > REMEMBERED_QUERIES:
            self.known_queries.clear()
        if new := {key: row for row, key in enumerate(keys) if key not in self.known_queries}:
            # The tower is causal and pools at the end token, so padding on the right needs no mask.
            pooled = towers.text_model(input_ids=query_ids[list(new.values())]).pooler_output
            self.known_queries.update(zip(new, nn.functional.normalize(towers.text_projection(pooled)), strict=True))
        return torch.stack([self.known_queries[key] for key in keys])

    def locate(self, features: Tensor) -> Tensor:
        return self.model.box_predictor(features.flatten(1, 2), features, interpolate_pos_encoding=True)

    def forward(self, features: Tensor, phrases: Mapping[str, Tensor], offsets: Tensor, rivals: Tensor) -> Detections:
        used, groups = phrases["phrase_photos"].unique(return_inverse=True)
        features = features[used].to(self.model.dtype)
        queries = self.embed_queries(phrases["query_ids"], phrases["query_mask"])
        return self.score(features.flatten(1, 2), self.locate(features), groups, queries, offsets, rivals)

    def score(
        self, regions: Tensor, boxes: Tensor, groups: Tensor, queries: Tensor, offsets: Tensor, rivals: Tensor
    ) -> Detections:
        asked = torch.cat([queries + offsets, rivals]).to(regions.dtype)
        logits = self.model.class_predictor(regions, asked[None])[0]  # (groups, regions, phrases + rivals)
        own = logits[groups, :, torch.arange(len(groups), device=groups.device)]
        return Detections(own, queries, groups, boxes, regions, logits[..., len(groups) :].detach())


class DinoDetector(nn.Module):
    """Grounding DINO and MM-Grounding-DINO."""

    encodes_photos = False  # it fuses the photo with the text from its first encoder layer on
    attention = "eager"  # it has no other

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.query_width = self.region_width = model.config.d_model

    def encode(self, pixel_values: Tensor) -> Tensor:
        return pixel_values

    def forward(self, features: Tensor, phrases: Mapping[str, Tensor], offsets: Tensor, rivals: Tensor) -> Detections:
        """A row's phrases go in together, and each is scored on its own tokens: no label is read back from text."""
        if features.device.type == "cpu":
            self.model.float()  # in half precision, a processor's deformable attention gives NaN
        texts = [ids[mask.bool()] for ids, mask in zip(phrases["query_ids"], phrases["query_mask"], strict=True)]
        at_once = (self.model.config.max_text_len - 2) // max(len(text) - 2 for text in texts)
        rows = phrases["phrase_rows"]
        passes: list[tuple[Tensor, ...]] = []
        groups = torch.empty_like(rows)
        for row in rows.unique():
            for some in (rows == row).nonzero()[:, 0].split(at_once):
                groups[some] = len(passes)
                pixels = features[phrases["phrase_photos"][some[:1]]].to(self.model.dtype)
                passes.append(self._detect(pixels, [texts[phrase] for phrase in some], offsets[some]))
        logits, queries, boxes, regions = (torch.cat(parts) for parts in zip(*passes, strict=True))
        return Detections(logits, queries, groups, boxes, regions, regions.new_zeros(*regions.shape[:2], 0))

    def _detect(self, pixels: Tensor, texts: list[Tensor], offsets: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        words = [text[1:-1] for text in texts]  # "red bus ."
        found = self.model(pixel_values=pixels, input_ids=torch.cat([texts[0][:1], *words, texts[0][-1:]])[None])
        tokens = found.encoder_last_hidden_state_text[0, 1:-1].split([len(ids) for ids in words])
        queries = torch.stack([states[:-1].mean(0) for states in tokens])  # without each full stop
        moved = (queries + offsets.to(queries.dtype) * queries.norm(dim=-1, keepdim=True))[None]
        is_real = torch.ones(moved.shape[:2], dtype=torch.bool, device=moved.device)
        logits = self.model.class_embed[-1](found.last_hidden_state, moved, is_real)[0, :, : len(texts)]
        return logits.T, nn.functional.normalize(queries, dim=-1), found.pred_boxes, found.last_hidden_state


DETECTORS: dict[str, Any] = {
    "owlvit": OwlDetector,
    "owlv2": OwlDetector,
    "grounding-dino": DinoDetector,
    "mm-grounding-dino": DinoDetector,
}
