"""Finding the photo that a record names. Photos are never opened here."""

import hashlib
import os
import re
import tempfile
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from . import values

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".heic", ".heif", ".avif")
COCO_NAME = re.compile(r"(?:COCO_(?:train|val|test|test-dev)201[45]_)?(\d{12})(?:\.jpg)?", re.IGNORECASE)
COCO_SPLITS = ("train2014", "val2014", "test2015", "test2014", "train2017", "val2017", "test2017")
URL = re.compile(r"https?://", re.IGNORECASE)


def coco_name(image_id: str) -> str:
    if image_id.isdecimal():
        return f"{int(image_id):012d}.jpg"
    return image_id if image_id.casefold().endswith(PHOTO_SUFFIXES) else f"{image_id}.jpg"


def coco_id(name: str) -> int | None:
    """The id in one of COCO's official file names, or a bare id."""
    match = COCO_NAME.fullmatch(name.rpartition("/")[2])
    return int(match[1]) if match else int(name) if name.isdecimal() else None


def folded(name: str) -> str:
    """File names as Windows and macOS compare them."""
    return unicodedata.normalize("NFC", name).casefold()


class CachedPhoto(str):
    """The path of a photo that a data set embedded. Its file name alone identifies it."""


def photo_name(value: Any) -> str:
    """A path, URL or id as text. A photo embedded in Parquet is written to the cache, and named by its content."""
    if isinstance(value, dict) and value.keys() & {"bytes", "path"}:
        value = value.get("bytes") or value.get("path")
    if isinstance(value, bytes):
        return _cache_photo(value)
    return values.text(value, "image").replace("\\", "/")


def _cache_photo(content: bytes) -> CachedPhoto:
    from huggingface_hub import cached_assets_path

    path = cached_assets_path("evqa", "photos", "embedded") / hashlib.sha256(content).hexdigest()[:32]
    if not path.exists():
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            partial.write(content)
        Path(partial.name).replace(path)
    return CachedPhoto(path)


class PhotoFinder:
    """Looks under each root in turn. A folder is listed once, which beats asking the disk about each possible name."""

    def __init__(self, roots: list[Path]) -> None:
        self.roots = list(dict.fromkeys(str(root.resolve()) for root in roots))
        self._listings: dict[tuple[str, str], tuple[str, dict[str, list[str]]]] = {}
        self._found: dict[str, str | None] = {}

    def find(self, name: str) -> str | None:
        """An absolute path or a URL; None if there is no such photo."""
        if URL.match(name):
            return name
        if name not in self._found:
            paths = (self._file(root, *place) for root in self.roots for place in self._places(name))
            self._found[name] = next(filter(None, paths), None)
        return self._found[name]

    @staticmethod
    def _places(name: str) -> Iterator[tuple[str, str]]:
        folder, slash, base = name.rpartition("/")
        folder += slash
        yield folder, base
        if not base.casefold().endswith(PHOTO_SUFFIXES):
            yield from ((folder, base + suffix) for suffix in PHOTO_SUFFIXES)
        if not folder:
            yield "images", base  # as GQA's archive unpacks
        # A path that leaves its folder belongs to the machine that wrote it. Within a tree, cats/1.jpg is not 1.jpg.
        elif name.startswith("../") or PurePosixPath(name).is_absolute() or PureWindowsPath(name).is_absolute():
            yield "", base
        if (image_id := coco_id(name)) is not None:
            for parent in ("", "images/"):
                yield parent, f"{image_id:012d}.jpg"
                for split in COCO_SPLITS:
                    official = f"{image_id:012d}.jpg" if "2017" in split else f"COCO_{split}_{image_id:012d}.jpg"
                    yield parent + split, official
                    yield parent, official

    def _file(self, root: str, folder: str, base: str) -> str | None:
        if (root, folder) not in self._listings:
            self._listings[root, folder] = _list_folder(Path(root, folder))
        path, listing = self._listings[root, folder]
        names = listing.get(folded(base)) if listing else None
        if not names:
            return None
        if base not in names and len(names) > 1:
            raise ValueError(f"photo {base!r} could be {' or '.join(names)}")
        return path + os.sep + (base if base in names else names[0])


def _list_folder(folder: Path) -> tuple[str, dict[str, list[str]]]:
    listing: dict[str, list[str]] = {}
    if folder.is_dir():
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_file():
                    listing.setdefault(folded(entry.name), []).append(entry.name)
    return str(folder.resolve()), listing
