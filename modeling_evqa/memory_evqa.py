"""The towers' features of recent photos, remembered by content, so that another question encodes nothing."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from .prefixes_evqa import Tensors

REMEMBERED_BYTES = 32 * 2**20  # about thirty-five photos under the default preset
ALWAYS_REMEMBERED = 8  # entries, however large a backbone's are


class FeatureMemory:
    def __init__(self, model: Any, processor: Any) -> None:
        self.model, self.processor = model, processor
        self.entries: OrderedDict[Hashable, Tensors] = OrderedDict()  # the least recently used first

    def prefixes(self, photos: Sequence[Any]) -> tuple[list[int], list[Tensors]]:
        """Each photo's index among the distinct ones, and their encoded prefixes."""

        def encode(photo: Any) -> Tensors:
            return self.model.encode_image(*self.processor.prepare_photo(photo))

        processor = self.processor
        settings = (processor.image_splitting, processor.photo_start, repr(processor.image_processor.to_dict()))
        return self._recall(photos, encode, ("image", self.model.config.merge_patches, *settings))

    def regions(self, photos: Sequence[Any]) -> tuple[list[int], torch.Tensor]:
        """Each photo's index among the distinct ones, and their `detector_features`."""

        def encode(photo: Any) -> Tensors:
            return {"features": self.model.encode_regions(self.processor.grounding.pixel_values(photo))}

        index, entries = self._recall(photos, encode, ("regions",))
        return index, torch.cat([entry["features"] for entry in entries])

    def _recall(
        self, photos: Sequence[Any], encode: Callable[[Any], Tensors], settings: tuple[Hashable, ...]
    ) -> tuple[list[int], list[Tensors]]:
        keys = [(photo.digest, photo.size, self.model.dtype, self.model.device, *settings) for photo in photos]
        distinct = dict(zip(keys, photos, strict=True))
        for key, photo in distinct.items():
            if key not in self.entries:
                self.entries[key] = encode(photo)
            self.entries.move_to_end(key)
        found = [self.entries[key] for key in distinct]
        while len(self.entries) > ALWAYS_REMEMBERED and self._bytes() > REMEMBERED_BYTES:
            self.entries.popitem(last=False)
        return [list(distinct).index(key) for key in keys], found

    def _bytes(self) -> int:
        return sum(tensor.nbytes for entry in self.entries.values() for tensor in entry.values())
