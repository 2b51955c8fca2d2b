"""The configuration of `EvqaModel`. A preset is one of these, never a second model class."""

from collections.abc import Sequence
from typing import Any

from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from .fusion_evqa import FusionConfig
from .grounder_evqa import GrounderConfig
from .migration_evqa import config_from_format_1

__all__ = ["EvqaConfig"]

FORMAT_VERSION = 2
TASK = "explainable-vqa"
MAX_BEAMS = 8


class EvqaConfig(PreTrainedConfig):
    """
    Args:
        vlm_config: The backbone: any image-text-to-text chat model, or the `paper` preset's `FusionConfig`.
        grounder_config: For Ours-E; None for Ours-C.
        answer_head: "generative", or "classifier" over `id2label`.
        alignment_weight: λ, the weight of the text alignment loss.
        merge_patches: Whether SmolVLM's tower merges like patches as it goes, which saves a third of its work.
        box_threshold: The lowest score of a box that the pipeline returns.
        end_token_ids: The tokens that end a reply. The first is the one that training teaches.
        refusal_token_id: The token that opens the answer "none", which is then given only if likelier than not,
            and by the pipeline only if the check does not find the missing thing.
        rationale_token_limit, rationale_beams, rationale_length_penalty: What the model's `generation_config` and a
            call leave unsaid. Beams are ranked by log-probability over length to the power of the penalty.
        calibration: Slope and intercept on the answer's log-odds, or None where `score` is uncalibrated.
        support_weights: Of the model's own yes or no and of the least likely thing, as log-odds, and an intercept.
        support_threshold: A sentence with less `support` is listed as unsupported.
        support_penalty: How much of a rationale's negative log-odds of support is added to those of `score`.
    """

    model_type = "evqa"
    # `Trainer` hands `compute_metrics` what is left: the logits.
    keys_to_ignore_at_inference = ["loss_dict", "loss_counts", "answer_logits", "box_scores", "pred_boxes"]
    sub_configs_defaults = {
        "vlm_config": SubConfigSpec(config_class=AutoConfig, model_type="idefics3"),
        "grounder_config": SubConfigSpec(config_class=GrounderConfig, optional=True),
    }

    vlm_config: Any = None
    grounder_config: Any = None
    answer_head: str = "generative"
    alignment_width: int = 256
    alignment_weight: float = 0.1
    merge_patches: bool = False
    box_threshold: float = 0.05
    end_token_ids: list[int] | None = None
    refusal_token_id: int | None = None
    answer_token_limit: int = 16
    rationale_token_limit: int = 96
    rationale_beams: int = 1
    rationale_length_penalty: float = 1.0
    calibration: list[float] | None = None
    support_weights: Sequence[float] = (0.5, 0.5, 0.0)
    support_threshold: float = 0.25
    support_penalty: float = 0.0
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"this checkpoint has format {self.format_version}; upgrade evqa to read it")
        # With this attribute, `pipeline()` demands trust_remote_code even where the package is installed.
        if not type(self).__module__.startswith("transformers_modules."):
            kwargs.pop("custom_pipelines", None)
        if isinstance(self.vlm_config, dict) and self.vlm_config.get("model_type") == FusionConfig.model_type:
            self.vlm_config = FusionConfig(**self.vlm_config)  # `AutoConfig` does not know it
        super().__post_init__(**kwargs)
        if self.answer_head not in ("generative", "classifier"):
            raise ValueError(f"answer_head is 'generative' or 'classifier', not {self.answer_head!r}")
        if not 1 <= self.rationale_beams <= MAX_BEAMS:
            raise ValueError(f"rationale_beams is from 1 to {MAX_BEAMS}, not {self.rationale_beams}")

    def get_text_config(self, *_: Any, **__: Any) -> PreTrainedConfig:
        return self.vlm_config.get_text_config(decoder=True)

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        if "vlm_config" not in config_dict and config_dict.get("format_version") == 1:
            config_dict = config_from_format_1(config_dict)
        return super().from_dict(config_dict, **kwargs)

    def to_dict(self) -> dict[str, Any]:
        pipelines = {TASK: {"impl": "pipeline_evqa.EvqaPipeline", "pt": ["AutoModel"]}}
        return _without_paths(super().to_dict()) | {"custom_pipelines": pipelines}


def _without_paths(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_paths(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key != "_name_or_path"
    }
