"""Visual question answering that shows its reasons. Importing this registers the Auto classes and the task."""

from . import _neighbours  # noqa: F401

# isort: split
from processing.processing_evqa import EvqaProcessor

from .adapters import lora_config
from .auto import register
from .configuration_evqa import EvqaConfig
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

register()
