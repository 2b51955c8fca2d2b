"""The `paper` preset's backbone: frozen image and text encoders, a cross-modal transformer and a decoder."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, GenerationMixin, PreTrainedConfig, PreTrainedModel
from transformers.configuration_utils import SubConfigSpec
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.utils import ModelOutput

HEAD_WIDTH = 32


class FusionConfig(PreTrainedConfig):
    """`prefix_length` is the number of embeddings that the decoder reads in place of the photo."""

    model_type = "evqa_fusion"
    sub_configs_defaults = {
        "vision_config": SubConfigSpec(config_class=AutoConfig, model_type="clip_vision_model"),
        "question_config": SubConfigSpec(config_class=AutoConfig, model_type="clip_text_model"),
        "text_config": SubConfigSpec(config_class=AutoConfig, model_type="gpt2"),
    }

    vision_config: Any = None
    question_config: Any = None
    text_config: Any = None
    fusion_width: int = 256
    fusion_layers: int = 2
    prefix_length: int = 10


class CrossModalTransformer(nn.Module):
    """Learned queries and the question's tokens attend to each other and to the photo's patches."""

    def __init__(self, config: FusionConfig) -> None:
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


class FusionModel(PreTrainedModel, GenerationMixin):
    """An image-text-to-text model with one more step, `fuse`. `parts` are loaded modules, in place of new ones."""

    config_class = FusionConfig
    input_modalities = ("image", "text")
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["CrossModalTransformer"]
    _keep_in_fp32_modules_strict = ["cross_modal"]

    def __init__(self, config: FusionConfig, parts: Mapping[str, PreTrainedModel] | None = None) -> None:
        super().__init__(config)
        parts = parts or {}
        self.image_encoder = parts.get("image_encoder") or AutoModel.from_config(config.vision_config)
        self.question_encoder = parts.get("question_encoder") or AutoModel.from_config(config.question_config)
        self.cross_modal = CrossModalTransformer(config)
        self.decoder = parts.get("decoder") or AutoModelForCausalLM.from_config(config.text_config)
        self.post_init()

    def get_input_embeddings(self) -> nn.Module:
        return self.decoder.get_input_embeddings()

    def get_output_embeddings(self) -> nn.Module:
        return self.decoder.get_output_embeddings()

    def get_image_features(self, pixel_values: torch.Tensor, **_: Any) -> BaseModelOutputWithPooling:
        return BaseModelOutputWithPooling(pooler_output=self.image_encoder(pixel_values).last_hidden_state)

    def fuse(
        self, patches: torch.Tensor, question_ids: torch.Tensor, question_mask: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The image features that `forward` takes (batch, prefix_length, hidden), and f_cross (batch, width)."""
        question = self.question_encoder(input_ids=question_ids, attention_mask=question_mask).last_hidden_state
        dtype = next(self.cross_modal.parameters()).dtype
        return self.cross_modal(patches.to(dtype), question.to(dtype), question_mask)

    def forward(
        self,
        input_ids: torch.Tensor,
        mm_token_type_ids: torch.Tensor | None = None,
        mm_encoder_outputs: Mapping[str, ModelOutput] | None = None,
        **decoder_inputs: Any,
    ) -> ModelOutput:
        embeddings = self.get_input_embeddings()(input_ids)
        if mm_encoder_outputs and mm_token_type_ids is not None:
            slots = mm_encoder_outputs["image"].pooler_output.to(embeddings.dtype)
            embeddings = embeddings.masked_scatter(mm_token_type_ids.bool()[..., None], slots)
        return self.decoder(inputs_embeds=embeddings, **decoder_inputs)


def masked_mean(states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """(batch, tokens, width) to (batch, width); zeros where a row's mask is empty."""
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
