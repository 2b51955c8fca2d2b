"""The model that a run starts from, with LoRA attached and the manifest that its adapter will carry."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from peft import get_peft_model

from modeling_evqa import EvqaProcessor, lora_config, preset_backbones
from modeling_evqa.adapters import MANIFEST, Manifest, attach_adapter, describe_base, load_bases
from modeling_evqa.loading import model_folder
from processing.records import Record

from .data import answer_labels
from .settings import TrainSettings

DEFAULT_RANK = 16
CONFIG_SETTINGS = ("alignment_weight", "box_threshold", "rationale_beams", "rationale_length_penalty")
PROCESSOR_SETTINGS = ("ground_on", "rationale_cue")


def starting_point(settings: TrainSettings, records: Sequence[Record]) -> tuple[Manifest, Path | None]:
    """The manifest, and the adapter to continue, if any: a run never stacks one adapter on another."""
    adapter = None
    if settings.preset:
        chosen = {**(settings.backbones or {}), **({} if settings.grounding else {"detector": None})}
        bases = {role: describe_base(name) for role, name in preset_backbones(settings.preset, chosen).items()}
        manifest = Manifest(bases, answer_labels(records) if settings.preset == "paper" else [])
    elif ((folder := model_folder(settings.model)) / MANIFEST).exists():
        manifest, adapter = Manifest.read(folder), folder
    else:
        manifest = Manifest({"checkpoint": describe_base(settings.model or str(folder))})
    if not settings.grounding:
        manifest.bases.pop("detector", None)
    for target, names in ((manifest.config, CONFIG_SETTINGS), (manifest.processor, PROCESSOR_SETTINGS)):
        target |= {name: getattr(settings, name) for name in names if getattr(settings, name) is not None}
    if not settings.only_grounding:
        manifest.config["calibration"] = None
    return manifest, adapter


def build_model(settings: TrainSettings, manifest: Manifest, adapter: Path | None) -> tuple[Any, EvqaProcessor]:
    """A `peft.PeftModel` and its processor."""
    model, processor = load_bases(manifest)
    if model.detector is not None and not settings.grounding:
        raise ValueError("a whole checkpoint keeps its grounding head; for Ours-C, start from a preset or an adapter")
    if model.detector is None and settings.only_grounding:
        raise ValueError("only_grounding needs a model with a grounding head")
    if processor.answer_labels and settings.rationale_cue:
        raise ValueError("rationale_cue follows a generated answer, and this model has a classifier")
    torch.manual_seed(settings.seed)
    if adapter:
        adapted = attach_adapter(model, adapter)
        if settings.lora_rank not in (None, rank := adapted.active_peft_config.r):
            raise ValueError(f"training continues this model's LoRA of rank {rank}; for another rank, use a preset")
    else:
        adapted = get_peft_model(model, lora_config(model, settings.lora_rank or DEFAULT_RANK))
    for name, weight in adapted.named_parameters():
        weight.requires_grad_(weight.requires_grad and (not settings.only_grounding or "grounding_head" in name))
    for module in adapted.modules():
        if isinstance(module, torch.nn.Dropout | torch.nn.Dropout1d):
            module.p = settings.dropout
    return adapted, processor
