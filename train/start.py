"""The model that a run starts from, with LoRA attached and the manifest that its adapter will carry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel, get_peft_model
from transformers import BitsAndBytesConfig

from modeling_evqa import EvqaProcessor, lora_config, preset_backbones
from modeling_evqa.adapters import attach_adapter, read_lora_config, with_lora
from modeling_evqa.bases import describe_base
from modeling_evqa.loading import (
    is_adapter,
    is_plain,
    load_bases,
    load_shipped_head,
    manifest_on_shipped_grounder,
    model_digest,
    model_folder,
    read_companions,
)
from modeling_evqa.manifest import Manifest
from processing.records import Record

from .data import answer_labels
from .settings import TrainSettings

DEFAULT_RANK = 16
CONFIG_SETTINGS = ("alignment_weight", "box_threshold", "merge_patches", "rationale_beams", "rationale_length_penalty")
PROCESSOR_SETTINGS = ("ground_on", "rationale_cue", "use_findings")
# What the default model of format 1 had, which its unfinished runs did not record.
FORMAT_1_DEFAULT_CONFIG = {"box_threshold": 0.05, "rationale_beams": 3, "rationale_length_penalty": 2.0}
FORMAT_1_DEFAULT_PROCESSOR = {"rationale_cue": "\nBecause"}
# The towers stay exact, so that the cached features are those that the finished model will see.
UNQUANTISED = [r".*(vision_\w+|visual|connector|multi_modal_projector)", "lm_head"]


@dataclass
class Start:
    """A run never stacks one adapter on another: it continues `adapter`, if there is one."""

    manifest: Manifest
    digest: str | list[str]
    adapter: Path | None = None
    lora: dict[str, Any] | None = None  # the `LoraConfig` to continue
    takes_shipped_head: bool = False


def starting_point(settings: TrainSettings, records: Sequence[Record]) -> Start:
    start = _from_preset(settings, records) if settings.preset else _from_model(settings)
    if not settings.grounding:
        start.manifest.bases.pop("detector", None)
    if settings.reads_decoder is not None:
        if start.takes_shipped_head:
            start.manifest.grounder["reads_decoder"] = settings.reads_decoder
        elif settings.reads_decoder != start.manifest.grounder.get("reads_decoder"):
            raise ValueError("a trained model keeps its grounding head's inputs; set reads_decoder on bare backbones")
    start.digest = start.digest or [base["sha256"] for base in start.manifest.bases.values()]
    _apply_settings(start.manifest, settings)
    return start


def resumed_start(start: Start, saved_run: dict[str, Any], settings: TrainSettings, out: Path) -> Start:
    """As it was when the run began, whatever has shipped since. Its checkpoint holds all that it trains."""
    if saved_run["format_version"] > 1:
        manifest = Manifest.from_stored(saved_run["manifest"], out)
        manifest.bases |= {role: base for role, base in start.manifest.bases.items() if "folder" in base}
        return replace(
            start,
            manifest=manifest,
            adapter=start.adapter if settings.model else None,
            lora=saved_run["lora"],
            takes_shipped_head=False,
        )
    if settings.model:
        return start
    manifest = Manifest(start.manifest.bases, start.manifest.answer_labels)
    if not settings.preset:
        manifest.config, manifest.processor = dict(FORMAT_1_DEFAULT_CONFIG), dict(FORMAT_1_DEFAULT_PROCESSOR)
    _apply_settings(manifest, settings)
    return Start(manifest.with_format_1_defaults(), start.digest)


def _from_preset(settings: TrainSettings, records: Sequence[Record]) -> Start:
    chosen = {**(settings.backbones or {}), **({} if settings.grounding else {"detector": None})}
    bases = {role: describe_base(name) for role, name in preset_backbones(settings.preset or "", chosen).items()}
    manifest = manifest_on_shipped_grounder(bases)
    manifest.answer_labels = answer_labels(records) if settings.preset == "paper" else []
    return Start(manifest, [], takes_shipped_head=True)


def _from_model(settings: TrainSettings) -> Start:
    folder = model_folder(settings.model)
    if is_adapter(folder):
        return Start(Manifest.read(folder), model_digest(folder), folder, read_lora_config(folder))
    base = describe_base(settings.model or str(folder))
    if is_plain(folder):
        return Start(manifest_on_shipped_grounder({"vlm": base}), [], takes_shipped_head=True)
    return Start(Manifest({"checkpoint": base}), [])


def _apply_settings(manifest: Manifest, settings: TrainSettings) -> None:
    for target, names in ((manifest.config, CONFIG_SETTINGS), (manifest.processor, PROCESSOR_SETTINGS)):
        target |= {name: getattr(settings, name) for name in names if getattr(settings, name) is not None}
    if not settings.only_grounding:
        manifest.config["calibration"] = None


def build_model(
    settings: TrainSettings, start: Start, device: torch.device, dtype: torch.dtype
) -> tuple[PeftModel, EvqaProcessor]:
    """The frozen weights load straight into `dtype`, on `device`. What trains is float32."""
    model, processor = load_bases(start.manifest, dtype, _vlm_options(settings, device, dtype))
    if model.grounder is not None and not settings.grounding:
        raise ValueError("a whole checkpoint keeps its grounding head; for Ours-C, start from a preset or an adapter")
    if model.grounder is None and settings.only_grounding:
        raise ValueError("only_grounding needs a model with a grounding head")
    if processor.answer_labels and settings.rationale_cue:
        raise ValueError("rationale_cue follows a generated answer, and this model has a classifier")
    if start.takes_shipped_head:
        load_shipped_head(model, start.manifest)
    if settings.activation_checkpointing:
        model.vlm.activation_checkpointing_enable({"use_reentrant": False})

    torch.manual_seed(settings.seed)
    if start.adapter:
        read_companions(model, processor, start.adapter)
        adapted = attach_adapter(model, start.adapter)
    elif start.lora:
        adapted = with_lora(model, start.lora)
    else:
        adapted = get_peft_model(model, lora_config(model, settings.lora_rank or DEFAULT_RANK))
    if settings.lora_rank not in (None, rank := adapted.active_peft_config.r):
        raise ValueError(f"training continues this model's LoRA of rank {rank}; for another rank, use a preset")
    for name, weight in adapted.named_parameters():
        weight.requires_grad_(weight.requires_grad and (not settings.only_grounding or "grounding_head" in name))
    for name, module in adapted.named_modules():
        if isinstance(module, torch.nn.Dropout | torch.nn.Dropout1d) and "lora_dropout" not in name:
            module.p = settings.dropout
    return adapted, processor


def _vlm_options(settings: TrainSettings, device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
    options: dict[str, Any] = {"device_map": device} if device.type != "cpu" or settings.quantization else {}
    if settings.quantization:
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=settings.quantization == "4bit",
            load_in_8bit=settings.quantization == "8bit",
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=dtype,
            bnb_4bit_quant_storage=dtype,  # as FSDP needs
            llm_int8_skip_modules=UNQUANTISED,
        )
    return options
