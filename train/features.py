"""The frozen towers' features for training, through a bounded disk cache."""

import contextlib
import json
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import xxhash
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load, save

from modeling_evqa import EvqaModel, EvqaProcessor, fast
from modeling_evqa.prefixes_evqa import Tensors
from modeling_evqa.storage import cache_folder, cached_build
from processing.atomic import write_atomically
from processing.images_evqa import Photo

from .data import PhotoInfo

PHOTOS_WORTH_COMPILING = 32
SPARE_DISK_BYTES = 2 * 10**9  # left free for checkpoints
BLANK_PHOTO = Photo(Image.new("RGB", (640, 480), "grey"), (640, 480))


class Tower:
    """One tower's reading of photos: "image" gives an encoded prefix, and "regions" the detector's `features`.

    Float32 is always rounded to float16, so the cache never changes a result.
    """

    def __init__(self, model: EvqaModel, processor: EvqaProcessor, name: str, photos: int) -> None:
        self.model, self.processor, self.name = model, processor, name
        modules = fast.part_modules(model, name)
        self.is_cacheable = bool(modules)  # Grounding DINO has no part that depends on the photo alone
        can_compile = fast.is_available(model.device) and model.dtype == torch.float32
        can_compile &= name == "regions" or fast.supports(model.config.vlm_config)
        self.compiled = self.is_cacheable and can_compile and photos >= PHOTOS_WORTH_COMPILING
        digest = xxhash.xxh3_128(json.dumps(self._settings(), sort_keys=True, default=str).encode())
        for module in modules:
            for weight in module.parameters():
                digest.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
        runner = "-int8" if fast.takes_int8_towers(model) else ""
        self.key = f"{digest.hexdigest()}-{fast.TOWER_VERSION}{runner if self.compiled else '-torch'}"
        self.is_cached = False
        self.runtime: fast.Runtime | None = None

    def _settings(self) -> list[Any]:
        """All but the weights that the features depend on."""
        processor = self.processor
        if self.name == "regions" and processor.grounding:
            return [processor.photo_side, processor.grounding.image_processor.to_dict()]
        layout = processor.prepare_photo(BLANK_PHOTO)[0]["input_ids"].tolist()
        return [processor.image_processor.to_dict(), layout, self.model.config.merge_patches]

    def file(self, photo: PhotoInfo) -> Path:
        return cache_folder("features") / self.key / f"{photo.digest}.safetensors"

    def __call__(self, path: str, photo: PhotoInfo) -> Tensors:
        if self.is_cached:
            with contextlib.suppress(OSError, SafetensorError):  # absent or damaged: encode it again
                return load(self.file(photo).read_bytes())
        features = self._encode(self.processor.load_photo(path))
        if self.is_cached:
            with contextlib.suppress(OSError):  # a full disk costs speed, not the run
                write_atomically(self.file(photo), save(features))
        return features

    def _encode(self, photo: Photo) -> Tensors:
        if self.compiled and self.runtime is None:
            built = cached_build("towers", self.key + fast.build_key(), self._build)
            self.runtime = fast.Runtime(self.model, fast.Build(built))
        self.model.runtime = self.runtime
        if self.name == "regions" and self.processor.grounding:
            encoded = {"features": self.model.encode_regions(self.processor.grounding.pixel_values(photo))}
        else:
            encoded = self.model.encode_image(*self.processor.prepare_photo(photo))
        rounded = {name: value.half() if value.dtype == torch.float32 else value for name, value in encoded.items()}
        return {name: value.cpu().contiguous() for name, value in rounded.items()}

    def _build(self, folder: Path) -> None:
        print(f"\nPreparing the {self.name} tower for your processor, once.", file=sys.stderr)
        fast.convert(self.model, self.processor, folder, [self.name])

    def bytes_for(self, photos: Iterable[PhotoInfo]) -> int:
        """From the size of one photo's features."""
        files = [self.file(photo) for photo in photos]
        sample = next((file.stat().st_size for file in files if file.exists()), None)
        if sample is None and files:
            sample = sum(tensor.nbytes for tensor in self._encode(BLANK_PHOTO).values())
        return len(files) * (sample or 0)


def open_towers(
    model: EvqaModel, processor: EvqaProcessor, needs: dict[str, set[PhotoInfo]], limit_gb: float, log: Any
) -> dict[str, Tower]:
    """A `Tower` for each name in `needs`, cached where its photos fit under the limit and on the disk."""
    towers = {name: Tower(model, processor, name, len(photos)) for name, photos in needs.items() if photos}
    if not limit_gb:
        return towers
    try:
        root = cache_folder("features")
        for tower in towers.values():
            (root / tower.key).mkdir(exist_ok=True)
    except OSError as error:
        log(f"The feature cache cannot be written ({error.strerror}), so each epoch encodes the photos again.")
        return towers
    stored = {file: file.stat() for file in root.glob("*/*.safetensors")}
    held = sum(stat.st_size for stat in stored.values())
    room = min(limit_gb * 10**9, held + shutil.disk_usage(root).free - SPARE_DISK_BYTES)
    for name, tower in towers.items():
        if not tower.is_cacheable:
            continue
        if (size := tower.bytes_for(needs[name])) > room:
            log(f"The {name} features ({size / 10**9:.1f} GB) do not fit the cache, so each epoch encodes them again.")
            continue
        room -= size
        tower.is_cached = True
        for file in map(tower.file, needs[name]):
            if stored.pop(file, None):
                with contextlib.suppress(OSError):  # a read-only cache serves what it has
                    os.utime(file)
    for file in sorted(stored, key=lambda file: stored[file].st_mtime, reverse=True):  # other runs', newest first
        room -= stored[file].st_size
        if room < 0:
            with contextlib.suppress(OSError):
                file.unlink()
    return towers
