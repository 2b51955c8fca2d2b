"""The poster's claims, on `grounded`: python -m benchmarks.claims DATA OUT [--runs ours-e ours-c ...]

Trains each variant with the Ours-E recipe, and scores them in one table, with paired intervals against the first.
Finished runs are kept in OUT and not repeated.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from modeling_evqa.loading import DEFAULT_MODEL
from processing.readers import read_records

from .quality import ENCODER, run

# CLIP and Grounding DINO can take their places again with --backbones.
SMALL_BACKBONES = f"image_encoder=facebook/dinov2-small,question_encoder={ENCODER},detector=google/owlvit-base-patch32"

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--backbones", default=SMALL_BACKBONES, help="the paper preset's")
parser.add_argument("--runs", nargs="+", help="default: all")
parser.add_argument("--epochs", type=float, help="in place of the recipe's")
parser.add_argument("--mixed-precision", help="bf16 trains faster on processors that have it")
parser.add_argument("--limit", type=int, default=10**6, help="score only the first records")
args = parser.parse_args()

paper = ["--preset", "paper", "--backbones", args.backbones]
variants = {
    "ours-e": [],
    "ours-c": ["--no-grounding"],
    "on-question": ["--ground-on", "question"],
    "no-alignment": ["--alignment-weight", 0],
    "from-shipped": ["--model", DEFAULT_MODEL, "--no-reads-decoder"],
    "paper": paper,
    "paper-untrained": [*paper, "--max-steps", 1, "--learning-rate", 1e-12, "--head-learning-rate", 1e-12],
}
train, dev = args.data / "grounded/train.jsonl", [args.data / "grounded/dev.jsonl", "--limit", args.limit]
runs = args.runs or list(variants)
epochs = ["--epochs", args.epochs] if args.epochs else []
precision = ["--mixed-precision", args.mixed_precision] if args.mixed_precision else []
flags = ["--recipe", "ours-e-vqa-e-syn", "--resume", *epochs, *precision]
for name in runs:
    run("train", train, "--out", args.out / name, *flags, *variants[name])
    run("predict", *dev, "--model", args.out / name, "--out", args.out / f"{name}.jsonl")

[(commonest, _)] = Counter(record.answers[0] for record in read_records(train).records).most_common(1)
guesses = [
    json.dumps({"id": record.id, "answer": commonest}) for record in read_records(dev[0], limit=args.limit).records
]
(args.out / "commonest-answer.jsonl").write_text("\n".join(guesses))
files = [args.out / f"{name}.jsonl" for name in [*runs, "commonest-answer"]]
run("evaluate", *dev, "--encoder", ENCODER, "--no-java", "--predictions", *files)
