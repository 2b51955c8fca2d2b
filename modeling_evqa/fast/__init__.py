"""The fast path on x86 processors: the model's own towers and decoder, traced and run by OpenVINO."""

from .conversion import TOWER_VERSION, build_key, convert, is_available, part_modules, supports
from .int8_tower import takes_int8_tower
from .runtime import Runtime

__all__ = [
    "TOWER_VERSION",
    "Runtime",
    "build_key",
    "convert",
    "is_available",
    "part_modules",
    "supports",
    "takes_int8_tower",
]
