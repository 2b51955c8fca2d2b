"""Which vision-language models can be a backbone, and loading one with its processor."""

import inspect
import json
from pathlib import Path
from typing import Any

from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoImageProcessor,
    AutoTokenizer,
    Idefics3Processor,
    PreTrainedConfig,
    ProcessorMixin,
)

from processing.backbones_evqa import load_backbone_processor
from processing.chat_evqa import FORMAT_1_PROMPTS, chat_prompts
from processing.processing_evqa import EvqaProcessor

TILING_TYPES = ("idefics3", "smolvlm")
NEEDED_ARGUMENTS = ("pixel_values", "mm_encoder_outputs", "position_ids", "cache")  # of the model's `forward`


def model_type(folder: Path) -> str | None:
    try:
        return json.loads((folder / "config.json").read_bytes()).get("model_type")
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise ValueError(f"{folder / 'config.json'}: damaged ({error})") from None


def open_backbone(folder: Path, name: str | Path) -> tuple[PreTrainedConfig, EvqaProcessor]:
    """Its config and a processor for it, or a refusal that says why it cannot be one. It reads no weights."""
    try:
        config = _supported_config(folder)
        backbone = _one_tile_processor(folder, config) if config.model_type in TILING_TYPES else None
        backbone = backbone or load_backbone_processor(folder)
        if getattr(backbone, "chat_template", None) and isinstance(backbone, ProcessorMixin):
            prompts: dict[str, Any] = chat_prompts(backbone)
        elif config.model_type in TILING_TYPES:
            prompts = FORMAT_1_PROMPTS
        else:
            raise ValueError("its processor has no chat template")
    except ValueError as error:
        cause = f"not an evqa checkpoint or adapter, and cannot be a backbone: {error}"
        raise ValueError(f"{name}: {cause}") from None
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{name}: {error}") from None
    limit = getattr(config.get_text_config(decoder=True), "max_position_embeddings", None)
    return config, EvqaProcessor(backbone, **prompts, **({"max_tokens": limit} if limit else {}))


def _supported_config(folder: Path) -> PreTrainedConfig:
    if (kind := model_type(folder)) is None:
        raise ValueError("it has no config.json that names a model type")
    if kind not in CONFIG_MAPPING:
        raise ValueError(f"Transformers does not know the type {kind!r}, and a model's own code is never run")
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if type(config) not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        raise ValueError(f"{kind} is not an image-text-to-text model")
    if config.is_encoder_decoder:
        raise ValueError(f"{kind} is an encoder-decoder model")
    model_class = MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(config)]
    accepted = inspect.signature(model_class.forward).parameters
    if any(argument not in accepted for argument in NEEDED_ARGUMENTS):
        raise ValueError(f"{kind} cannot read a photo's features in place of its pixels")
    return config


def _one_tile_processor(folder: Path, config: PreTrainedConfig) -> ProcessorMixin:
    """SmolVLM's, with splitting off. SmolVLM2 lays a photo out the same way, and its own class needs torchvision."""
    vision = config.vision_config
    tile = {"longest_edge": vision.image_size}
    processor = Idefics3Processor(
        AutoImageProcessor.from_pretrained(folder, do_image_splitting=False, size=tile),
        AutoTokenizer.from_pretrained(folder),
        image_seq_len=(vision.image_size // vision.patch_size // config.scale_factor) ** 2,
        chat_template=ProcessorMixin.get_processor_dict(folder)[0].get("chat_template"),
    )
    config.image_token_id = processor.image_token_id
    return processor
