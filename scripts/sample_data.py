"""The training files of the sample data, and which of their photos each stage may learn from."""

import json
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from PIL import Image

GENOME_PROBE_PHOTOS = 100
SMALL_COPY = 256  # pixels: most of the training photos are stretched copies of this size or less


def shuffle_key(photo: Path) -> int:
    return zlib.crc32(photo.stem.encode())


def is_held_out(photo: Path) -> bool:
    """A fifth of the photos, which the grounder never sees: its findings on them are as noisy as on a user's."""
    return shuffle_key(photo) % 5 == 0


@cache
def is_full_size(photo: Path) -> bool:
    with Image.open(photo) as image:
        return max(image.size) > SMALL_COPY


@dataclass
class SampleData:
    root: Path

    def json(self, name: str) -> Any:
        return json.loads((self.root / name).read_text(encoding="utf-8"))

    def lines(self, name: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (self.root / name).read_text(encoding="utf-8").splitlines()]

    def by_photo(self, name: str) -> dict[Path, list[dict[str, Any]]]:
        """The rows of a JSON Lines file, with the photos in a fixed random order."""
        folder, rows = (self.root / name).parent, defaultdict(list)
        for row in self.lines(name):
            photo = self.coco_photo(row["image_id"]) if "image_id" in row else (folder / row["image"]).resolve()
            rows[photo].append(row)
        return {photo: rows[photo] for photo in sorted(rows, key=shuffle_key)}

    def coco_photo(self, image_id: int | str) -> Path:
        return self.root / "images" / f"{int(image_id):012d}.jpg"

    def coco_boxes(self, split: str = "train") -> dict[Path, dict[str, list[list[float]]]]:
        """Each photo's [x0, y0, x1, y1] boxes, by category."""
        file = self.json(f"coco/all-instances_{split}.json")
        names = {category["id"]: category["name"] for category in file["categories"]}
        photos = sorted((self.coco_photo(image["id"]) for image in file["images"]), key=shuffle_key)
        boxes: dict[Path, dict[str, list[list[float]]]] = {photo: {} for photo in photos}
        for item in file["annotations"]:
            x, y, width, height = item["bbox"]
            found = boxes[self.coco_photo(item["image_id"])].setdefault(names[item["category_id"]], [])
            found.append([x, y, x + max(width, 1), y + max(height, 1)])
        return boxes

    @cached_property
    def coco_captions(self) -> dict[Path, list[str]]:
        captions = defaultdict(list)
        for item in self.json("coco/captions_train.json")["annotations"]:
            captions[self.coco_photo(item["image_id"])].append(" ".join(item["caption"].split()))
        return dict(captions)

    @cached_property
    def genome(self) -> dict[Path, dict[str, Any]]:
        """Visual Genome's photos, less those set aside for probes."""
        photos = list(self.by_photo("genome/train.jsonl").items())
        return {photo: rows[0] for photo, rows in photos[GENOME_PROBE_PHOTOS:]}

    @cached_property
    def genome_probes(self) -> dict[Path, dict[str, Any]]:
        """The photos that nothing trains on."""
        photos = list(self.by_photo("genome/train.jsonl").items())
        return {photo: rows[0] for photo, rows in photos[:GENOME_PROBE_PHOTOS]}
