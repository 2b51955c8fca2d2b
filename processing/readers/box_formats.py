"""Bringing the evidence of a whole file, references or predictions, to pixel corners."""

from collections.abc import Sequence
from contextlib import suppress

from ..boxes import PIXEL_CORNERS, Size, check_format, is_relative, require_pixel_corners, to_pixel_corners
from ..records import Evidence
from .photos import URL

PHOTOS_MEASURED = 200  # to judge a file's format


class BoxReader:
    """Converts evidence from `box_format`. Where none is stated, it refuses a file that is not in pixel corners.

    `evidence` is all of the file's, each list with its photo's path, or None.
    """

    def __init__(
        self, evidence: Sequence[tuple[list[Evidence], str | None]], box_format: str | None, name: str, option: str
    ) -> None:
        self.box_format = box_format or PIXEL_CORNERS
        self._sizes: dict[str | None, Size] = {}
        check_format(self.box_format)
        if box_format is None:
            photos = list(dict.fromkeys(photo for items, photo in evidence if items and photo and not URL.match(photo)))
            for photo in photos[:: len(photos) // PHOTOS_MEASURED + 1]:
                with suppress(ValueError, OSError):  # whatever needs a damaged photo reports it
                    self._size(photo)
            boxes = [(item["box"], self._sizes.get(photo)) for items, photo in evidence for item in items]
            require_pixel_corners(boxes, name, option)

    def convert(self, evidence: list[Evidence], photo: str | None, allow_flat: bool = False) -> None:
        """In place. `allow_flat` admits a box without area, which is a wrong prediction but a broken reference."""
        size = self._size(photo) if evidence and photo and is_relative(self.box_format) else None
        for item in evidence:
            box = to_pixel_corners(item["box"], self.box_format, size)
            shortest = min(box[2] - box[0], box[3] - box[1])
            if shortest < 0 or (shortest == 0 and not allow_flat):
                fault = "ends before it starts" if shortest else "has no area"
                raise ValueError(f"the box {item['box']} of {item['phrase']!r} {fault}, read as {self.box_format}")
            item["box"] = box

    def _size(self, photo: str) -> Size:
        from ..images_evqa import upright_size  # Pillow and NumPy would slow the command's help

        if photo not in self._sizes:
            self._sizes[photo] = upright_size(photo)
        return self._sizes[photo]
