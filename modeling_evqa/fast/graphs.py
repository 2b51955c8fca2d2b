"""A converted part, compiled for this processor when it is first needed."""

import mmap
import os
import sys
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch


@cache
def import_openvino() -> Any:
    # Importing OpenVINO reports usage to its makers, unless this module is absent.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    # Its kernels obey oneDNN's cap on the instruction set, and it fails unless it chooses them under the same one.
    if cap := os.environ.get("ONEDNN_MAX_CPU_ISA"):
        os.environ.setdefault("OV_CPU_MAX_ISA", cap)
    import openvino

    return openvino


@cache
def shared_core() -> Any:
    """Each core lends its thread a signal stack. Freed out of order, they leave a dead one, and Ctrl-C then crashes."""
    return import_openvino().Core()


class Graph:
    def __init__(self, file: Path, options: dict[str, str]) -> None:
        self.file, self.options = file, options

    @cached_property
    def weights(self) -> mmap.mmap:
        with self.file.with_suffix(".bin").open("rb") as stream:
            return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)

    @cached_property
    def request(self) -> Any:
        options = self.options | {"INFERENCE_NUM_THREADS": str(torch.get_num_threads()), "ENABLE_CPU_PINNING": "NO"}
        core = shared_core()
        shared = import_openvino().Tensor(np.frombuffer(self.weights, np.uint8), shared_memory=True)
        graph = core.read_model(self.file.read_text(encoding="utf-8"), shared)
        return core.compile_model(graph, "CPU", options).create_infer_request()

    def infer(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        outputs = self.request.infer([tensor.contiguous().numpy() for tensor in inputs], share_inputs=True)
        return [torch.from_numpy(output) for output in outputs.to_tuple()]

    def release_pages(self) -> None:
        """OpenVINO runs on its own repacked copies, and reads the file again only for a new kind of shape."""
        if hasattr(mmap, "MADV_DONTNEED"):
            self.weights.madvise(mmap.MADV_DONTNEED)
