"""What a finished run leaves: the adapter, its model card and a plot of the losses."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import ModelCardData
from matplotlib.figure import Figure
from peft import PeftModel

from modeling_evqa import EvqaProcessor
from modeling_evqa.adapters import WEIGHTS, write_adapter_weights
from modeling_evqa.losses_evqa import LOSS_TERMS
from modeling_evqa.manifest import Manifest
from processing.atomic import write_atomically

from .checkpoints import CHECKPOINTS, Progress

CARD = Path(__file__).parent / "card_template.md"
REMOTE_CODE_SETTINGS = ("auto_map", "custom_pipelines")
TITLES = {"ans": "Answer", "tr": "Textual rationale", "vr": "Visual rationale", "ta": "Text alignment"}


def write_outputs(
    out: Path,
    model: PeftModel,
    weights: dict[str, torch.Tensor],
    processor: EvqaProcessor,
    manifest: Manifest,
    run: dict[str, Any],
    progress: Progress,
) -> None:
    """The manifest comes last, since it is what marks the run as finished."""
    write_adapter_weights(weights, out / WEIGHTS)
    # For `AutoModel` and `pipeline`, which find the installed classes by its model type.
    config = {name: value for name, value in model.config.to_diff_dict().items() if name not in REMOTE_CODE_SETTINGS}
    write_atomically(out / "config.json", json.dumps(config, indent=2).encode())
    model.generation_config.to_json_file(out / "generation_config.json")
    model.active_peft_config.base_model_name_or_path = None  # the manifest names the bases
    model.active_peft_config.save_pretrained(out)
    processor.save_pretrained(out)
    losses = {"training": progress.history, "validation": progress.validation}
    write_atomically(out / "losses.json", json.dumps(losses).encode())
    plot_losses(progress).savefig(out / "losses.png", dpi=110)
    write_atomically(out / "README.md", model_card(model.config, manifest, run, progress).encode())
    manifest.write(out)
    shutil.rmtree(out / CHECKPOINTS)


def plot_losses(progress: Progress) -> Figure:
    figure = Figure(figsize=(10, 6), layout="constrained")
    for term, axes in zip(LOSS_TERMS, figure.subplots(2, 2).flat, strict=True):
        axes.set(title=f"{TITLES[term]} (L_{term})", xlabel="step")
        points = np.array([(step, entry[term]) for step, entry in enumerate(progress.history, 1) if term in entry])
        if not len(points):
            axes.text(0.5, 0.5, "not trained in this run", ha="center", transform=axes.transAxes)
            continue
        axes.plot(
            *np.array([part.mean(0) for part in np.array_split(points, min(len(points), 60))]).T, label="training"
        )
        if held_out := [(entry["step"], entry[term]) for entry in progress.validation if term in entry]:
            axes.plot(*zip(*held_out, strict=True), "o-", label="validation")
        axes.legend()
    return figure


def model_card(config: Any, manifest: Manifest, run: dict[str, Any], progress: Progress) -> str:
    public = sorted({base["name"] for base in manifest.bases.values() if "revision" in base})
    metadata = ModelCardData(
        base_model=public or None,
        language="en",
        library_name="transformers",
        pipeline_tag="visual-question-answering",
        tags=["evqa", "explainable-vqa"],
    )
    settings = {name: value for name, value in run["settings"].items() if name not in ("model", "backbones")}
    kept = progress.kept or {}
    return CARD.read_text(encoding="utf-8").format(
        metadata=metadata.to_yaml(),
        variant="Ours-C (no boxes)" if config.grounder_config is None else "Ours-E",
        start=run["start"],
        bases=_table(
            {role: base["name"] if "revision" in base else "a local folder" for role, base in manifest.bases.items()}
        ),
        data=_table(run["data"]),
        settings=_table(settings),
        validation=_table({name: round(value, 4) for name, value in kept.items()} or {"validation": "none"}),
        calibration="calibrated" if config.calibration else "**not calibrated**: it is the answer's raw probability",
    )


def _table(rows: dict[str, Any]) -> str:
    cells = [(name, json.dumps(value, ensure_ascii=False)) for name, value in rows.items() if value is not None]
    return "\n".join(f"| {name} | `{value.replace('`', '').replace('|', '¦')}` |" for name, value in cells)
