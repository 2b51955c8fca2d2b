"""Put trained weights into the shipped model.

python -m scripts.shipping head HEAD.safetensors
python -m scripts.shipping adapter FOLDER
python -m scripts.shipping weights FOLDER
"""

import shutil
import sys
from pathlib import Path

from modeling_evqa.adapters import PEFT_PREFIX, WEIGHTS, read_tensors, write_adapter_weights
from modeling_evqa.grounder_evqa import GrounderConfig
from modeling_evqa.loading import DEFAULT_MODEL, HEAD_PREFIX
from modeling_evqa.manifest import Manifest
from modeling_evqa.presets import head_settings
from processing.processing_evqa import EvqaProcessor

BOX_THRESHOLD = 0.2
# Chosen on 129 training questions that the LoRA never saw; docs/weights.md has the figures.
DECODING = {"rationale_beams": 4, "rationale_length_penalty": 1.0}
SUPPORT_PENALTY = 1.0  # not fitted: too few of the model's own rationales are in doubt


def swap_head(adapter: Path, head_file: Path, config: GrounderConfig, box_threshold: float) -> None:
    """`head_file` holds a `grounding_head.state_dict()`. The whole adapter is then stored in float16."""
    prefix = PEFT_PREFIX + HEAD_PREFIX
    kept = {name: tensor for name, tensor in read_tensors(adapter / WEIGHTS).items() if not name.startswith(prefix)}
    head = {prefix + name: tensor for name, tensor in read_tensors(head_file).items()}
    write_adapter_weights({name: tensor.half() for name, tensor in (kept | head).items()}, adapter / WEIGHTS)
    manifest = Manifest.read(adapter)
    manifest.grounder = head_settings(config)
    manifest.config["box_threshold"] = box_threshold
    manifest.write(adapter)


def ship_weights(adapter: Path) -> None:
    """An adapter's LoRA and heads, in float16, under the shipped settings."""
    weights = {name: tensor.half() for name, tensor in read_tensors(adapter / WEIGHTS).items()}
    write_adapter_weights(weights, DEFAULT_MODEL / WEIGHTS)


def ship_adapter(run: Path) -> None:
    """The weights and the settings of a finished `evqa train`."""
    ship_weights(run)
    shutil.copy(run / "adapter_config.json", DEFAULT_MODEL)
    manifest = Manifest.read(run)
    manifest.processor.pop("answer_spellings", None)  # annotators' stray capitals, not codes to keep
    refusal = EvqaProcessor.from_pretrained(run).answer_ids("none")
    manifest.config |= DECODING | {"refusal_token_id": refusal[0], "support_penalty": SUPPORT_PENALTY}
    manifest.write(DEFAULT_MODEL)


if __name__ == "__main__":
    part, source = sys.argv[1], Path(sys.argv[2])
    if part == "head":
        head = GrounderConfig(rivals=len(read_tensors(source)["rivals"]), judges_presence=True)
        swap_head(DEFAULT_MODEL, source, head, BOX_THRESHOLD)
    else:
        {"adapter": ship_adapter, "weights": ship_weights}[part](source)
