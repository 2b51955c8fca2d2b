"""Visual question answering that shows its reasons. Importing this registers the Auto classes and the task."""

from . import _neighbours  # noqa: F401

# isort: split
from transformers import AutoConfig, AutoModel, AutoProcessor
from transformers.pipelines import PIPELINE_REGISTRY

from processing.processing_evqa import EvqaProcessor

from .adapters import lora_config
from .configuration_evqa import TASK, EvqaConfig
from .loading import load_model, load_pipeline
from .modeling_evqa import EvqaModel
from .outputs_evqa import EvqaGeneration, EvqaOutput
from .pipeline_evqa import EvqaPipeline
from .presets import assemble, preset_backbones

__all__ = [
    "EvqaConfig",
    "EvqaGeneration",
    "EvqaModel",
    "EvqaOutput",
    "EvqaPipeline",
    "EvqaProcessor",
    "assemble",
    "load_model",
    "load_pipeline",
    "lora_config",
    "preset_backbones",
]

AutoConfig.register(EvqaConfig.model_type, EvqaConfig, exist_ok=True)
AutoModel.register(EvqaConfig, EvqaModel, exist_ok=True)
AutoProcessor.register(EvqaConfig, EvqaProcessor, exist_ok=True)
PIPELINE_REGISTRY.register_pipeline(TASK, pipeline_class=EvqaPipeline, pt_model=AutoModel, type="multimodal")

# Saved folders then carry their code, and load without this package.
EvqaConfig.register_for_auto_class()
EvqaModel.register_for_auto_class("AutoModel")
EvqaProcessor.register_for_auto_class()
