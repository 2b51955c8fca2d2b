"""Adapters: LoRA on the decoder, and the small heads in full, in peft's format."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn
from transformers.pytorch_utils import Conv1D

from processing.atomic import write_atomically

from .migration_evqa import renamed_tensors
from .modeling_evqa import EvqaModel
from .saving_evqa import ADAPTER_MARK

WEIGHTS, LORA_CONFIG = "adapter_model.safetensors", "adapter_config.json"
PEFT_PREFIX = "base_model.model."
HEADS = ("alignment_head", "answer_head", "cross_modal", "grounding_head")
ROUTERS = ("gate", "router")  # of a mixture of experts, which LoRA would upset


def lora_config(model: EvqaModel, rank: int = 16, alpha: int | None = None, **options: Any) -> Any:
    """A `peft.LoraConfig` that adapts the decoder alone and trains the small heads in full."""
    from peft import LoraConfig

    has_conv1d = any(isinstance(module, Conv1D) for module in model.vlm.get_decoder().modules())
    defaults = {"target_modules": _lora_targets(model), "modules_to_save": _heads(model), "fan_in_fan_out": has_conv1d}
    return LoraConfig(r=rank, lora_alpha=alpha or 2 * rank, **defaults | options)


def _lora_targets(model: EvqaModel) -> str:
    """Every linear layer in the decoder's blocks, by its full name, since the towers have layers of the same names."""
    decoder = model.vlm.get_decoder()
    path = next(name for name, module in model.named_modules() if module is decoder)
    linear = (name for name, module in decoder.named_modules() if isinstance(module, nn.Linear | Conv1D))
    kinds = {name.rpartition(".")[2] for name in linear if re.search(r"\.\d+\.", name)} - set(ROUTERS)
    return rf"{re.escape(path)}\..*\.({'|'.join(sorted(kinds))})"


def _heads(model: EvqaModel) -> list[str]:
    present = {name.rpartition(".")[2] for name, _ in model.named_modules()}
    return [head for head in HEADS if head in present]


def read_lora_config(folder: Path) -> dict[str, Any]:
    try:
        return json.loads((folder / LORA_CONFIG).read_bytes())
    except ValueError as error:
        raise ValueError(f"{folder / LORA_CONFIG}: damaged ({error})") from None


def with_lora(model: EvqaModel, saved: dict[str, Any]) -> Any:
    """A `peft.PeftModel`, as an adapter's whole `LoraConfig` describes it, ready to train."""
    from peft import LoraConfig, get_peft_model

    if str(saved["target_modules"]).startswith(r"decoder\."):  # format 1's name for it
        saved = saved | {"target_modules": _lora_targets(model)}
    # A run may leave out the grounder of the adapter that it continues.
    saved_modules = [name for name in saved.get("modules_to_save") or () if name not in HEADS] + _heads(model)
    own = {"modules_to_save": saved_modules, "inference_mode": False, "base_model_name_or_path": None}
    return get_peft_model(model, LoraConfig.from_peft_type(**saved | own))


def attach_adapter(model: EvqaModel, folder: Path) -> Any:
    """A `peft.PeftModel` with the folder's LoRA and heads."""
    adapted = with_lora(model, read_lora_config(folder))
    load_adapter_weights(adapted, read_tensors(folder / WEIGHTS), folder / WEIGHTS)
    return adapted


def adapter_weights(adapted: Any, state_dict: dict[str, torch.Tensor] | None = None) -> dict[str, torch.Tensor]:
    from peft import get_peft_model_state_dict

    weights = get_peft_model_state_dict(adapted, state_dict, save_embedding_layers=False)
    return {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}


def write_adapter_weights(weights: dict[str, torch.Tensor], file: Path) -> None:
    write_atomically(file, save(weights | {PEFT_PREFIX + ADAPTER_MARK: torch.ones(1)}, {"format": "pt"}))


def read_tensors(file: Path) -> dict[str, torch.Tensor]:
    try:
        return {name: tensor.clone() for name, tensor in load_file(file).items()}  # the file may soon be replaced
    except SafetensorError as error:
        raise ValueError(f"{file}: damaged ({error})") from None


def current_names(model: EvqaModel, weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """An adapter's tensors, of either format, by their names in `model`."""
    renamed = {}
    for name, tensor in weights.items():
        name = name.removeprefix(PEFT_PREFIX)
        for old, new in renamed_tensors(model.config.vlm_config.model_type).items():
            name = re.sub(old, new, name)
        renamed[name] = tensor
    renamed.pop(ADAPTER_MARK, None)
    return renamed


def load_adapter_weights(adapted: Any, weights: dict[str, torch.Tensor], source: Path) -> None:
    from peft import set_peft_model_state_dict

    model = adapted.get_base_model()
    weights = {PEFT_PREFIX + name: tensor for name, tensor in current_names(model, weights).items()}
    # peft would leave a missing tensor at its initial value, drop a spare one, and say nothing.
    expected = adapter_weights(adapted)
    if missing := expected.keys() - weights.keys():
        raise ValueError(f"{source}: lacks {len(missing)} tensors, such as {min(missing)}")
    if spare := {name for name in weights.keys() - expected.keys() if "lora_" in name}:
        raise ValueError(f"{source}: has {len(spare)} tensors that its {LORA_CONFIG} does not, such as {min(spare)}")
    if misfits := [name for name, tensor in expected.items() if weights[name].shape != tensor.shape]:
        raise ValueError(f"{source}: {misfits[0]} has another shape than the adapter's settings give it")
    set_peft_model_state_dict(adapted, {name: weights[name] for name in expected})
