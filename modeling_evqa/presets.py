"""Assemble an untrained model and its processor from pretrained backbones."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from transformers import (
    AutoImageProcessor,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForZeroShotObjectDetection,
    AutoTokenizer,
)

from processing.processing_evqa import EvqaProcessor

from .configuration_evqa import EvqaConfig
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
# OWL-ViT was trained at 768 pixels. 512 costs two fifths of that, and the grounding head is trained for it.
OWL_SIDE = 512
DINO_SIDE = 800


def preset_backbones(preset: str, chosen: Mapping[str, str | None] | None = None) -> dict[str, str]:
    """The preset's backbones by role, with the chosen ones swapped in. A detector of None gives Ours-C."""
    if preset not in PRESETS:
        raise ValueError(f"the preset is one of {', '.join(PRESETS)}, not {preset!r}")
    if unknown := set(chosen or ()) - PRESETS[preset].keys():
        raise ValueError(f"the {preset} preset has no {', '.join(unknown)}; it has {', '.join(PRESETS[preset])}")
    return {role: name for role, name in {**PRESETS[preset], **(chosen or {})}.items() if name}


def assemble(
    backbones: Mapping[str, str], answer_labels: Sequence[str] = (), **hub: Any
) -> tuple[EvqaModel, EvqaProcessor]:
    """`backbones` come from `preset_backbones`. `answer_labels` are the answers of the `paper` preset's classifier."""

    def load(loader: Any, role: str, **options: Any) -> Any:
        return loader.from_pretrained(backbones[role], **hub, **options)

    def load_weights(loader: Any, role: str) -> Any:
        return load(loader, role, dtype=torch.float32, use_safetensors=True)

    build = _from_vlm if "vlm" in backbones else _from_encoders
    modules, settings, processing = build(load, load_weights, answer_labels)
    if "detector" in backbones:
        modules["detector"] = detector = load_weights(AutoModelForZeroShotObjectDetection, "detector")
        settings["detector_config"] = detector.config
        if detector.config.model_type == "owlvit":
            vision = detector.config.vision_config
            side = min(OWL_SIDE, vision.image_size)
            processing["max_query_tokens"] = detector.config.text_config.max_position_embeddings
        else:
            side = DINO_SIDE
            settings["box_threshold"] = 0.25
            processing["query_template"] = "{}."
        size = {"height": side, "width": side}
        processing["parts"]["detector_image_processor"] = load(AutoImageProcessor, "detector", size=size)
        processing["parts"]["detector_tokenizer"] = load(AutoTokenizer, "detector")

    decoder_config = modules["decoder"].config
    processor = EvqaProcessor(max_tokens=decoder_config.max_position_embeddings, **processing)
    settings |= {"vision_config": modules["image_encoder"].config, "text_config": decoder_config}
    # A parent config resets its children's attention unless it is told what they chose.
    attention = {name: child._attn_implementation for name, child in settings.items() if name.endswith("_config")}
    config = EvqaConfig(end_token_id=processor.end_token_id, attn_implementation=attention, **settings)
    with torch.random.fork_rng(devices=[]):  # the same backbones always give the same model
        torch.manual_seed(0)
        model = EvqaModel(config, modules)
    return model.eval(), processor


def _from_vlm(load: Any, load_weights: Any, answer_labels: Sequence[str]) -> tuple[dict[str, Any], ...]:
    vlm = load_weights(AutoModelForImageTextToText, "vlm")
    if vlm.config.model_type not in ("idefics3", "smolvlm"):
        raise ValueError(f"the default preset takes a SmolVLM backbone, not {vlm.config.model_type}")
    vlm.config.text_config.tie_word_embeddings = vlm.config.tie_word_embeddings
    with torch.device("meta"):
        decoder = AutoModelForCausalLM.from_config(vlm.config.text_config)
    decoder.model, decoder.lm_head = vlm.model.text_model, vlm.lm_head
    tile = {"longest_edge": vlm.config.vision_config.image_size}
    processing = {
        "image_processor": load(AutoImageProcessor, "vlm", do_image_splitting=False, size=tile),
        "tokenizer": load(AutoTokenizer, "vlm"),
        "parts": {},
        "prefix_length": vlm.model.image_seq_len,
    }
    modules = {"image_encoder": vlm.model.vision_model, "connector": vlm.model.connector, "decoder": decoder}
    return modules, {"pixel_shuffle_factor": vlm.config.scale_factor}, processing


def _from_encoders(load: Any, load_weights: Any, answer_labels: Sequence[str]) -> tuple[dict[str, Any], ...]:
    if not answer_labels:
        raise ValueError("the paper preset answers with a classifier, so it needs training data that has answers")
    modules = {
        "image_encoder": _tower(load_weights(AutoModel, "image_encoder"), "vision_model"),
        "question_encoder": _tower(load_weights(AutoModel, "question_encoder"), "text_model"),
        "decoder": load_weights(AutoModelForCausalLM, "decoder"),
    }
    tokenizer, question_tokenizer = load(AutoTokenizer, "decoder"), load(AutoTokenizer, "question_encoder")
    question_config = modules["question_encoder"].config
    question_tokenizer.model_max_length = min(
        question_tokenizer.model_max_length, question_config.max_position_embeddings
    )
    settings = {
        "question_config": question_config,
        "answer_head": "classifier",
        "id2label": dict(enumerate(answer_labels)),
        "label2id": {label: index for index, label in enumerate(answer_labels)},
    }
    processing = {
        "image_processor": load(AutoImageProcessor, "image_encoder"),
        "tokenizer": tokenizer,
        "parts": {"question_tokenizer": question_tokenizer},
        "prefix_length": EvqaConfig.prefix_length,
        "prompt_start": tokenizer.eos_token,
        "prompt_end": "\nBecause",
        "rationale_cue": "",
        "end_token": tokenizer.eos_token,
        "answer_labels": answer_labels,
    }
    return modules, settings, processing


def _tower(model: Any, name: str) -> Any:
    """One half of a two-tower model such as CLIP, or else the model itself."""
    return getattr(model, name) if hasattr(model.config, "vision_config") else model
