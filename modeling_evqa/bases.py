"""The frozen weights beneath an adapter: naming them without giving away local paths, and finding them again."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from processing.atomic import write_atomically

from .hub import fetch, is_folder
from .storage import cache_folder

# A `name` and a `sha256`. From the Hub, also a `revision`; otherwise, while in memory, the `folder` that holds them.
Base = dict[str, str]


def describe_base(name: str, **hub: Any) -> Base:
    folder = fetch(name, **hub)
    if not (digest := _weights_digest(folder)):
        raise ValueError(f"{name}: has no safetensors weights, and pickled ones are never loaded")
    if not is_folder(name):
        return {"name": name.partition("@")[0], "revision": folder.name, "sha256": digest}
    return {"name": folder.name, "folder": str(folder), "sha256": digest}


def as_stored(base: Base, adapter: Path) -> Base:
    """For an adapter's files, which users push. This machine's cache remembers where a local folder is."""
    if "folder" not in base:
        return base
    folder, adapter = find_base(base), adapter.resolve()
    with contextlib.suppress(OSError):
        note = f"{_note_name(base)}.{xxhash.xxh3_64_hexdigest(os.fsencode(folder))}"
        write_atomically(cache_folder("places") / note, os.fsencode(folder))
    shared = next((parent for parent in folder.parents if adapter.is_relative_to(parent)), None)
    # From above the home folder, even a relative path would spell out where things are, and the user's name.
    is_near = shared is not None and shared not in Path.home().parents
    return base | {"folder": Path(os.path.relpath(folder, adapter)).as_posix() if is_near else f"../{folder.name}"}


def as_read(base: Base, adapter: Path) -> Base:
    if "revision" in base:
        return base
    folder = adapter.resolve() / base.get("folder", base["name"])  # format 1 had an absolute path for a name
    return base | {"name": Path(base["name"]).name, "folder": os.path.normpath(folder)}


def find_base(base: Base, verify: bool = True, **hub: Any) -> Path:
    """The folder that holds exactly these weights."""
    has_other_weights = False
    for folder in _places(base, hub):
        if any(folder.glob("model*.safetensors")):
            if not verify or "sha256" not in base or _weights_digest(folder) == base["sha256"]:
                return folder
            has_other_weights = True
    if has_other_weights:
        raise ValueError(f"{base['name']}: its weights are not those that this adapter was trained on")
    where = f"; put them in {base['folder']}" if "folder" in base else ""
    raise FileNotFoundError(f"{base['name']}: the safetensors weights beneath this model are missing{where}")


def _places(base: Base, hub: dict[str, Any]) -> Iterator[Path]:
    if "folder" in base:
        yield Path(base["folder"])
        with contextlib.suppress(OSError, KeyError):
            for note in sorted(cache_folder("places").glob(f"{_note_name(base)}.*")):
                yield Path(os.fsdecode(note.read_bytes()))
        return
    # The main branch first: it is what users have cached, and all that some mirrors serve.
    revisions = (None, base["revision"])
    for revision in revisions:
        with contextlib.suppress(OSError):
            yield fetch(base["name"], revision, **hub | {"local_files_only": True})
    for revision in revisions:
        yield fetch(base["name"], revision, **hub)


def _note_name(base: Base) -> str:
    return xxhash.xxh3_128_hexdigest(base["sha256"].encode())


def _weights_digest(folder: Path) -> str:
    return "+".join(_sha256(file, file.stat().st_ctime_ns) for file in sorted(folder.glob("model*.safetensors")))


@cache
def _sha256(file: Path, changed_at: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
