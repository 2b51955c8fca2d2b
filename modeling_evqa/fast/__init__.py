"""The fast path on x86 processors: the model's own towers and decoder, traced for OpenVINO or quantised."""

from .conversion import TOWER_VERSION, build_key, convert, is_available, part_modules, supports
from .int8 import has_bfloat16, takes_int8_towers
from .runtime import Build, Runtime

__all__ = [
    "TOWER_VERSION",
    "Build",
    "Runtime",
    "build_key",
    "convert",
    "has_bfloat16",
    "is_available",
    "part_modules",
    "supports",
    "takes_int8_towers",
]
