"""Registers the Auto classes and the task, for checkpoints and for the adapter folders that `evqa train` writes."""

from typing import Any

import transformers.models.auto.auto_factory
import transformers.pipelines
from transformers import AutoConfig, AutoModel, AutoProcessor
from transformers.utils import CONFIG_NAME, cached_file, find_adapter_config_file

from processing.processing_evqa import EvqaProcessor

from .configuration_evqa import TASK, EvqaConfig
from .loading import load_model, model_folder
from .modeling_evqa import EvqaModel
from .pickling import CONFIG_SETTINGS
from .pipeline_evqa import EvqaPipeline
from .saving_evqa import MANIFEST

# What the Auto classes add to a call, and an adapter has no use for.
PLUMBING = ("_from_auto", "_from_pipeline", "adapter_kwargs", "name_or_path", "trust_remote_code", "use_safetensors")


def register() -> None:
    AutoConfig.register(EvqaConfig.model_type, EvqaConfig, exist_ok=True)
    AutoModel.register(EvqaConfig, EvqaModel, exist_ok=True)
    AutoProcessor.register(EvqaConfig, EvqaProcessor, exist_ok=True)
    transformers.pipelines.PIPELINE_REGISTRY.register_pipeline(
        TASK, pipeline_class=EvqaPipeline, pt_model=AutoModel, type="multimodal"
    )
    # Saved folders then carry their code, and load without this package.
    EvqaConfig.register_for_auto_class()
    EvqaModel.register_for_auto_class("AutoModel")
    EvqaProcessor.register_for_auto_class()

    EvqaModel.adapter_loader = staticmethod(_load_adapter)
    # On the Hub, these two swap any adapter for the one base model that peft's config names, and ours has several.
    for module in (transformers.pipelines, transformers.models.auto.auto_factory):
        module.find_adapter_config_file = _find_foreign_adapter_config


def _find_foreign_adapter_config(model_id: str, **hub: Any) -> str | None:
    found = find_adapter_config_file(model_id, **hub)
    quiet = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
    if not (found and cached_file(model_id, MANIFEST, **hub, **quiet)):
        return found
    if not cached_file(model_id, CONFIG_NAME, **hub, **quiet):
        raise ValueError(f"{model_id}: this adapter has no {CONFIG_NAME}; open it with modeling_evqa.load_pipeline")
    return None


def _load_adapter(name: str, config: EvqaConfig | None = None, **options: Any) -> EvqaModel:
    """`EvqaModel.from_pretrained` for an adapter. `config` is its config.json, with whatever the caller overrode."""
    overrides = {key: options.pop(key) for key in CONFIG_SETTINGS if key in options}
    options = {key: value for key, value in options.items() if value and key not in PLUMBING}
    if dtype := options.pop("torch_dtype", None):
        options.setdefault("dtype", dtype)
    if options.get("dtype") == "auto":  # as it was trained and as it would be exported, not as its backbone is stored
        del options["dtype"]
    if config is not None:
        options.setdefault("attn_implementation", config._attn_implementation)
        hub = {key: options[key] for key in ("revision", "token", "cache_dir", "local_files_only") if key in options}
        saved = EvqaConfig.from_pretrained(model_folder(name, **hub))
        overrides |= {
            key: getattr(config, key) for key in CONFIG_SETTINGS if getattr(config, key) != getattr(saved, key)
        }
    model = load_model(name, **options)[0]
    model.config.update(overrides)
    return model
