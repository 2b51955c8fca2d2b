"""A pipeline is pickled as where it came from, so that `Dataset.map` and worker processes need not copy weights."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from torch import nn

from processing.processor_files_evqa import SETTINGS

from .configuration_evqa import EvqaConfig
from .pipeline_evqa import EvqaPipeline

CONFIG_SETTINGS = [name for name in EvqaConfig.__annotations__ if not name.endswith("_config")]


def weights_state(modules: Iterable[nn.Module]) -> list[tuple[int, int]]:
    """Changes when a weight is added, replaced, moved or updated."""
    return [(weight.data_ptr(), weight._version) for module in modules for weight in module.parameters()]


class Source:
    def __init__(self, pipe: EvqaPipeline, load: Callable[[], EvqaPipeline], folder: Path) -> None:
        self.load, self.folder = load, folder
        self.files, self.parts = _stamps(folder), _parts_state(pipe)

    def reduce(self, pipe: EvqaPipeline) -> tuple[Any, ...] | None:
        """None where loading it again would give another model."""
        if self.files != _stamps(self.folder) or self.parts != _parts_state(pipe):
            return None
        settings = {
            "config": {name: getattr(pipe.model.config, name) for name in CONFIG_SETTINGS},
            "generation_config": pipe.model.generation_config,
            "processor": {name: getattr(pipe.processor, name) for name in SETTINGS},
            "files": self.files,  # so that a model trained again in the same folder has another hash
        }
        return _restore, (self.load, settings)


def _stamps(folder: Path) -> list[tuple[str, int, int]]:
    files = sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")])
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _parts_state(pipe: EvqaPipeline) -> tuple[Any, ...]:
    return weights_state([pipe.model]), pipe.processor.image_processor.to_dict()


def _restore(load: Callable[[], EvqaPipeline], settings: dict[str, Any]) -> EvqaPipeline:
    pipe = load()
    pipe.model.config.update(settings["config"])
    pipe.model.generation_config = settings["generation_config"]
    pipe.processor.__dict__.update(settings["processor"])
    return pipe
