"""Writing folders atomically, and the bounded cache of what is built from weights."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash
from filelock import FileLock, Timeout
from huggingface_hub import cached_assets_path

BUILDS_KEPT = 4  # of each kind; the default preset's take up to 2.5 GB each


def cache_folder(kind: str) -> Path:
    return cached_assets_path("evqa", kind)


def files_digest(files: Iterable[Path]) -> str:
    """Of the files' contents, in order. It tells versions apart; it is no defence against forgery."""
    digest = xxhash.xxh3_128()
    for file in files:
        with file.open("rb") as stream:
            while block := stream.read(2**20):
                digest.update(block)
    return digest.hexdigest()


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """A scratch folder that becomes `target`, which must be absent or empty, only if the block completes."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
        folder = Path(scratch, "new")
        folder.mkdir()
        try:
            yield folder
        except Exception as error:  # each library that writes weights reports a full disk in its own way
            if shutil.disk_usage(folder).free < 2**24:
                raise OSError(f"{target}: the disk is full") from error
            raise
        for file in folder.rglob("*"):
            if file.is_file():
                with file.open("rb+") as stream:
                    os.fsync(stream.fileno())
        if target.exists():
            target.rmdir()
        folder.rename(target)


def cached_build(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills, once for each key, whatever other processes are doing."""
    root = cache_folder(kind)
    folder = root / xxhash.xxh3_128_hexdigest(key.encode())
    if not folder.exists():
        with FileLock(root / "lock"):
            if not folder.exists():
                builds = sorted(root.glob("[!.]*/"), key=lambda path: path.stat().st_mtime, reverse=True)
                for stale in [*builds[BUILDS_KEPT - 1 :], *root.glob(".*/")]:  # the hidden ones were interrupted
                    shutil.rmtree(stale, ignore_errors=True)
                with new_folder(folder) as scratch:
                    build(scratch)
    os.utime(folder)
    return folder


@contextmanager
def exclusive(target: Path) -> Iterator[None]:
    """Refuse to work on `target` while another process does. The system frees the lock of a killed one."""
    lock = FileLock(cache_folder("locks") / xxhash.xxh3_128_hexdigest(os.fsencode(target.resolve())), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise OSError(f"{target}: another evqa process is writing it") from None
    try:
        yield
    finally:
        lock.release()
