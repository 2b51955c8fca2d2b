"""Put a trained grounding head into the shipped model: python -m scripts.shipping HEAD.safetensors BOX_THRESHOLD"""

import sys
from pathlib import Path

from modeling_evqa.adapters import PEFT_PREFIX, WEIGHTS, read_tensors, write_adapter_weights
from modeling_evqa.grounder_evqa import GrounderConfig
from modeling_evqa.loading import DEFAULT_MODEL, HEAD_PREFIX
from modeling_evqa.manifest import Manifest
from modeling_evqa.presets import head_settings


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


if __name__ == "__main__":
    file = Path(sys.argv[1])
    swap_head(
        DEFAULT_MODEL,
        file,
        GrounderConfig(rivals=len(read_tensors(file)["rivals"]), judges_presence=True),
        float(sys.argv[2]),
    )
