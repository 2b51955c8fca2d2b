"""Metrics for explainable VQA. Importing the package loads neither torch nor Java."""

from pathlib import Path

from .answers import answer_accuracy, normalize_answer
from .bootstrap import bootstrap_interval
from .calibration import calibration_summary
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
    "read_predictions",
    "score_systems",
]
