"""How a reply is searched for, from Transformers' generation settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList, PreTrainedModel

from .configuration_evqa import MAX_BEAMS, EvqaConfig

SETTINGS = (
    *("max_new_tokens", "min_new_tokens", "num_beams", "length_penalty", "eos_token_id"),
    *("do_sample", "temperature", "top_k", "top_p", "min_p", "top_h", "typical_p", "epsilon_cutoff", "eta_cutoff"),
    *("repetition_penalty", "no_repeat_ngram_size", "exponential_decay_length_penalty", "renormalize_logits"),
    *("bad_words_ids", "sequence_bias", "suppress_tokens", "begin_suppress_tokens", "remove_invalid_values"),
)
# Saved generation configs hold these as a matter of course, and they change no text.
INERT_SETTINGS = ("bos_token_id", "pad_token_id", "use_cache", "transformers_version", "_from_model_config")


@dataclass(frozen=True)
class Search:
    """One beam without sampling is greedy search."""

    end_ids: Sequence[int]
    limit: int
    beams: int = 1
    length_penalty: float = 1.0
    do_sample: bool = False
    processors: LogitsProcessorList = field(default_factory=LogitsProcessorList)


def given_settings(generate_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that `generate`'s keywords make, with those of any `generation_config` among them."""
    settings = dict(generate_kwargs)
    if (generation_config := settings.pop("generation_config", None)) is not None:
        settings = generation_config.to_diff_dict() | settings
    settings = {name: value for name, value in settings.items() if value is not None and name not in INERT_SETTINGS}
    if unknown := settings.keys() - {*SETTINGS, "logits_processor"}:
        raise ValueError(f"the rationale cannot be generated with {sorted(unknown)}; choose among {list(SETTINGS)}")
    if not 1 <= settings.get("num_beams", 1) <= MAX_BEAMS:
        raise ValueError(f"num_beams is from 1 to {MAX_BEAMS}, not {settings['num_beams']}")
    if settings.get("max_new_tokens", 1) < 1:
        raise ValueError(f"max_new_tokens must be at least 1, not {settings['max_new_tokens']}")
    return settings


def rationale_search(vlm: PreTrainedModel, config: EvqaConfig, settings: Mapping[str, Any]) -> Search:
    """`settings`, from `given_settings`, override the config's. An `eos_token_id` ends a reply besides its own."""
    chosen = {
        "max_new_tokens": config.rationale_token_limit,
        "num_beams": config.rationale_beams,
        "length_penalty": config.rationale_length_penalty,
        "top_k": 50,  # as in Transformers, when sampling
        **settings,
    }
    own_processors = chosen.pop("logits_processor", None)
    generation = GenerationConfig()
    vars(generation).update(chosen)
    more_ends = chosen.get("eos_token_id", [])
    end_ids = [*(config.end_token_ids or ()), *([more_ends] if isinstance(more_ends, int) else more_ends)]
    generation._eos_token_tensor = torch.tensor(end_ids, dtype=torch.long, device=vlm.device)
    # The processors see the prompt's last token and the rationale, so penalties on repeats ignore the question.
    processors = vlm._get_logits_processor(generation, 1, logits_processor=own_processors, device=vlm.device)
    return Search(
        end_ids=end_ids,
        limit=generation.max_new_tokens,
        beams=generation.num_beams,
        length_penalty=generation.length_penalty,
        do_sample=bool(generation.do_sample),
        processors=processors,
    )
