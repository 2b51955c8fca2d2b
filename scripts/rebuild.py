"""python -m scripts.rebuild DATA WORK: make all the shipped weights again, in place, from the training files."""

import subprocess
import sys
from pathlib import Path


def main(data: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    first_head, second_stage = work / "head.safetensors", "--pasted 200 --epochs 1 --learning-rate 5e-4 --dropout 0.3"
    second_pass = "--epochs 1 --learning-rate 2.5e-4 --replay 0 --validation-fraction 0"
    steps: list[list[str | Path]] = [
        ["scripts.grounder.parse", data, work / "parsed.jsonl"],
        ["scripts.grounder.train_tagger", data, work / "parsed.jsonl", "processing/tagger"],
        ["scripts.grounder.train_head", data, work],
        [
            "scripts.grounder.train_head",
            data,
            work,
            "--start",
            first_head,
            *second_stage.split(),
            "--seed",
            "5",
            "--out",
            "head2.safetensors",
        ],
        ["scripts.shipping", "head", work / "head2.safetensors"],
        ["scripts.answerer.write_records", data, work],
        ["evqa_cli", "train", work / "records.jsonl", "--recipe", "shipped", "--out", work / "lora", "--resume"],
        ["scripts.shipping", "adapter", work / "lora"],
        ["scripts.answerer.fit_support", data],
        ["scripts.answerer.rebalance", work],
        [
            "evqa_cli",
            "train",
            work / "rebalanced.jsonl",
            "--out",
            work / "rebalanced",
            "--resume",
            *second_pass.split(),
        ],
        ["scripts.shipping", "adapter", work / "rebalanced"],
    ]
    for step in steps:
        subprocess.run([sys.executable, "-m", *step], cwd=Path(__file__).parent.parent, check=True)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
