"""The grounder: boxes for the phrases of any sentence, or the verdict that a thing is not there."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import nn
from transformers import AutoModelForZeroShotObjectDetection, PreTrainedModel, initialization

from .box_head_evqa import GroundingHead, GroundingOutput, ZeroLinear
from .box_loss_evqa import phrase_losses
from .configuration_grounder_evqa import GrounderConfig
from .open_detectors_evqa import DETECTORS

__all__ = ["Grounder", "GrounderConfig", "GroundingOutput"]

Tensor = torch.Tensor


class Grounder(PreTrainedModel):
    """A frozen detector and a small head. `detector_model` is a loaded one, to use in place of a newly built one."""

    config_class = GrounderConfig
    _supports_sdpa = True
    _no_split_modules = ["Grounder"]
    _keep_in_fp32_modules_strict = ["grounding_head"]  # box coordinates need more than bfloat16's 8 bits

    def __init__(self, config: GrounderConfig, detector_model: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        kind = DETECTORS[config.detector_config.model_type]
        if detector_model is None:
            detector_model = AutoModelForZeroShotObjectDetection.from_config(
                config.detector_config, attn_implementation=kind.attention
            )
        # Nesting a config unsets its attention, and OWL's text tower would then lose its causal mask.
        detector_model.config._attn_implementation = kind.attention
        self.detector = kind(detector_model)
        self.grounding_head = GroundingHead(config, self.detector.query_width, self.detector.region_width).float()
        self.post_init()
        # `post_init` asks only direct children, and would lose the box heads that Grounding DINO ties.
        self.all_tied_weights_keys = self.get_expanded_tied_weights_keys(all_submodels=True)

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.GRU):
            for weight in module.parameters():
                initialization.uniform_(weight, -(module.hidden_size**-0.5), module.hidden_size**-0.5)
        elif isinstance(module, nn.Linear):
            bound = 0.0 if isinstance(module, ZeroLinear) else module.in_features**-0.5
            initialization.uniform_(module.weight, -bound, bound)
            initialization.zeros_(module.bias)
        elif isinstance(module, GroundingHead):
            initialization.zeros_(module.rivals)
        else:
            super()._init_weights(module)

    def train(self, mode: bool = True) -> "Grounder":
        super().train(mode)
        self.detector.eval()
        return self

    @torch.no_grad()
    def encode(self, detector_pixel_values: Tensor) -> Tensor:
        """The detector's reading of the photos, which `forward` takes as `detector_features`."""
        return self.detector.encode(detector_pixel_values.to(self.device, self.detector.model.dtype))

    def forward(
        self, detector_features: Tensor, phrases: Mapping[str, Tensor], decoder_states: Tensor | None = None
    ) -> GroundingOutput:
        """
        Args:
            phrases: From `GroundingProcessor.encode`.
            decoder_states: (phrases, decoder_width), for a head that also reads the decoder.
        """
        self.grounding_head.float()  # whatever the rest of the model was cast to
        with torch.autocast(detector_features.device.type, enabled=False):
            return self.grounding_head(partial(self.detector, detector_features, phrases), phrases, decoder_states)

    def presence_log_odds(self, grounding: GroundingOutput, box_threshold: float) -> Tensor:
        """(phrases,). A head that cannot judge gives even odds where its best box just reaches the threshold."""
        assert grounding.scores is not None and grounding.gate_logits is not None
        if self.config.judges_presence:
            return grounding.gate_logits
        return grounding.scores.amax(-1).logit(eps=1e-6) - torch.tensor(box_threshold).logit(eps=1e-3)

    def loss(self, grounding: GroundingOutput, phrases: Mapping[str, Tensor]) -> Tensor:
        """L_vr for each row that has a labelled phrase. `phrases` is from `GroundingProcessor.encode_labelled`."""
        presence = phrases["target_presence"]
        assert grounding.logits is not None and grounding.boxes is not None and grounding.gate_logits is not None
        losses = phrase_losses(
            grounding.logits,
            grounding.boxes,
            grounding.gate_logits,
            phrases["target_boxes"],
            phrases["target_counts"],
            presence,
        )
        _, rows, counts = phrases["phrase_rows"][presence >= 0].unique(return_inverse=True, return_counts=True)
        return losses.new_zeros(len(counts)).index_add(0, rows, losses[presence >= 0]) / counts
