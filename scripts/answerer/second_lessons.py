"""python -m scripts.answerer.rebalance WORK: write WORK/rebalanced.jsonl, for the LoRA's short second pass.

The first pass has more false premises than true ones in the same wordings, so that refusing is learnt quickly. That
leaves the model too ready to say "none". Here they are rare, as among users' questions.
"""

import json
import random
import sys
from pathlib import Path

COUNTS = {"true-premise": 280, "false-premise": 40, "blank": 16, "vqa-x": 200, "count": 40, "side": 32, "check": 32}


def main(work: Path) -> None:
    lines = (work / "records.jsonl").read_text(encoding="utf-8").splitlines(keepends=True)
    generator, chosen = random.Random(0), []
    for kind, count in COUNTS.items():
        chosen += generator.sample([line for line in lines if json.loads(line)["id"].startswith(f"{kind} ")], count)
    (work / "rebalanced.jsonl").write_text("".join(chosen), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
