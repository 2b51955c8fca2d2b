"""Set up .venv on first use, then run `test` (lint, types, tests) or any evqa command: python dev.py ask ..."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
TESTED_TORCH = "torch==2.13.0"


def run(*arguments: str, folder: Path | None = ROOT) -> None:
    if status := subprocess.call([PYTHON, "-m", *arguments], cwd=folder):
        sys.exit(status)


def set_up(extra: str) -> None:
    installed, wanted = ROOT / ".venv" / f"{extra}.installed", (ROOT / "pyproject.toml").read_bytes()
    if not installed.exists() or installed.read_bytes() != wanted:
        print("Installing into .venv, which takes a few minutes.", file=sys.stderr)
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
        run("pip", "install", "--quiet", TESTED_TORCH, "--editable", f".[{extra}]")
        installed.write_bytes(wanted)


if sys.argv[1:2] == ["test"]:
    set_up("test")
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("mypy")
    run("pytest", "-q", *sys.argv[2:])
else:
    set_up("demo" if sys.argv[1:2] in (["demo"], ["review"]) else "heic")
    run("evqa_cli", *sys.argv[1:], folder=None)
