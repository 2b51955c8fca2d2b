"""Time a command, with its peak memory."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import psutil

EVQA = [sys.executable, "-m", "evqa_cli"]


class Run(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


def run(command: Sequence[Any], check: bool = True) -> Run:
    peak, start = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors)
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):  # it may end at any moment
                peak = max(peak, watched.memory_info().rss)
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if check and process.returncode:
            raise SystemExit(errors.read())
        return Run(seconds, peak / 10**9, output.read())
