"""Writing folders atomically, and the bounded cache of what is built from weights."""

import json
import os
import shutil
import signal
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import xxhash
from filelock import BaseFileLock, FileLock
from huggingface_hub import cached_assets_path

BUILDS_KEPT = 4  # of each kind, besides any in use; the default preset's take up to 2.5 GB each
SCRATCH_SUFFIX = ".evqa-partial"
SIZES = ".sizes.json"  # of a build's files, by which a truncated build is known

# A build's files are opened as they are needed, so a process holds a lock on each of its builds until it ends.
_builds_in_use: dict[Path, BaseFileLock] = {}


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


def is_vacant(target: Path) -> bool:
    """Whether `new_folder` can fill it: absent, or empty but for what a new volume or a killed writer leaves."""
    if not target.is_dir():
        return not target.exists()
    return all(path.name == "lost+found" or path.name.endswith(SCRATCH_SUFFIX) for path in target.iterdir())


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """A scratch folder whose files become those of `target`, which must be vacant, only if the block completes."""
    # A folder that exists may be a mount point, which cannot be replaced, so it is filled from within.
    home = target if target.is_dir() else target.parent
    home.mkdir(parents=True, exist_ok=True)
    for place in {home, target.parent}:
        _remove_abandoned(place)
    with (
        _unwinding_when_terminated(),
        tempfile.TemporaryDirectory(prefix=f".{target.name}.", suffix=SCRATCH_SUFFIX, dir=home) as scratch,
        FileLock(Path(scratch, "lock")),
    ):
        folder = Path(scratch, "new")
        folder.mkdir()
        try:
            yield folder
        except Exception as error:  # each library that writes weights reports a full disk in its own way
            if shutil.disk_usage(folder).free < 2**24:
                raise OSError(f"{target}: the disk is full") from error
            raise
        for file in _files_in(folder):
            with suppress(PermissionError):  # some file systems have no modes
                file.chmod(folder.stat().st_mode & 0o666)  # as the umask says; safetensors writes for the owner alone
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        if not is_vacant(target):
            raise FileExistsError(f"{target}: is not empty")
        if target.exists():
            for path in list(folder.iterdir()):
                path.rename(target / path.name)
        else:
            folder.rename(target)


def _files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def _is_held(lock_file: Path) -> bool:
    """The system frees the locks of a killed process. A lock that cannot be tried counts as held."""
    try:
        with FileLock(lock_file, timeout=0):
            return False
    except OSError:
        return True


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f".*{SCRATCH_SUFFIX}/new"):  # a writer makes `new` only once it holds the lock
        if not _is_held(folder.with_name("lock")):
            shutil.rmtree(folder.parent, ignore_errors=True)


@contextmanager
def _unwinding_when_terminated() -> Iterator[None]:
    """By default `kill` ends Python at once, and nothing is cleaned up."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def cached_build(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills, once for each key. No process evicts it while this one lives."""
    with ExitStack() as locks:
        folder = None
        try:
            folder = cache_folder(kind) / xxhash.xxh3_128_hexdigest(key.encode())
            locks.enter_context(FileLock(folder.with_suffix(".lock")))
            _mark_in_use(folder)
        except OSError as error:  # a read-only cache serves what it has
            if folder and _is_whole(folder):
                return folder
            raise OSError(f"cannot write to evqa's cache ({error}); set HF_ASSETS_CACHE to another folder") from None
        if not _is_whole(folder):
            shutil.rmtree(folder, ignore_errors=True)
            _make_room(folder.parent)
            with new_folder(folder) as scratch:
                build(scratch)
                sizes = {file.relative_to(scratch).as_posix(): file.stat().st_size for file in _files_in(scratch)}
                (scratch / SIZES).write_text(json.dumps(sizes), encoding="utf-8")
        with suppress(OSError):  # another user's build
            os.utime(folder)
        return folder


def _is_whole(folder: Path) -> bool:
    try:
        sizes = json.loads((folder / SIZES).read_bytes())
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def _has_users(folder: Path) -> bool:
    """Also forgets the users that have ended. The caller holds the build's lock."""
    marks = list(folder.parent.glob(f"{folder.name}.*.user"))
    ended = [mark for mark in marks if not _is_held(mark)]
    for mark in ended:
        mark.unlink(missing_ok=True)
    return len(ended) < len(marks)


def _mark_in_use(folder: Path) -> None:
    if folder not in _builds_in_use:
        _has_users(folder)
        mark = FileLock(folder.with_suffix(f".{uuid.uuid4().hex}.user"), thread_local=False)
        mark.acquire()
        _builds_in_use[folder] = mark


def _make_room(root: Path) -> None:
    """Evict the least recently used builds, so that one more fits."""
    used_at = {}
    for folder in root.glob("[!.]*/"):
        with suppress(FileNotFoundError):  # another process has just evicted it
            used_at[folder] = folder.stat().st_mtime_ns
    for folder in sorted(used_at, key=used_at.__getitem__, reverse=True)[BUILDS_KEPT - 1 :]:
        with suppress(OSError), FileLock(folder.with_suffix(".lock"), timeout=0):
            if not _has_users(folder):
                shutil.rmtree(folder)
