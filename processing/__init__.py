"""Photos, prompts and data sets. The `*_evqa` modules travel with checkpoints, so they import only each other."""

from typing import Any

__all__ = ["EvqaProcessor"]


def __getattr__(name: str) -> Any:
    # On demand, so that reading a data set does not wait for torch.
    if name == "EvqaProcessor":
        from .processing_evqa import EvqaProcessor

        return EvqaProcessor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
