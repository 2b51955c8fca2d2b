"""Importing this names a user's own module that hides our `processing` package, without running that module."""

from importlib.util import find_spec
from pathlib import Path

_spec = find_spec("processing")
if _spec and not any(Path(folder, "images_evqa.py").exists() for folder in _spec.submodule_search_locations or []):
    _found = _spec.origin or next(iter(_spec.submodule_search_locations or []), "processing")
    raise ImportError(f"{_found} hides evqa's `processing` package; rename it, or work in another folder")
