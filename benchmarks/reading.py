"""python -m benchmarks.reading DATA OUT: a blind reading of 100 results beside the untrained backbone's.

The first run writes OUT/reading/items.jsonl, in which the systems are shuffled, and the photos on numbered sheets.
A judge then writes OUT/reading/labels.jsonl, with a line such as {"item": "7a", "true": true, "supports": false} for
each reply, and the second run counts them.
"""

import argparse
import json
import random
from pathlib import Path
from string import ascii_lowercase

from PIL import Image, ImageDraw, ImageOps

from .quality import CONFIDENT, Benchmark
from .systems import System, share

SAMPLE = {"vqa-x": 50, "a-okvqa": 25, "grounded": 25}
CELL = 640  # pixels; a sheet has four


def write_sheets(photos: list[str], folder: Path) -> None:
    for first in range(0, len(photos), 4):
        sheet = Image.new("RGB", (2 * CELL, 2 * CELL), "white")
        for place, photo in enumerate(photos[first : first + 4]):
            left, top = place % 2 * CELL, place // 2 * CELL
            sheet.paste(ImageOps.contain(Image.open(photo), (CELL - 8, CELL - 36)), (left, top + 32))
            ImageDraw.Draw(sheet).text((left + 4, top), str(first + place), "black", font_size=28)
        sheet.save(folder / f"sheet-{first:02d}.png")


def main(data: Path, out: Path, also: list[str]) -> None:
    benchmark, folder, shuffler = Benchmark(data, out, None), out / "reading", random.Random(1)
    folder.mkdir(parents=True, exist_ok=True)
    systems = [benchmark.ours, benchmark.bare, *(System(Path(model).name, out, model) for model in also)]
    items, photos, replies = [], [], {}
    for name, count in SAMPLE.items():
        rows = random.Random(0).sample(benchmark.rows(name), count)
        results = {system.name: system.results(name, rows) for system in systems}
        for index, row in enumerate(rows):
            item = {"photo": len(photos), "question": row["question"]}
            for letter, system in zip(ascii_lowercase, shuffler.sample(list(results), len(results)), strict=False):
                result = results[system][index]
                item[letter] = {"answer": result["answer"], "rationale": result["rationale"].lower().rstrip(".")}
                replies[f"{len(photos)}{letter}"] = system, result
            items.append(json.dumps(item) + "\n")
            photos.append(row["image"])
    (folder / "items.jsonl").write_text("".join(items), encoding="utf-8")
    write_sheets(photos, folder)
    if not (folder / "labels.jsonl").exists():
        return
    labels = [json.loads(line) for line in (folder / "labels.jsonl").read_text(encoding="utf-8").splitlines()]
    for system in results:
        own = [(label, replies[label["item"]][1]) for label in labels if replies[label["item"]][0] == system]
        print(f"{system}: true {share([label['true'] for label, _ in own])}")
        print(f"  true and supporting {share([label['true'] and label['supports'] for label, _ in own])}")
        for is_true in (True, False):
            flags = [bool(result["unsupported"]) for label, result in own if label["true"] == is_true]
            print(f"  flagged, of the {is_true} ones: {share(flags)}")
        misleading = [not label["true"] and result["score"] >= CONFIDENT for label, result in own]
        print(f"  false, with a score of {CONFIDENT} or more: {share(misleading)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--also", nargs="+", default=[], metavar="MODEL", help="further models to judge")
    main(**vars(parser.parse_args()))
