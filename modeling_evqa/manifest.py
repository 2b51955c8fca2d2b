"""An adapter's manifest: the frozen weights beneath it, and its settings."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from processing.atomic import write_atomically
from processing.chat_evqa import FORMAT_1_PROMPTS
from processing.processing_evqa import EvqaProcessor

from .bases import Base, as_read, as_stored
from .configuration_evqa import FORMAT_VERSION
from .grounder_evqa import GrounderConfig
from .modeling_evqa import EvqaModel
from .presets import head_settings
from .saving_evqa import MANIFEST

FORMAT_1_CONFIG = {"rationale_token_limit": 40}


@dataclass
class Manifest:
    """
    Args:
        bases: The backbones by their role in a preset, or one "checkpoint".
        grounder: The grounding head's settings, from `head_settings`.
        config, processor: The settings that differ from the bases' own.
    """

    bases: dict[str, Base]
    answer_labels: list[str] = field(default_factory=list)
    grounder: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)
    processor: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            if fields["format_version"] <= FORMAT_VERSION:
                return cls.from_stored(fields, folder)
        except (ValueError, TypeError, KeyError) as error:
            raise ValueError(f"{folder / MANIFEST}: damaged ({error})") from None
        raise ValueError(f"{folder}: this adapter has format {fields['format_version']}; upgrade evqa to read it")

    @classmethod
    def from_stored(cls, fields: dict[str, Any], folder: Path) -> "Manifest":
        manifest = cls(**{name: value for name, value in fields.items() if name != "format_version"})
        manifest.bases = {role: as_read(base, folder) for role, base in manifest.bases.items()}
        return manifest.with_format_1_defaults() if fields["format_version"] == 1 else manifest

    def with_format_1_defaults(self) -> "Manifest":
        """With what format 1 left unsaid. A checkpoint beneath it has settings of its own."""
        if "checkpoint" in self.bases:
            return self
        old_head = GrounderConfig.from_format_1({"detector_config": None, "text_config": {"hidden_size": 1}})
        prompts = FORMAT_1_PROMPTS | {"add_special_tokens": False} if "vlm" in self.bases else {}
        config, processor = FORMAT_1_CONFIG | self.config, prompts | self.processor
        return replace(self, grounder=head_settings(old_head), config=config, processor=processor)

    def stored(self, folder: Path) -> dict[str, Any]:
        bases = {role: as_stored(base, folder) for role, base in self.bases.items()}
        return asdict(self) | {"bases": bases, "format_version": FORMAT_VERSION}

    def write(self, folder: Path) -> None:
        write_atomically(folder / MANIFEST, json.dumps(self.stored(folder), indent=2).encode() + b"\n")

    def apply(self, model: EvqaModel, processor: EvqaProcessor) -> None:
        model.config.update(self.config)
        processor.__dict__.update(self.processor)
