"""A run's folder: what the run is, and its latest checkpoint. Nothing in it is pickled."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from modeling_evqa.adapters import WEIGHTS, read_tensors
from modeling_evqa.configuration_evqa import FORMAT_VERSION
from modeling_evqa.saving_evqa import MANIFEST
from modeling_evqa.storage import new_folder
from processing.atomic import write_atomically

from .settings import FREE_ON_RESUME, TrainSettings

RUN = "run.json"
CHECKPOINTS = "checkpoints"
START = "starting model"
OPTIMIZER, BEST, PROGRESS = "optimizer.safetensors", "best.safetensors", "progress.json"

Tensors = dict[str, torch.Tensor]


@dataclass
class Progress:
    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)  # one entry a step
    validation: list[dict[str, float]] = field(default_factory=list)
    scaler: dict[str, Any] | None = None  # float16's loss scale
    keeps_best: bool = True  # or else the last weights

    @property
    def kept(self) -> dict[str, float] | None:
        """The validation of the weights that the run keeps."""
        return self.best if self.keeps_best else next(reversed(self.validation), None)

    @property
    def best(self) -> dict[str, float] | None:
        return min(self.validation, key=lambda entry: entry["loss"], default=None)


@dataclass
class Checkpoint:
    progress: Progress = field(default_factory=Progress)
    weights: Tensors = field(default_factory=dict)
    moments: Tensors = field(default_factory=dict)  # the optimizer's, as "weight's name:kind"
    best: Tensors = field(default_factory=dict)  # the weights with the lowest validation loss


def check_folder(out: Path, resume: bool) -> None:
    """Refuse, before any work, a folder that the run would overwrite."""
    if out.is_file():
        raise FileExistsError(f"{out}: is a file, and the output is a folder")
    is_run = (out / RUN).exists()
    if not (resume and is_run) and any(not path.name.startswith(".") for path in out.glob("*")):
        remedy = "pass --resume to continue it, or choose another folder" if is_run else "choose another folder"
        raise FileExistsError(f"{out}: {'holds a run' if is_run else 'is not empty'}; {remedy}")


def saved_epochs(out: Path) -> float | None:
    return _read_json(out / RUN)["settings"]["epochs"] if (out / RUN).exists() else None


def saved_run(out: Path, run: dict[str, Any], has_urls: bool) -> dict[str, Any] | None:
    """The record of the run in `out`, if it has got anywhere. It is refused if it was something other than `run`."""
    if not (out / RUN).exists():
        return None
    saved, run = _read_json(out / RUN), json.loads(json.dumps(run))
    if saved["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{out}: this run has format {saved['format_version']}; upgrade evqa to resume it")
    if not any(one["settings"][name] for one in (saved, run) for name in ("model", "preset")):
        del run["digests"][START]  # the default model may have changed, and a checkpoint no longer needs it
    if saved["format_version"] == 1 and has_urls:  # it knew a downloaded photo by pixels that are now scaled otherwise
        run["digests"] = {name: digest for name, digest in run["digests"].items() if name == START}
    changes = [f"the {name}" for name, digest in run["digests"].items() if saved["digests"].get(name) != digest]
    changes += [
        f"{name} (was {was!r}, now {run['settings'][name]!r})"
        for name, was in (asdict(TrainSettings()) | saved["settings"]).items()
        if name not in FREE_ON_RESUME and was != run["settings"][name]
    ]
    if changes:
        raise ValueError(f"{out}: cannot resume, since these changed: {'; '.join(changes)}")
    return saved if _checkpoints(out) or is_finished(out) else None


def record_run(out: Path, run: dict[str, Any]) -> None:
    write_atomically(out / RUN, json.dumps(run | {"format_version": FORMAT_VERSION}, indent=2).encode())


def is_finished(out: Path) -> bool:
    return (out / MANIFEST).exists()


def _checkpoints(out: Path) -> list[Path]:
    return sorted((out / CHECKPOINTS).glob("step-*"))


def save_checkpoint(out: Path, checkpoint: Checkpoint) -> None:
    """The previous checkpoint goes only once this one is whole."""
    with new_folder(out / CHECKPOINTS / f"step-{checkpoint.progress.step:09d}") as folder:
        for name, tensors in ((WEIGHTS, checkpoint.weights), (OPTIMIZER, checkpoint.moments), (BEST, checkpoint.best)):
            (folder / name).write_bytes(save(tensors))
        (folder / PROGRESS).write_text(json.dumps(asdict(checkpoint.progress)), encoding="utf-8")
    for older in [*_checkpoints(out)[:-1], *(out / CHECKPOINTS).glob(".step-*")]:
        shutil.rmtree(older)


def load_checkpoint(out: Path) -> Checkpoint:
    """The latest, or an empty one."""
    if not _checkpoints(out):
        return Checkpoint()
    folder = _checkpoints(out)[-1]
    try:
        moments = read_tensors(folder / OPTIMIZER) if (folder / OPTIMIZER).exists() else {}
    except ValueError as error:
        raise ValueError(f"{error}. Delete it to resume from the same weights with a fresh optimizer") from None
    progress = Progress(**_read_json(folder / PROGRESS))
    return Checkpoint(progress, read_tensors(folder / WEIGHTS), moments, read_tensors(folder / BEST))


def _read_json(file: Path) -> dict[str, Any]:
    try:
        return json.loads(file.read_bytes())
    except ValueError as error:
        raise ValueError(f"{file}: damaged ({error})") from None
