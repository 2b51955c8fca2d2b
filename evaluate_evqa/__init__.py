"""Metrics for explainable VQA. Importing the package loads neither torch nor Java."""

from importlib.machinery import PathFinder
from pathlib import Path

if (_spec := PathFinder.find_spec("processing")) and not _spec.submodule_search_locations:
    raise ImportError(f"{_spec.origin} hides evqa's `processing` package; rename it, or work in another folder")

from .answers import answer_accuracy, normalize_answer
from .bootstrap import bootstrap_interval
from .calibration import calibration_summary
from .phrase_recall import phrase_grounding, reference_sentence
from .predictions import System, read_predictions
from .scoring import score_systems
from .similarity import TextEncoder
from .vts_score import compute_vts

VTS = str(Path(__file__).with_name("vts") / "vts.py")  # for `evaluate.load`, which refuses a Path

__all__ = [
    "VTS",
    "System",
    "TextEncoder",
    "answer_accuracy",
    "bootstrap_interval",
    "calibration_summary",
    "compute_vts",
    "normalize_answer",
    "phrase_grounding",
    "read_predictions",
    "reference_sentence",
    "score_systems",
]
