"""The frozen towers' features for training, through a bounded disk cache."""

import contextlib
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import xxhash
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load, save

from modeling_evqa import EvqaModel, EvqaProcessor, runtime
from modeling_evqa.storage import cache_folder, cached_build
from processing.images_evqa import Photo

from .data import PhotoInfo

PHOTOS_WORTH_COMPILING = 32
SPARE_DISK_BYTES = 2 * 10**9  # left free for checkpoints


class Tower:
    """One tower's features. They are always rounded to float16, so the cache never changes a result."""

    def __init__(self, model: EvqaModel, processor: EvqaProcessor, name: str, photos: int) -> None:
        self.model, self.processor, self.name = model, processor, name
        modules = runtime.part_modules(model, name)
        self.is_cacheable = bool(modules)  # Grounding DINO has no part that depends on the photo alone
        self.compiled = self.is_cacheable and runtime.is_available(model.device) and photos >= PHOTOS_WORTH_COMPILING
        is_image = name == "image"
        self.encode = model.encode_image if is_image else model.encode_regions
        self.prepare = processor.pixel_values if is_image else processor.detector_pixel_values
        settings = (processor.image_processor if is_image else processor.parts["detector_image_processor"]).to_dict()
        settings = {key: value for key, value in settings.items() if key not in ("processor_class", "auto_map")}
        digest = xxhash.xxh3_128(
            json.dumps([settings, processor.image_splitting], sort_keys=True, default=str).encode()
        )
        for module in modules:
            for weight in module.parameters():
                digest.update(weight.detach().cpu().contiguous().numpy().data)
        self.key = f"{digest.hexdigest()}-{runtime.TOWER_VERSION if self.compiled else 'eager'}"
        self.folder = cache_folder("features") / self.key
        self.is_cached = False
        self.runtime: runtime.Runtime | None = None

    def file(self, photo: PhotoInfo) -> Path:
        return self.folder / f"{photo.digest}.safetensors"

    def __call__(self, path: str, photo: PhotoInfo) -> torch.Tensor:
        if self.is_cached:
            with contextlib.suppress(OSError, SafetensorError):  # absent or damaged: encode it again
                return load(self.file(photo).read_bytes())["features"]
        features = self._encode(self.processor.load_photo(path))
        if self.is_cached:
            scratch = self.folder / uuid.uuid4().hex
            try:
                scratch.write_bytes(save({"features": features}))
                scratch.replace(self.file(photo))
            except OSError:  # a full disk costs speed, not the run
                scratch.unlink(missing_ok=True)
        return features

    def _encode(self, photo: Photo) -> torch.Tensor:
        if self.compiled and self.runtime is None:
            self.runtime = runtime.Runtime(
                self.model, cached_build("towers", self.key + runtime.build_key(), self._build)
            )
        self.model.runtime = self.runtime
        return self.encode(self.prepare(photo)).half().cpu().contiguous()

    def _build(self, folder: Path) -> None:
        print(f"\nPreparing the {self.name} tower for your processor, once.", file=sys.stderr)
        runtime.convert(self.model, self.processor, folder, [self.name])

    def bytes_for(self, photos: Iterable[PhotoInfo]) -> int:
        """Exact for the photos already cached, and from one sample's size for the others."""
        files = [self.file(photo) for photo in photos]
        sample = next((file.stat().st_size for file in files if file.exists()), None)
        if sample is None and files:
            sample = self._encode(Photo(Image.new("RGB", (64, 64)), (64, 64))).nbytes
        return len(files) * (sample or 0)


def open_towers(
    model: EvqaModel, processor: EvqaProcessor, needs: dict[str, set[PhotoInfo]], limit_gb: float, log: Any
) -> dict[str, Tower]:
    """A `Tower` for each name in `needs`, cached where its photos fit under the limit and on the disk."""
    towers = {name: Tower(model, processor, name, len(photos)) for name, photos in needs.items() if photos}
    if not limit_gb:
        return towers
    root = cache_folder("features")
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
        tower.folder.mkdir(exist_ok=True)
        for file in map(tower.file, needs[name]):
            if stored.pop(file, None):
                os.utime(file)
    for file in sorted(stored, key=lambda file: stored[file].st_mtime, reverse=True):  # other runs', newest first
        room -= stored[file].st_size
        if room < 0:
            file.unlink(missing_ok=True)
    return towers
