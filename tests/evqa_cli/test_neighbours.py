"""A user's own files may have the names of our packages."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def python(tmp_path):
    for name in ("train.py", "processing.py"):
        (tmp_path / name).write_text("raise SystemExit('the user\\'s script ran')")
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], cwd=tmp_path, env=variables, capture_output=True, text=True
    )


def test_the_command_runs_our_own_packages(python):
    assert "--resume" in python("-m", "evqa_cli", "train", "--help").stdout


@pytest.mark.parametrize("package", ["modeling_evqa", "evaluate_evqa"])
def test_an_import_names_the_file_that_hides_ours(python, package):
    assert "processing.py hides evqa's" in python("-c", f"import {package}").stderr
