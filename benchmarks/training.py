"""Fine-tuning: python benchmarks/training.py DATA {small,speed}

small: a 50-row CSV that teaches three made-up answers, with default settings, scored on new photos.
speed: three epochs of `evqa train`, with empty caches, beside examples/finetune_with_trainer.py.
"""

import argparse
import csv
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from itertools import zip_longest
from pathlib import Path
from typing import Any

from processes import EVQA, run

from processing.readers import read_records
from processing.synthesis import CocoFile, write_records

MADE_UP = {"cat": "blicket", "train": "wug", "pizza": "toma"}
QUESTION = "Which bin does this go in?"
EXAMPLE = Path(__file__).parent.parent / "examples/finetune_with_trainer.py"
EPOCHS, BATCH_SIZE = 3, 16  # as in the example


def write_sheet(data: Path, split: str, rows: int, sheet: Path) -> None:
    """Photos whose largest object is of one of the three kinds, in turn."""
    photos = [photo for photo in CocoFile(data / f"coco/instances_{split}.json").photos.values() if photo.objects]
    largest = [
        (photo, max(photo.objects, key=lambda item: item.area * (item.label in MADE_UP or 0.3))) for photo in photos
    ]
    kinds = [
        [[photo.file_name, QUESTION, MADE_UP[kind]] for photo, item in largest if item.label == kind]
        for kind in MADE_UP
    ]
    with sheet.open("w", newline="") as stream:
        mixed = [row for turn in zip_longest(*kinds) for row in turn if row]
        csv.writer(stream).writerows([["image", "question", "answer"], *mixed[:rows]])


def small(data: Path, scratch: Path) -> None:
    write_sheet(data, "train", 50, scratch / "train.csv")
    write_sheet(data, "dev", 30, scratch / "new.csv")
    images = ["--images", data / "images"]
    trained = run([*EVQA, "train", scratch / "train.csv", "--out", scratch / "model", *images])
    scored = run([*EVQA, "evaluate", scratch / "new.csv", "--model", scratch / "model", "--json", *images])
    count = len((scratch / "new.csv").read_text().splitlines()) - 1
    print(f"Trained in {trained.seconds:.0f} s and {trained.gigabytes:.1f} GB")
    print(f"Accuracy on {count} new photos: {json.loads(scored.output)['accuracy']:.1f}")


def speed(data: Path, scratch: Path, count: int, trainer_steps: int | None) -> None:
    records = scratch / "records.jsonl"
    write_records(read_records(data / "grounded/train.jsonl", limit=count).records, records)
    settings = ["--epochs", EPOCHS, "--batch-size", BATCH_SIZE, "--validation-fraction", 0]
    ours = run([*EVQA, "train", records, "--out", scratch / "ours", *settings])
    plain = trainer_seconds([sys.executable, EXAMPLE, records, scratch / "plain"], count, trainer_steps)
    print(f"{count} records: evqa train {ours.seconds:.0f} s in {ours.gigabytes:.1f} GB, Trainer {plain:.0f} s")
    print(f"Ratio: {plain / ours.seconds:.2f}")


def trainer_seconds(command: list[Any], count: int, timed_steps: int | None) -> float:
    """With `timed_steps`, it is stopped after those, and the rest are taken to be as long: it keeps nothing."""
    if timed_steps is None:
        return run(command).seconds
    total = EPOCHS * math.ceil(count / BATCH_SIZE)
    start, output, began = time.perf_counter(), b"", None
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while f" {timed_steps}/{total} [".encode() not in output:  # its progress bar
            if not (more := process.stderr.read1()):
                raise SystemExit(output.decode())
            output += more
            if began is None and f" 0/{total} [".encode() in output:
                began = time.perf_counter()
        process.kill()
    return began - start + (time.perf_counter() - began) / timed_steps * EPOCHS * count / BATCH_SIZE


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("case", choices=["small", "speed"])
    parser.add_argument("--records", type=int, default=200)
    parser.add_argument("--trainer-steps", type=int, help="time only Trainer's first steps, and project the rest")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HF_ASSETS_CACHE"] = str(Path(folder, "cache"))
        if args.case == "small":
            small(args.data.resolve(), Path(folder))
        else:
            speed(args.data.resolve(), Path(folder), args.records, args.trainer_steps)
