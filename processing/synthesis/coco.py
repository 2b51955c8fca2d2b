"""COCO-format instances and captions: the official files, and exports from CVAT or Label Studio."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..boxes import overhangs, to_pixel_corners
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


@dataclass
class CocoPhoto:
    file_name: str
    size: tuple[int, int] | None  # Label Studio gives none for a photo without boxes
    drawn: list[AnnotatedObject] = field(default_factory=list)  # as the file has them, without crowd regions
    captions: dict[str, str] = field(default_factory=dict)  # by annotation id
    crowds: int = 0

    @cached_property
    def objects(self) -> list[AnnotatedObject]:
        """Cut off at the photo's edges, and without those that have no area, of which COCO itself has a few."""
        limits = (self.size or (math.inf, math.inf)) * 2
        objects = []
        for thing in self.drawn:
            box = [min(max(value, 0.0), limit) for value, limit in zip(thing.box, limits, strict=True)]
            if box[2] > box[0] and box[3] > box[1]:
                objects.append(thing if box == thing.box else AnnotatedObject(thing.label, box))
        return objects

    def fits(self, size: tuple[int, int]) -> bool:
        return not any(overhangs(thing.box, size) for thing in self.drawn)


class CocoFile:
    """`photos` maps the file's image ids, as text, to their annotations."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.photos: dict[str, CocoPhoto] = {}
        self.labels: dict[str, str] = {}
        self._by_name: dict[str, list[CocoPhoto]] = defaultdict(list)
        self._by_upload_name: dict[str, list[CocoPhoto]] = defaultdict(list)
        document = {"categories": [], **read_json_object(self.path, "COCO")}
        self._names_label_studio = "Label Studio" in str(document.get("info"))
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

    @property
    def is_from_label_studio(self) -> bool:
        return self._names_label_studio or bool(self._by_upload_name)

    def find(self, image: str) -> CocoPhoto:
        """The entry for the photo at the path `image`, by its file name or, for COCO's own names, its id."""
        key = _name_key(image)
        entries = self._by_name.get(key) or self._by_upload_name.get(_as_uploaded(key), [])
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
        self._by_name[key].append(photo)
        if UPLOAD_PREFIX.match(key):
            self._by_upload_name[_as_uploaded(_name_key(UPLOAD_PREFIX.sub("", key)))].append(photo)

    def _add_annotation(self, entry: dict[str, Any]) -> None:
        photo = self.photos.get(values.text(entry.get("image_id"), "image_id"))
        if photo is None:
            raise ValueError(f"its image_id, {entry['image_id']}, is not among the 'images'")
        if "caption" in entry:
            caption = " ".join(values.text(entry["caption"], "caption").split())
            photo.captions[values.text(entry.get("id"), "id")] = caption
        # CVAT, known by its attributes, marks every mask as a crowd, since only a crowd may be stored as a bitmap.
        elif values.flag(entry.get("iscrowd"), "iscrowd") and "attributes" not in entry:
            photo.crowds += 1
        else:
            label = self.labels.get(values.text(entry.get("category_id"), "category_id"))
            if label is None:
                raise ValueError(f"its category_id, {entry['category_id']}, is not among the 'categories'")
            photo.drawn.append(AnnotatedObject(label, _corners(entry)))


def _corners(entry: dict[str, Any]) -> list[float]:
    x, y, width, height = values.numbers(entry.get("bbox"), 4, "bbox")
    centre_x, centre_y = x + width / 2, y + height / 2
    attributes = entry.get("attributes")
    if isinstance(attributes, dict) and attributes.get("rotation"):  # CVAT gives a turned box as it was before turning
        angle = math.radians(values.numbers([attributes["rotation"]], 1, "rotation")[0])
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        width, height = width * cos + height * sin, width * sin + height * cos
    return [round(value, 2) for value in to_pixel_corners([centre_x, centre_y, width, height], "cxcywh")]


def _name_key(path: str) -> str:
    name = unquote(path).replace("\\", "/").rpartition("/")[2]
    image_id = coco_id(name)
    return str(image_id) if image_id is not None else folded(name).replace(" ", "_")  # uploads lose their spaces


def _as_uploaded(name: str) -> str:
    """Label Studio keeps only letters, digits and "-_." of a name: "dog (1).jpg" is stored as "dog_1.jpg"."""
    return re.sub(r"[^-\w.]", "", name)


def _is_in_sibling_folder(file_name: str, image: Path) -> bool:
    folder = Path(file_name).parent.name
    return folder not in ("", image.parent.name) and (image.parent.parent / folder / image.name).is_file()
