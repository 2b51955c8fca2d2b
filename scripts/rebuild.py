"""python -m scripts.rebuild DATA WORK: make all the shipped weights again, in place, from the training files."""

import subprocess
import sys
from pathlib import Path
from typing import Any


def main(data: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    second_head = "--pasted 200 --epochs 1 --learning-rate 5e-4 --dropout 0.3 --seed 5 --out head2.safetensors"
    steps: list[list[Any]] = [
        ["scripts.grounder.parse", data, work / "parsed.jsonl"],
        ["scripts.grounder.train_tagger", data, work / "parsed.jsonl", "processing/tagger"],
        ["scripts.grounder.train_head", data, work],
        ["scripts.grounder.train_head", data, work, "--start", work / "head.safetensors", *second_head.split()],
        ["scripts.shipping", "head", work / "head2.safetensors"],
        ["scripts.answerer.write_records", data, work],
        ["evqa_cli", "train", work / "records.jsonl", "--recipe", "shipped", "--out", work / "lora", "--resume"],
        ["scripts.shipping", "adapter", work / "lora"],
        ["scripts.answerer.prefer", data, work],
        ["scripts.shipping", "weights", work / "preferred"],
        ["scripts.answerer.fit_support", data],
    ]
    for step in steps:
        subprocess.run([sys.executable, "-m", *step], cwd=Path(__file__).parent.parent, check=True)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
