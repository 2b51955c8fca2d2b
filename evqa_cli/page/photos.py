"""The page's photos. An upload stays in memory, and reaches the disk only with a record that the user saves."""

import io
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import xxhash

from processing.atomic import write_atomically
from processing.images_evqa import Photo, load_photo

PREVIEW_SIDE, UPLOAD_SIDE = 1600, 2048
MAX_UNSAVED = 50  # at most 12 MB each


def _reduced(source: str | bytes) -> Photo:
    """At the size at which an upload is kept, which is then the size that its boxes refer to."""
    image = load_photo(source, enough=UPLOAD_SIDE).image
    image.thumbnail((UPLOAD_SIDE, UPLOAD_SIDE))
    return Photo(image, image.size)


class Photos:
    """A photo's source is its path or URL; an upload's is the path that it will have. The browser sees only keys."""

    def __init__(self, upload_folder: Path) -> None:
        self.upload_folder = upload_folder
        self._sources: dict[str, str] = {}
        self._unsaved: dict[str, Photo] = {}
        self.preview = lru_cache(maxsize=32)(self._preview)

    def key(self, source: str) -> str:
        key = xxhash.xxh3_128_hexdigest(ascii(source).encode())
        self._sources[key] = source
        return key

    def source(self, key: str) -> str:
        if key not in self._sources:
            raise ValueError("the page was started again since this photo was opened; open it once more")
        return self._sources[key]

    def image(self, source: str) -> Photo | str:
        """What to give the pipeline."""
        return self._unsaved.get(source, source)

    def _preview(self, source: str) -> tuple[bytes, tuple[int, int]]:
        """An upright JPEG without metadata, and the size of the original."""
        photo = load_photo(self.image(source), enough=PREVIEW_SIDE // 2)
        image, encoded = photo.image.copy(), io.BytesIO()
        image.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
        image.save(encoded, "JPEG", quality=88, comment=b"")
        return encoded.getvalue(), photo.size

    def add(self, content: bytes, name: str, in_use: Iterable[str]) -> str:
        """The source of an upload. If it is one of the queue's own photos, it is that photo's."""
        try:
            photo = _reduced(content)
        except ValueError as error:
            raise ValueError(str(error).replace("the image", name, 1)) from None
        in_use = set(in_use)
        for source in in_use:
            if Path(source).name == name and Path(source).is_file() and _reduced(source).digest == photo.digest:
                return source
        source = str(self.upload_folder / f"{photo.digest[:16]}.png")
        if len(self._unsaved) >= MAX_UNSAVED:
            self._unsaved = {other: kept for other, kept in self._unsaved.items() if other in in_use}
        if len(self._unsaved) >= MAX_UNSAVED:
            raise ValueError(f"{MAX_UNSAVED} photos have only unsaved results; save some, or start the page again")
        if not Path(source).exists():
            self._unsaved[source] = photo
        return source

    def keep(self, source: str) -> None:
        """Write an upload as it was decoded, which leaves out its location and other metadata."""
        if source in self._unsaved:
            encoded = io.BytesIO()
            self._unsaved[source].image.save(encoded, "PNG", icc_profile=None, exif=b"", compress_level=3)
            self.upload_folder.mkdir(parents=True, exist_ok=True)
            write_atomically(Path(source), encoded.getvalue())
            del self._unsaved[source]
