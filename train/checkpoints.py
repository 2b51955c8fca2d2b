"""A run's folder: what the run is, and its latest checkpoint. Nothing in it is pickled."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save

from modeling_evqa.adapters import MANIFEST, WEIGHTS, adapter_weights, load_adapter_weights
from modeling_evqa.configuration_evqa import FORMAT_VERSION
from modeling_evqa.storage import new_folder
from processing.atomic import write_atomically

from .settings import FREE_ON_RESUME

RUN = "run.json"
CHECKPOINTS = "checkpoints"
START = "starting model"


@dataclass
class Progress:
    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)  # one entry a step
    validation: list[dict[str, float]] = field(default_factory=list)
    scaler: dict[str, Any] | None = None  # float16's loss scale

    @property
    def best(self) -> dict[str, float] | None:
        return min(self.validation, key=lambda entry: entry["loss"], default=None)


def check_folder(out: Path, resume: bool) -> None:
    """Refuse, before any work, a folder that the run would overwrite."""
    if out.is_file():
        raise FileExistsError(f"{out}: is a file, and the output is a folder")
    is_run = (out / RUN).exists()
    if not (resume and is_run) and any(not path.name.startswith(".") for path in out.glob("*")):
        remedy = "pass --resume to continue it, or choose another folder" if is_run else "choose another folder"
        raise FileExistsError(f"{out}: {'holds a run' if is_run else 'is not empty'}; {remedy}")


def begin_run(out: Path, run: dict[str, Any]) -> bool:
    """Record what the run is, or refuse to continue one that was something else.

    Returns whether it began from an earlier default model, which it no longer needs once it has saved all it trains.
    """
    run = json.loads(json.dumps(run | {"format_version": FORMAT_VERSION}))
    if not (out / RUN).exists():
        write_atomically(out / RUN, json.dumps(run, indent=2).encode())
        return False
    saved = json.loads((out / RUN).read_text(encoding="utf-8"))
    if saved["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{out}: this run has format {saved['format_version']}; upgrade evqa to resume it")
    has_outlived_default = False
    is_from_default = not any(one["settings"][name] for one in (saved, run) for name in ("model", "preset"))
    if is_from_default and (_checkpoints(out) or is_finished(out)):
        has_outlived_default = run["digests"].pop(START) != saved["digests"][START]
    changes = [f"the {name}" for name, digest in run["digests"].items() if saved["digests"].get(name) != digest]
    changes += [
        f"{name} (was {was!r}, now {run['settings'][name]!r})"
        for name, was in saved["settings"].items()
        if name not in FREE_ON_RESUME and was != run["settings"][name]
    ]
    if changes:
        raise ValueError(f"{out}: cannot resume, since these changed: {'; '.join(changes)}")
    return has_outlived_default


def is_finished(out: Path) -> bool:
    return (out / MANIFEST).exists()


def _checkpoints(out: Path) -> list[Path]:
    return sorted((out / CHECKPOINTS).glob("step-*"))


def save_checkpoint(out: Path, model: Any, optimizer: Any, progress: Progress, best: dict[str, torch.Tensor]) -> None:
    """The previous checkpoint goes only once this one is whole."""
    moments = {
        f"{index}.{name}": tensor.cpu()
        for index, state in optimizer.state_dict()["state"].items()
        for name, tensor in state.items()
    }
    with new_folder(out / CHECKPOINTS / f"step-{progress.step:09d}") as folder:
        for name, tensors in ((WEIGHTS, adapter_weights(model)), ("optimizer", moments), ("best", best)):
            (folder / name).with_suffix(".safetensors").write_bytes(save(tensors))
        (folder / "progress.json").write_text(json.dumps(asdict(progress)), encoding="utf-8")
    for older in [*_checkpoints(out)[:-1], *(out / CHECKPOINTS).glob(".step-*")]:
        shutil.rmtree(older)


def load_checkpoint(out: Path, model: Any, optimizer: Any) -> tuple[Progress, dict[str, torch.Tensor]]:
    """Restore the latest checkpoint, if there is one. Returns the progress and the best weights so far."""
    if not _checkpoints(out):
        return Progress(), {}
    folder = _checkpoints(out)[-1]
    load_adapter_weights(model, folder / WEIGHTS)
    state: dict[int, dict[str, torch.Tensor]] = {}
    for key, tensor in load_file(folder / "optimizer.safetensors").items():
        index, name = key.split(".")
        state.setdefault(int(index), {})[name] = tensor.clone()  # the file is about to be replaced
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    best = {name: tensor.clone() for name, tensor in load_file(folder / "best.safetensors").items()}
    return Progress(**json.loads((folder / "progress.json").read_text(encoding="utf-8"))), best
