"""The configuration of `EvqaModel`. A preset is one of these, never a second model class."""

from typing import Any

from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

__all__ = ["EvqaConfig"]

FORMAT_VERSION = 1
TASK = "explainable-vqa"
MAX_BEAMS = 8


class EvqaConfig(PreTrainedConfig):
    """
    Args:
        vision_config: The frozen image encoder.
        text_config: The decoder.
        question_config: The frozen question encoder. With it, fusion is a cross-modal transformer; without it,
            SmolVLM's connector, which needs `pixel_shuffle_factor`.
        detector_config: OWL-ViT or Grounding DINO for Ours-E; None for Ours-C.
        answer_head: "generative", or "classifier" over `id2label`.
        alignment_weight: λ, the weight of the text alignment loss.
        box_threshold: The lowest score of a box that the pipeline returns.
        gate_floor: What is left of a box's score when the head thinks that its phrase deserves none. Above zero,
            things that the training data never boxed still get a box when the detector is sure of them.
        rationale_length_penalty: Beams are ranked by log-probability over length to this power; more favours longer.
        calibration: Slope and intercept on the answer's log-odds, or None where `score` is uncalibrated.
    """

    model_type = "evqa"
    keys_to_ignore_at_inference = ["loss_dict", "loss_counts"]
    sub_configs_defaults = {
        "vision_config": SubConfigSpec(config_class=AutoConfig, model_type="idefics3_vision"),
        "text_config": SubConfigSpec(config_class=AutoConfig, model_type="llama"),
        "question_config": SubConfigSpec(config_class=AutoConfig, model_type="clip_text_model", optional=True),
        "detector_config": SubConfigSpec(config_class=AutoConfig, model_type="owlvit", optional=True),
    }

    vision_config: Any = None
    text_config: Any = None
    question_config: Any = None
    detector_config: Any = None
    answer_head: str = "generative"
    pixel_shuffle_factor: int = 4
    fusion_width: int = 256
    fusion_layers: int = 2
    prefix_length: int = 10
    alignment_width: int = 256
    alignment_weight: float = 0.1
    grounding_width: int = 192
    grounding_layers: int = 2
    grounding_candidates: int = 24
    gate_floor: float = 0.35
    box_threshold: float = 0.05
    end_token_id: int = 0
    answer_token_limit: int = 16
    rationale_token_limit: int = 40
    rationale_beams: int = 1
    rationale_length_penalty: float = 1.0
    calibration: list[float] | None = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        # With this attribute, `pipeline()` demands trust_remote_code even where the package is installed.
        if not type(self).__module__.startswith("transformers_modules."):
            kwargs.pop("custom_pipelines", None)
        super().__post_init__(**kwargs)
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"this checkpoint has format {self.format_version}; upgrade evqa to read it")
        if self.answer_head not in ("generative", "classifier"):
            raise ValueError(f"answer_head is 'generative' or 'classifier', not {self.answer_head!r}")
        if self.detector_config is not None and self.detector_config.model_type not in ("owlvit", "grounding-dino"):
            raise ValueError(f"the detector must be OWL-ViT or Grounding DINO, not {self.detector_config.model_type}")
        if not 1 <= self.rationale_beams <= MAX_BEAMS:
            raise ValueError(f"rationale_beams is from 1 to {MAX_BEAMS}, not {self.rationale_beams}")

    def to_dict(self) -> dict[str, Any]:
        pipelines = {TASK: {"impl": "pipeline_evqa.EvqaPipeline", "pt": ["AutoModel"]}}
        return _without_paths(super().to_dict()) | {"custom_pipelines": pipelines}


def _without_paths(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_paths(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key != "_name_or_path"
    }
