"""The chain with optimum-intel's SmolVLM, for speed.py's --optimum-python: it answers one line of JSON at a time.

It needs its own environment: pip install "optimum-intel[openvino]" "transformers<5"
It does not use torchvision, so uninstall that if it fails to import.
"""

import json
import sys
from typing import Any

import torch
from chain import VLM, Chain
from PIL import Image

sys.modules["openvino_telemetry"] = None  # or OpenVINO reports its use

from optimum.intel import OVModelForVisualCausalLM  # noqa: E402


class OptimumChain(Chain):
    def load_vlm(self) -> Any:
        vlm = OVModelForVisualCausalLM.from_pretrained(VLM, export=True)
        self.run_tower = vlm.get_vision_embeddings
        return vlm

    def encode(self, pixel_values: torch.Tensor) -> dict[str, Any]:
        """Its `generate` takes only pixels, so the tower is replaced by what it gave for these."""
        features = self.run_tower(pixel_values, input_ids=None)
        self.vlm.get_vision_embeddings = lambda _, input_ids, **__: features if input_ids.shape[1] > 1 else None
        return {"pixel_values": pixel_values}


chain = OptimumChain()
for line in sys.stdin:
    photo, question = json.loads(line)
    print("result", json.dumps(chain([Image.open(photo).convert("RGB")], [question])), flush=True)
