"""Replace a file in one step, or leave it as it was."""

import os
from collections.abc import Iterable
from pathlib import Path


def write_atomically(target: Path, content: bytes | Iterable[bytes]) -> None:
    scratch = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        with scratch.open("wb") as stream:
            stream.writelines([content] if isinstance(content, bytes) else content)
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
