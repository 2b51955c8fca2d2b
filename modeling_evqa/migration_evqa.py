"""Reading format 1, which held a backbone's towers and decoder as separate parts."""

from typing import Any

from .fusion_evqa import FusionConfig
from .grounder_evqa import GrounderConfig

# Patterns for the start of a tensor's name, and what replaces them.
GROUNDER_NAMES = {r"^detector\.": "grounder.detector.", r"^grounding_head\.": "grounder.grounding_head."}
FUSION_NAMES = {r"^decoder\.": "vlm.decoder.", r"^fusion\.": "vlm."}
SMOLVLM_NAMES = {
    r"^fusion\.image_encoder\.": "vlm.model.vision_model.",
    r"^fusion\.connector\.": "vlm.model.connector.",
    r"^decoder\.model\.": "vlm.model.text_model.",
    r"^decoder\.lm_head\.": "vlm.lm_head.",
}
FUSION_SETTINGS = ("vision_config", "question_config", "text_config", "fusion_width", "fusion_layers", "prefix_length")
OTHER_MOVED_SETTINGS = ("detector_config", "pixel_shuffle_factor", "end_token_id", "gate_floor")


def renamed_tensors(vlm_type: str) -> dict[str, str]:
    return GROUNDER_NAMES | (FUSION_NAMES if vlm_type == FusionConfig.model_type else SMOLVLM_NAMES)


def config_from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """`format_version` stays 1 until the weights have been renamed too."""
    if old.get("question_config"):
        vlm = {"model_type": FusionConfig.model_type} | {name: old[name] for name in FUSION_SETTINGS}
    else:
        vlm = {
            "model_type": old["vision_config"]["model_type"].removesuffix("_vision"),
            "vision_config": old["vision_config"],
            "text_config": old["text_config"],
            "scale_factor": old["pixel_shuffle_factor"],
            "tie_word_embeddings": old["text_config"].get("tie_word_embeddings", False),
            "pad_token_id": old["text_config"].get("pad_token_id"),
        }
    moved = (*FUSION_SETTINGS, *OTHER_MOVED_SETTINGS)
    kept = {name: value for name, value in old.items() if name not in moved and not name.startswith("grounding_")}
    grounder = GrounderConfig.from_format_1(old) if old.get("detector_config") else None
    return kept | {"vlm_config": vlm, "grounder_config": grounder, "end_token_ids": [old["end_token_id"]]}
