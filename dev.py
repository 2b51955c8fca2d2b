"""Set up .venv on first use, then run any evqa command (python dev.py ask ...), or the checks.

set-up            install what the checks need
test              lint, types and the tests
test-torchvision  the tests of the backbones that need torchvision, which does not import beside every torch
"""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
MAIN, TORCHVISION = ROOT / ".venv", ROOT / ".venv-torchvision"
TESTED_TORCH = ["torch==2.13.0"]
TESTED_TORCHVISION = ["torch==2.14.1", "torchvision==0.29.1"]
IN_PARALLEL = ["--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]  # a file's tests share their models


def run(*arguments: str, environment: Path = MAIN, folder: Path | None = ROOT) -> None:
    python = environment / ("Scripts" if os.name == "nt" else "bin") / "python"
    if status := subprocess.call([python, "-m", *arguments], cwd=folder):
        sys.exit(status)


def install(environment: Path, name: str, requirements: list[str]) -> None:
    installed = environment / f"{name}.installed"
    wanted = (ROOT / "pyproject.toml").read_bytes() + " ".join(requirements).encode()
    if not installed.exists() or installed.read_bytes() != wanted:
        print(f"Installing into {environment.name}, which takes a few minutes.", file=sys.stderr)
        venv.create(environment, with_pip=True, symlinks=os.name != "nt")
        run("pip", "install", "--quiet", *requirements, environment=environment)
        installed.write_bytes(wanted)


def set_up(extra: str) -> None:
    install(MAIN, extra, [*TESTED_TORCH, "--editable", f".[{extra}]"])


def packages_of(environment: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": environment}))


def set_up_torchvision() -> None:
    """It holds the other torch alone, and takes everything else from .venv."""
    install(TORCHVISION, "torchvision", ["--no-compile", *TESTED_TORCHVISION])
    link = f"import site; site.addsitedir({str(packages_of(MAIN))!r})\n"
    (packages_of(TORCHVISION) / "main.pth").write_text(link, encoding="utf-8")


if sys.argv[1:2] == ["test"]:
    set_up("test")
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("mypy")
    run("pytest", "-q", *IN_PARALLEL, *sys.argv[2:])
elif sys.argv[1:2] == ["test-torchvision"]:
    set_up("test")
    set_up_torchvision()
    run("pytest", "-q", "-m", "torchvision", "-p", "no:cacheprovider", *sys.argv[2:], environment=TORCHVISION)
elif sys.argv[1:2] == ["set-up"]:
    set_up("test")
else:
    set_up("demo" if sys.argv[1:2] in (["demo"], ["review"]) else "heic")
    run("evqa_cli", *sys.argv[1:], folder=None)
