"""Fine-tuning: python benchmarks/training.py DATA {small,speed}

small: a 50-row CSV that teaches three made-up answers, with default settings, scored on new photos.
speed: three epochs of `evqa train`, with empty caches, beside examples/finetune_with_trainer.py.
"""

import argparse
import csv
import json
import os
import sys
import tempfile
from itertools import zip_longest
from pathlib import Path

from processes import EVQA, run

from processing.readers import read_records
from processing.synthesis import CocoFile, write_records

MADE_UP = {"cat": "blicket", "train": "wug", "pizza": "toma"}
QUESTION = "Which bin does this go in?"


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


def speed(data: Path, scratch: Path, count: int) -> None:
    records = scratch / "records.jsonl"
    write_records(read_records(data / "grounded/train.jsonl", limit=count).records, records)
    settings = ["--epochs", 3, "--batch-size", 16, "--validation-fraction", 0]
    ours = run([*EVQA, "train", records, "--out", scratch / "ours", *settings])
    plain = run(
        [sys.executable, Path(__file__).parent.parent / "examples/finetune_with_trainer.py", records, scratch / "plain"]
    )
    print(f"{count} records: evqa train {ours.seconds:.0f} s, Trainer {plain.seconds:.0f} s")
    print(f"Ratio: {plain.seconds / ours.seconds:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("case", choices=["small", "speed"])
    parser.add_argument("--records", type=int, default=200)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HF_ASSETS_CACHE"] = str(Path(folder, "cache"))
        if args.case == "small":
            small(args.data.resolve(), Path(folder))
        else:
            speed(args.data.resolve(), Path(folder), args.records)
