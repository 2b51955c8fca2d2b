"""Fusion: from a photo, and perhaps the question, to the embeddings in the decoder's prefix.

Each kind has `encode`, the frozen and cacheable part, and `forward`, which returns the prefix's embeddings
(slots, hidden) and f_cross (batch, width), or None where the decoder's prompt states serve as f_cross.
"""

import torch
from torch import nn
from transformers import Idefics3Config
from transformers.models.idefics3.modeling_idefics3 import Idefics3Connector

from .configuration_evqa import EvqaConfig

HEAD_WIDTH = 32


class ConnectorFusion(nn.Module):
    """SmolVLM's vision tower and connector. The question meets the photo inside the decoder."""

    def __init__(self, config: EvqaConfig, image_encoder: nn.Module, connector: nn.Module | None = None) -> None:
        super().__init__()
        self.width = config.text_config.hidden_size
        self.image_encoder = image_encoder
        self.connector = connector or Idefics3Connector(
            Idefics3Config(
                vision_config={"hidden_size": config.vision_config.hidden_size},
                text_config={"model_type": "llama", "hidden_size": self.width, "num_attention_heads": 1},
                scale_factor=config.pixel_shuffle_factor,
            )
        )

    def encode(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return self.connector(self.image_encoder(pixel_values).last_hidden_state)  # (tiles, slots, hidden)

    def forward(self, image_features: torch.Tensor, *_: torch.Tensor | None) -> tuple[torch.Tensor, None]:
        return image_features.flatten(0, 1), None


class CrossModalTransformer(nn.Module):
    """Learned queries and the question's tokens attend to each other and to the photo's patches."""

    def __init__(self, config: EvqaConfig) -> None:
        super().__init__()
        width = config.fusion_width
        self.queries = nn.Embedding(config.prefix_length, width)
        self.image_projection = nn.Sequential(nn.Linear(config.vision_config.hidden_size, width), nn.LayerNorm(width))
        self.question_projection = nn.Linear(config.question_config.hidden_size, width)
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(width, width // HEAD_WIDTH, 2 * width, 0.0, batch_first=True, norm_first=True)
            for _ in range(config.fusion_layers)
        )
        self.norm = nn.LayerNorm(width)
        self.prefix_projection = nn.Linear(width, config.text_config.hidden_size)

    def forward(
        self, patches: torch.Tensor, question: torch.Tensor, question_mask: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        queries = self.queries.weight.expand(len(question), -1, -1)
        states = torch.cat([queries, self.question_projection(question)], dim=1)  # (batch, slots + tokens, width)
        mask = nn.functional.pad(question_mask.bool(), (queries.shape[1], 0), value=True)
        patches = self.image_projection(patches)
        for layer in self.layers:
            states = layer(states, patches, tgt_key_padding_mask=~mask)
        states = self.norm(states)
        return self.prefix_projection(states[:, : queries.shape[1]]), masked_mean(states, mask)


class CrossModalFusion(nn.Module):
    """The poster's: frozen image and text encoders, a cross-modal transformer and a projection to a prefix."""

    def __init__(self, config: EvqaConfig, image_encoder: nn.Module, question_encoder: nn.Module) -> None:
        super().__init__()
        self.width = config.fusion_width
        self.image_encoder = image_encoder
        self.question_encoder = question_encoder
        self.cross_modal = CrossModalTransformer(config)

    def encode(self, pixel_values: torch.Tensor) -> torch.Tensor:
        return self.image_encoder(pixel_values).last_hidden_state  # (photos, patches, width)

    def forward(
        self,
        image_features: torch.Tensor,
        photo_index: torch.Tensor,
        question_ids: torch.Tensor,
        question_mask: torch.Tensor,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        question = self.question_encoder(input_ids=question_ids, attention_mask=question_mask).last_hidden_state
        # Rows without a photo borrow one here; they have no slots, and no loss reads their f_cross.
        prefix, cross = self.cross_modal(image_features[photo_index], question, question_mask)
        return prefix[photo_index >= 0].flatten(0, 1), cross


def masked_mean(states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """(batch, tokens, width) to (batch, width); zeros where a row's mask is empty."""
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
