"""COCO-format instances and captions: the official files, and exports from CVAT or Label Studio."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..readers import values
from ..readers.files import read_json_object
from ..readers.photos import coco_id, folded

UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts this before an uploaded file's name


@dataclass(frozen=True, slots=True)
class AnnotatedObject:
    label: str
    box: list[float]  # [x0, y0, x1, y1]

    @property
    def area(self) -> float:
        return (self.box[2] - self.box[0]) * (self.box[3] - self.box[1])


@dataclass(slots=True)
class CocoPhoto:
    file_name: str
    size: tuple[int, int] | None  # Label Studio gives none for a photo without boxes
    objects: list[AnnotatedObject] = field(default_factory=list)  # without crowd regions
    captions: dict[str, str] = field(default_factory=dict)  # by annotation id


class CocoFile:
    """`photos` maps the file's image ids, as text, to their annotations."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.photos: dict[str, CocoPhoto] = {}
        self.labels: dict[str, str] = {}
        self._by_name: dict[str, list[CocoPhoto]] = defaultdict(list)
        document = {"categories": [], **read_json_object(self.path, "COCO")}
        steps = {"categories": self._add_category, "images": self._add_photo, "annotations": self._add_annotation}
        for section, add in steps.items():
            if not isinstance(document.get(section), list):
                raise ValueError(f"{path}: not a COCO file: it has no {section!r} list. Export as COCO")
            for number, entry in enumerate(document[section], 1):
                try:
                    if not isinstance(entry, dict):
                        raise ValueError("should be an object")
                    add(entry)
                except ValueError as error:
                    raise ValueError(f"{path}, entry {number} of {section!r}: {error}") from None

    def find(self, image: str) -> CocoPhoto:
        """The entry for the photo at the path `image`, by its file name or, for COCO's own names, its id."""
        entries = self._by_name.get(_name_key(image), [])
        exact = [
            entry for entry in entries if folded(f"/{Path(image).as_posix()}").endswith(folded(f"/{entry.file_name}"))
        ]
        if exact:
            longest = max(len(entry.file_name) for entry in exact)
            entries = [entry for entry in exact if len(entry.file_name) == longest]
        else:  # an entry for cats/1.jpg is not for dogs/1.jpg, where both exist
            entries = [entry for entry in entries if not _is_in_sibling_folder(entry.file_name, Path(image))]
        if not entries:
            raise ValueError(f"{self.path} has no photo called {Path(image).name!r}")
        if len(entries) > 1:
            names = " and ".join(repr(entry.file_name) for entry in entries[:2])
            raise ValueError(f"{self.path} has several entries that fit {Path(image).name!r}: {names}")
        return entries[0]

    def _add_category(self, entry: dict[str, Any]) -> None:
        self.labels[values.text(entry.get("id"), "id")] = values.text(entry.get("name"), "name")

    def _add_photo(self, entry: dict[str, Any]) -> None:
        image_id, name = values.text(entry.get("id"), "id"), values.text(entry.get("file_name"), "file_name")
        if image_id in self.photos:
            raise ValueError(f"the id {image_id} is repeated")
        width, height = values.numbers([entry.get("width") or 0, entry.get("height") or 0], 2, "width and height")
        photo = CocoPhoto(name.replace("\\", "/"), (round(width), round(height)) if width and height else None)
        self.photos[image_id] = photo
        key = _name_key(photo.file_name)
        for name_key in {key, UPLOAD_PREFIX.sub("", key)}:
            self._by_name[name_key].append(photo)

    def _add_annotation(self, entry: dict[str, Any]) -> None:
        photo = self.photos.get(values.text(entry.get("image_id"), "image_id"))
        if photo is None:
            raise ValueError(f"its image_id, {entry['image_id']}, is not among the 'images'")
        if "caption" in entry:
            caption = " ".join(values.text(entry["caption"], "caption").split())
            photo.captions[values.text(entry.get("id"), "id")] = caption
        elif not values.flag(entry.get("iscrowd"), "iscrowd"):
            label = self.labels.get(values.text(entry.get("category_id"), "category_id"))
            if label is None:
                raise ValueError(f"its category_id, {entry['category_id']}, is not among the 'categories'")
            box = _corners(entry, photo.size or (math.inf, math.inf))
            if box[2] > box[0] and box[3] > box[1]:  # COCO itself has a few boxes without area
                photo.objects.append(AnnotatedObject(label, box))


def _corners(entry: dict[str, Any], size: tuple[float, float]) -> list[float]:
    x, y, width, height = values.numbers(entry.get("bbox"), 4, "bbox")
    centre_x, centre_y = x + width / 2, y + height / 2
    attributes = entry.get("attributes")
    if isinstance(attributes, dict) and attributes.get("rotation"):  # CVAT gives a turned box as it was before turning
        angle = math.radians(values.numbers([attributes["rotation"]], 1, "rotation")[0])
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        width, height = width * cos + height * sin, width * sin + height * cos
    corners = centre_x - width / 2, centre_y - height / 2, centre_x + width / 2, centre_y + height / 2
    return [round(min(max(value, 0.0), limit), 2) for value, limit in zip(corners, size * 2, strict=True)]


def _name_key(path: str) -> str:
    name = unquote(path).replace("\\", "/").rpartition("/")[2]
    image_id = coco_id(name)
    return str(image_id) if image_id is not None else folded(name).replace(" ", "_")  # uploads lose their spaces


def _is_in_sibling_folder(file_name: str, image: Path) -> bool:
    folder = Path(file_name).parent.name
    return folder not in ("", image.parent.name) and (image.parent.parent / folder / image.name).is_file()
