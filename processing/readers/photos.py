"""Finding the photo that a record names. Photos are never opened here."""

import base64
import hashlib
import os
import re
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, product
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from . import values

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".heic", ".heif", ".avif"),
    *(".jfif", ".jpe", ".hif", ".jp2", ".j2k", ".jpx", ".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".ico"),
)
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
    if isinstance(value, list):
        names = list(dict.fromkeys(photo_name(item) for item in value if not values.is_blank(item)))
        if len(names) > 1:
            raise ValueError(f"it has {len(names)} photos, and evqa answers about one photo at a time")
        return names[0] if names else ""
    if isinstance(value, str) and value.startswith("data:image/"):
        value = base64.b64decode(value.partition(",")[2])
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
        self._foreign_names: dict[str, str] = {}  # by the photo that each was taken to mean

    def find(self, name: str) -> str | None:
        """An absolute path or a URL; None if there is no such photo."""
        if URL.match(name):
            return name
        if name not in self._found:
            places = self._places(name)
            if _is_foreign(name):
                self._found[name] = self._first(places) or self._by_tail(name) or self._first(_coco_places(name))
            else:
                self._found[name] = self._first(chain(places, _coco_places(name)))
        return self._found[name]

    def _first(self, places: Iterable[tuple[str, str]]) -> str | None:
        paths = (self._file(root, *place) for root, place in product(self.roots, places))
        return next(filter(None, paths), None)

    def _by_tail(self, name: str) -> str | None:
        """The photo at the longest end of the path that exists under a root."""
        *folders, base = (part for part in name.split("/") if part != "..")
        tails = ("/".join(folders[start:]) for start in range(len(folders) + 1))
        path = next(filter(None, (self._first([(tail.lstrip("/"), base)]) for tail in tails)), None)
        if path and coco_id(base) is None:  # COCO's names are the same photo wherever they lie
            other = self._foreign_names.setdefault(path, name)
            if folded(PurePosixPath(other).parent.name) != folded(PurePosixPath(name).parent.name):
                raise ValueError(f"photos {other!r} and {name!r} would both be {path}; keep their folders")
        return path

    @staticmethod
    def _places(name: str) -> Iterator[tuple[str, str]]:
        folder, slash, base = name.rpartition("/")
        folder += slash
        yield folder, base
        if not base.casefold().endswith(PHOTO_SUFFIXES):
            yield from ((folder, base + suffix) for suffix in PHOTO_SUFFIXES)
        if not folder:
            yield "images", base  # as GQA's archive unpacks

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


def _is_foreign(name: str) -> bool:
    """A path that leaves its folder belongs to the machine that wrote it. Within a tree, cats/1.jpg is not 1.jpg."""
    return name.startswith("../") or PurePosixPath(name).is_absolute() or PureWindowsPath(name).is_absolute()


def _coco_places(name: str) -> Iterator[tuple[str, str]]:
    if (image_id := coco_id(name)) is not None:
        for parent in ("", "images/"):
            yield parent, f"{image_id:012d}.jpg"
            for split in COCO_SPLITS:
                official = f"{image_id:012d}.jpg" if "2017" in split else f"COCO_{split}_{image_id:012d}.jpg"
                yield parent + split, official
                yield parent, official


def _list_folder(folder: Path) -> tuple[str, dict[str, list[str]]]:
    listing: dict[str, list[str]] = {}
    if folder.is_dir():
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_file():
                    listing.setdefault(folded(entry.name), []).append(entry.name)
    return str(folder.resolve()), listing
