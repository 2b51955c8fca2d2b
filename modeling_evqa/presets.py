"""Assemble an untrained model and its processor from pretrained backbones."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoImageProcessor,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForZeroShotObjectDetection,
    AutoTokenizer,
    PreTrainedModel,
)

from processing.backbones_evqa import FusionProcessor
from processing.phrasing_evqa import GroundingProcessor
from processing.processing_evqa import EvqaProcessor

from .backbones import open_backbone
from .configuration_evqa import EvqaConfig
from .fusion_evqa import FusionConfig, FusionModel
from .grounder_evqa import Grounder, GrounderConfig
from .hub import fetch
from .modeling_evqa import EvqaModel

PRESETS = {
    "default": {"vlm": "HuggingFaceTB/SmolVLM-256M-Instruct", "detector": "google/owlvit-base-patch32"},
    "paper": {
        "image_encoder": "openai/clip-vit-base-patch16",
        "question_encoder": "openai/clip-vit-base-patch16",
        "decoder": "openai-community/gpt2",
        "detector": "IDEA-Research/grounding-dino-tiny",
    },
}
DINO_BOX_THRESHOLD = 0.25


def preset_backbones(preset: str, chosen: Mapping[str, str | None] | None = None) -> dict[str, str]:
    """The preset's backbones by role, with the chosen ones swapped in. A detector of None gives Ours-C."""
    if preset not in PRESETS:
        raise ValueError(f"the preset is one of {', '.join(PRESETS)}, not {preset!r}")
    if unknown := set(chosen or ()) - PRESETS[preset].keys():
        raise ValueError(f"the {preset} preset has no {', '.join(unknown)}; it has {', '.join(PRESETS[preset])}")
    return {role: name for role, name in {**PRESETS[preset], **(chosen or {})}.items() if name}


def head_settings(config: GrounderConfig) -> dict[str, Any]:
    """What `assemble` needs to build the same grounding head, on any backbone."""
    own = [name for name in GrounderConfig.__annotations__ if name not in ("detector_config", "decoder_width")]
    return {name: getattr(config, name) for name in own} | {"reads_decoder": config.decoder_width is not None}


def assemble(
    backbones: Mapping[str, str | Path],
    answer_labels: Sequence[str] = (),
    head: Mapping[str, Any] | None = None,
    *,
    dtype: torch.dtype | str = torch.float32,
    vlm_options: Mapping[str, Any] | None = None,
    **hub: Any,
) -> tuple[EvqaModel, EvqaProcessor]:
    """
    Args:
        backbones: From `preset_backbones`.
        answer_labels: The answers of the `paper` preset's classifier.
        head: The grounding head's settings, as `head_settings` gives them.
        vlm_options: For the backbone's `from_pretrained`: `device_map`, `quantization_config` and the like.
    """
    folders = {role: fetch(name, **hub) for role, name in backbones.items()}
    options = {"dtype": dtype, **(vlm_options or {})}
    with torch.random.fork_rng(devices=[]):  # the same backbones always give the same model
        torch.manual_seed(0)
        if "vlm" in folders:
            vlm_config, processor = open_backbone(folders["vlm"], backbones["vlm"])
            vlm = load_weights(AutoModelForImageTextToText, folders["vlm"], config=vlm_config, **options)
            config = EvqaConfig(end_token_ids=_end_token_ids(vlm, processor))
        else:
            vlm, processor, config = _paper_preset(folders, answer_labels, options)
        grounder = None
        if "detector" in folders:
            width = vlm.config.get_text_config(decoder=True).hidden_size
            grounder = _grounder(folders["detector"], dict(head or {}), width, vlm.dtype)
            processor.grounding = GroundingProcessor.for_detector(
                str(folders["detector"]), grounder.config.detector_config
            )
            if not grounder.detector.encodes_photos:
                config.box_threshold = DINO_BOX_THRESHOLD
        # Not through the constructor, which would reset the attention that the loaded modules chose.
        config.vlm_config, config.grounder_config = vlm.config, grounder and grounder.config
        model = EvqaModel(config, vlm, grounder)
    for part in model.children():
        if part is not vlm:
            part.to(vlm.device)
    for flag in ("is_loaded_in_4bit", "is_loaded_in_8bit"):  # peft and accelerate ask the outermost model
        if getattr(vlm, flag, False):
            setattr(model, flag, True)
    if places := getattr(vlm, "hf_device_map", None):  # so that a pipeline leaves it where it is
        model.hf_device_map = {"": vlm.device} | {f"vlm.{name}": place for name, place in places.items()}
    return model.eval(), processor


