"""Writing a file in one step, and by one process at a time."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import xxhash


def write_atomically(target: Path, content: bytes | Iterable[bytes]) -> None:
    """A file that exists keeps its permissions, and a link keeps pointing at it. A failure names `target`."""
    blocks = [content] if isinstance(content, bytes) else content
    try:
        if target.exists() and not target.is_file():  # a pipe or a device is written to, never replaced
            with target.open("wb") as stream:
                stream.writelines(blocks)
        else:
            _replace(target.resolve(), blocks)
    except OSError as error:
        raise type(error)(f"{target}: {error.strerror or error}") from None


def _replace(file: Path, blocks: Iterable[bytes]) -> None:
    scratch = file.with_name(f".{file.name[:40]}.{uuid.uuid4().hex[:12]}")
    try:
        with scratch.open("xb") as stream:
            with suppress(OSError):  # a new file, or a file system without modes
                shutil.copymode(file, scratch)
            stream.writelines(blocks)
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(file)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def exclusive(target: Path) -> Iterator[None]:
    """Refuse to work on `target` while another process does. The system frees the lock of a killed one."""
    from filelock import FileLock, Timeout

    name = xxhash.xxh3_128_hexdigest(os.fsencode(target.resolve()))
    with ExitStack() as locks:
        try:
            locks.enter_context(FileLock(writable_cache("locks") / f"evqa-{name}.lock", timeout=0))
        except Timeout:
            raise OSError(f"{target}: another evqa process is writing it") from None
        yield


def writable_cache(kind: str) -> Path:
    """A folder in the Hugging Face assets cache or, where that is read-only, a private temporary one."""
    from huggingface_hub import cached_assets_path

    with suppress(OSError):
        if os.access(folder := cached_assets_path("evqa", kind), os.W_OK):
            return folder
    folder = Path(tempfile.gettempdir(), f"evqa-{kind}-{os.getuid() if hasattr(os, 'getuid') else 'user'}")
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder
