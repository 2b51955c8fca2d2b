"""The configuration of `Grounder`."""

from collections.abc import Mapping
from typing import Any

from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from .open_detectors_evqa import DETECTORS, OwlDetector

__all__ = ["GrounderConfig"]


class GrounderConfig(PreTrainedConfig):
    """
    Args:
        detector_config: OWL-ViT, OWLv2, Grounding DINO or MM-Grounding-DINO.
        candidates: How many of the detector's boxes the head weighs for each phrase.
        word_width: Of the tagger's word vectors, or None for a head that reads only the decoder.
        decoder_width: Of the decoder's states, or None for a head that needs no decoder.
        rivals: How many queries for everyday things each box is also scored against. OWL detectors only.
        gate_floor: What is left of a box's score when the head thinks that the thing is absent.
        judges_presence: Whether the gate was trained on enough absent things to say if a thing is there.
    """

    model_type = "evqa_grounder"
    sub_configs_defaults = {"detector_config": SubConfigSpec(config_class=AutoConfig, model_type="owlvit")}

    detector_config: Any = None
    width: int = 128
    layers: int = 2
    candidates: int = 24
    word_width: int | None = 128
    decoder_width: int | None = None
    rivals: int = 0
    gate_floor: float = 0.0
    judges_presence: bool = False

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        kind = self.detector_config.model_type
        if kind not in DETECTORS:
            raise ValueError(f"the detector is one of {', '.join(DETECTORS)}, not {kind}")
        if self.word_width is None and self.decoder_width is None:
            raise ValueError("the head needs something to read: set word_width, decoder_width or both")
        if self.rivals and DETECTORS[kind] is not OwlDetector:
            raise ValueError(f"rivals need an OWL detector, not {kind}")

    @classmethod
    def from_format_1(cls, config: Mapping[str, Any]) -> "GrounderConfig":
        """`config` is a format-1 `EvqaConfig` as a dictionary. Its head read the decoder alone."""
        return cls(
            detector_config=config["detector_config"],
            width=config.get("grounding_width", 192),
            layers=config.get("grounding_layers", 2),
            candidates=config.get("grounding_candidates", 24),
            word_width=None,
            decoder_width=config["text_config"].get("hidden_size") or config["text_config"]["n_embd"],
            gate_floor=config.get("gate_floor", 0.35),
        )