def load_weights(loader: Any, folder: Path, **options: Any) -> Any:
    """Straight into the precision asked for, and never with a tensor left at its random start."""
    if not any(folder.glob("model*.safetensors")):
        raise ValueError(f"{folder}: has no safetensors weights, and pickled ones are never loaded")
    try:
        model, report = loader.from_pretrained(folder, use_safetensors=True, output_loading_info=True, **options)
    except SafetensorError as error:
        raise ValueError(f"{folder}: its weights are damaged ({error})") from None
    if report["missing_keys"]:
        raise ValueError(f"{folder}: its weights lack {min(report['missing_keys'])}")
    return model


def _end_token_ids(vlm: PreTrainedModel, processor: EvqaProcessor) -> list[int]:
    """The template's, and the other control tokens at which the backbone's own `generate` stops."""
    own = torch.tensor(vlm.generation_config.eos_token_id or []).flatten().tolist()
    controls = processor.tokenizer.added_tokens_decoder
    return list(dict.fromkeys([processor.end_token_id, *(token for token in own if token in controls)]))


def _grounder(folder: Path, head: dict[str, Any], decoder_width: int, dtype: torch.dtype) -> Grounder:
    head["decoder_width"] = decoder_width if head.pop("reads_decoder", False) else None
    config = GrounderConfig(detector_config=AutoConfig.from_pretrained(folder, trust_remote_code=False), **head)
    detector = load_weights(AutoModelForZeroShotObjectDetection, folder, dtype=dtype)
    config.detector_config = detector.config
    return Grounder(config, detector)


def _paper_preset(
    folders: Mapping[str, Path], answer_labels: Sequence[str], options: dict[str, Any]
) -> tuple[FusionModel, EvqaProcessor, EvqaConfig]:
    if not answer_labels:
        raise ValueError("the paper preset answers with a classifier, so it needs training data that has answers")
    parts = {
        "image_encoder": _tower(load_weights(AutoModel, folders["image_encoder"], **options), "vision_model"),
        "question_encoder": _tower(load_weights(AutoModel, folders["question_encoder"], **options), "text_model"),
        "decoder": load_weights(AutoModelForCausalLM, folders["decoder"], **options),
    }
    fusion = FusionConfig()
    fusion.vision_config, fusion.question_config, fusion.text_config = (part.config for part in parts.values())
    tokenizer, questions = (AutoTokenizer.from_pretrained(folders[role]) for role in ("decoder", "question_encoder"))
    questions.model_max_length = min(questions.model_max_length, fusion.question_config.max_position_embeddings)
    images = AutoImageProcessor.from_pretrained(folders["image_encoder"])
    processor = EvqaProcessor(
        FusionProcessor(images, tokenizer, questions, fusion.prefix_length),
        prompt_start=tokenizer.eos_token,
        photo_start=tokenizer.eos_token,
        prompt_end="\nBecause",
        rationale_cue="",
        end_token=tokenizer.eos_token,
        max_tokens=fusion.text_config.max_position_embeddings,
        answer_labels=list(answer_labels),
    )
    config = EvqaConfig(
        answer_head="classifier",
        id2label=dict(enumerate(answer_labels)),
        label2id={label: index for index, label in enumerate(answer_labels)},
        end_token_ids=[processor.end_token_id],
    )
    return FusionModel(fusion, parts).to(parts["decoder"].device), processor, config


def _tower(model: PreTrainedModel, name: str) -> PreTrainedModel:
    """One half of a two-tower model such as CLIP, or else the model itself."""
    return getattr(model, name) if hasattr(model.config, "vision_config") else model
