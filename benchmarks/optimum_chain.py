"""The chain with optimum-intel's SmolVLM, for speed.py's --optimum-python: it answers one line of JSON at a time.

It needs its own environment: pip install "optimum-intel[openvino]" "transformers<5" torchvision
"""

import json
import runpy
import sys
from typing import Any

from PIL import Image

sys.modules["openvino_telemetry"] = None  # or OpenVINO reports its use

from optimum.intel import OVModelForVisualCausalLM  # noqa: E402

peer = runpy.run_path(sys.argv[1])
chain = peer["Chain"](dtype=sys.argv[2])
chain.reader = OVModelForVisualCausalLM.from_pretrained(peer["READER"], export=True)
chain.stock = True  # passes pixels in every turn, as this reader needs; the processor still makes one tile
encode, seen = chain.reader.get_vision_embeddings, []


def encode_once(pixel_values: Any, input_ids: Any, **options: Any) -> Any:
    seen[:] = seen or [encode(pixel_values, input_ids, **options)]
    return seen[0] if input_ids.shape[1] > 1 else None


chain.reader.get_vision_embeddings = encode_once
for line in sys.stdin:
    seen.clear()
    image, question = json.loads(line)
    print("result", json.dumps(chain([Image.open(image).convert("RGB")], [question])), flush=True)
