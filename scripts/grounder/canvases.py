"""Pictures that the data sets lack: blank ones, and photos within a wide or tall margin, as in screenshots."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from processing.labels_evqa import Label

from .examples import Box, Example

BLANK_PHOTOS = 16
GREYS = [(0, 0, 0), (255, 255, 255), (128, 128, 128)]


class Canvas(NamedTuple):
    file: Path
    photo: Path
    corner: tuple[int, int]

    def moved(self, example: Example) -> Example:
        """An example about the photo, as one about the canvas."""
        labels = {}
        for phrase, label in example.labels.items():
            boxes: list[Box] = [
                [value + shift for value, shift in zip(box, self.corner * 2, strict=True)] for box in label.boxes
            ]
            labels[phrase] = Label(label.presence, boxes)
        return example._replace(labels=labels)


def blank_photos(folder: Path) -> list[Path]:
    """Flat colours, some with grain."""
    folder.mkdir(parents=True, exist_ok=True)
    generator = np.random.default_rng(0)
    for index, colour in enumerate([*GREYS, *generator.integers(0, 256, (BLANK_PHOTOS - len(GREYS), 3))]):
        grain = generator.normal(0, 25 * (index % 4 == 3), (256, 256, 3))
        Image.fromarray((grain + colour).clip(0, 255).astype(np.uint8)).save(folder / f"blank-{index}.png")
    return sorted(folder.glob("*.png"))


def pasted_photos(photos: Sequence[Path], folder: Path) -> list[Canvas]:
    """So that a flat margin, which leaves things small, is no sign that they are absent."""
    folder.mkdir(parents=True, exist_ok=True)
    generator, canvases = random.Random(0), []
    for photo in photos:
        image, ratio = Image.open(photo), generator.uniform(1.8, 3.0)
        wide = max(image.width, round(image.height * ratio)), image.height
        tall = image.width, max(image.height, round(image.width * ratio))
        width, height = generator.choice([wide, tall])
        corner = generator.randint(0, width - image.width), generator.randint(0, height - image.height)
        canvas = Image.new("RGB", (width, height), generator.choice([*GREYS, tuple(generator.randbytes(3))]))
        canvas.paste(image, corner)
        canvas.save(file := folder / f"pasted-{photo.stem}.jpg", quality=90)
        canvases.append(Canvas(file, photo, corner))
    return canvases
