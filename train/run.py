"""One training run, from records to an adapter folder."""

import contextlib
import json
import math
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import is_initialized
from peft import PeftModel

from modeling_evqa import EvqaProcessor, fast
from modeling_evqa.adapters import adapter_weights, load_adapter_weights
from modeling_evqa.manifest import Manifest
from processing.atomic import exclusive
from processing.images_evqa import is_url
from processing.records import Record

from . import checkpoints, data
from .calibration import MIN_RECORDS, calibrate
from .collation import Collator
from .features import open_towers
from .loop import Loop
from .outputs import write_outputs
from .preparation import PREPARED, Preparation
from .replay import with_replay
from .replies import describe_data, make_room_for_replies
from .settings import TrainSettings
from .sharding import is_sharded
from .start import build_model, resumed_start, starting_point


def train(
    settings: TrainSettings,
    records: Sequence[Record],
    out: Path,
    validation: Sequence[Record] | None = None,
    resume: bool = False,
) -> None:
    accelerator = _accelerator(settings, out)
    is_main = accelerator.is_main_process

    def log(message: str) -> None:
        if is_main:
            print(message, file=sys.stderr)

    checkpoints.check_folder(out, resume)
    photos = data.inspect_records([*records, *(validation or ())], is_main)
    if validation is None:
        records, validation = data.split_by_photo(records, photos, settings.validation_fraction, settings.seed)
    if not any(_can_teach(record, settings) for record in records):
        raise ValueError("no training record has what this run learns from")
    epochs = settings.epochs or checkpoints.saved_epochs(out)  # a run goes on as it began, whatever the default is now
    settings = replace(settings, epochs=epochs).sized_for(len(records))
    start = starting_point(settings, records)
    run: dict[str, Any] = {
        "settings": settings.without_paths(),
        "start": "bare backbones" if start.takes_shipped_head else "a trained evqa model",
        "digests": {
            "training data": data.fingerprint(records, photos),
            "validation data": data.fingerprint(validation, photos),
            checkpoints.START: start.digest,
        },
    }
    if saved := checkpoints.saved_run(out, run, has_urls=any(map(is_url, photos))):
        if checkpoints.is_finished(out):
            log(f"{out}: this run has already finished.")
            return
        start = resumed_start(start, saved, settings, out)

    has_half_weights = accelerator.device.type != "cpu" and accelerator.mixed_precision == "bf16"
    dtype = torch.bfloat16 if has_half_weights else torch.float32
    model, processor = build_model(settings, start, accelerator.device, dtype)
    if not settings.only_grounding:
        make_room_for_replies(start.manifest, model.config, processor, records)
        start.manifest.apply(model, processor)
    run["data"] = describe_data(records, validation, processor)

    # A run of format 1 goes on as it began.
    replay = 0 if saved and saved["format_version"] == 1 else settings.replay_for(len(records))
    prepared_file = out / checkpoints.CHECKPOINTS / PREPARED
    accelerator.wait_for_everyone()  # every process has checked the folder before one writes to it
    out.mkdir(parents=True, exist_ok=True)
    with exclusive(out / checkpoints.RUN) if is_main else contextlib.nullcontext():
        if is_main and not saved:
            checkpoints.check_folder(out, resume)  # again: another run may have come and gone while this one loaded
            checkpoints.record_run(out, run | {"manifest": start.manifest.stored(out), "lora": start.lora})
            prepared_file.unlink(missing_ok=True)
        with accelerator.main_process_first():
            collate = _collator(model, processor, [*records, *validation], photos, settings, accelerator, log)
            prepared = Preparation(model.get_base_model(), collate)
            collate.findings = prepared.findings
            with accelerator.autocast():
                prepared.load_or_make(records, validation, settings.seed, bool(replay), prepared_file)
        start.manifest.processor["clues"] = processor.clues
        loop = Loop(accelerator, model, collate, settings, out)
        log(", ".join(f"{name}: {value}" for name, value in run["data"].items()))
        for question, things in processor.clues.items():
            log(f'Asked "{question}", the model will look for: {", ".join(things)}.')
        log(f"Training {sum(weight.numel() for weight in loop.weights.values()):,} parameters for {loop.steps} steps.")
        if accelerator.num_processes > 1:
            log(f"Each batch is shared among {accelerator.num_processes} processes.")

        accelerator.init_trackers("evqa", {name: json.dumps(value) for name, value in run["settings"].items()})
        batch_size = settings.batch_size or 1
        held_out = [data.as_example(record) for record in validation]
        batches = data.training_batches(records, photos, batch_size, settings.seed)
        batches = with_replay(batches, prepared.replies, replay, settings.seed)
        weights = loop.run(batches, held_out, math.ceil(len(records) / batch_size))
        loop.close()
        if is_main:
            if not is_sharded(accelerator):
                weights = _finish(model, weights, start.manifest, collate, held_out, settings, out)
            write_outputs(out, model, weights, processor, start.manifest, run, loop.progress)
        accelerator.end_training()
    if kept := loop.progress.kept:
        log(f"Kept step {kept['step']}, with validation loss {kept['loss']:.3f}.")
    if model.config.calibration is None:
        log(f"Scores are not calibrated: that takes {MIN_RECORDS} answered validation records.")


def _accelerator(settings: TrainSettings, out: Path) -> Accelerator:
    return Accelerator(
        mixed_precision=settings.mixed_precision or _fastest_precision(),
        log_with=settings.log_with.split(",") if settings.log_with else None,
        project_dir=str(out),
    )


def _fastest_precision() -> str | None:
    """None leaves it as `accelerate launch`, or an earlier `Accelerator` of this process, has set it."""
    if torch.cuda.is_available():
        return "bf16" if torch.cuda.is_bf16_supported(False) else "no"
    is_set = "ACCELERATE_MIXED_PRECISION" in os.environ or is_initialized()
    return "bf16" if fast.has_bfloat16() and not is_set else None


def _can_teach(record: Record, settings: TrainSettings) -> bool:
    teaches_boxes = bool(record.image) and data.has_labels(record) and settings.grounding
    teaches_text = bool(record.rationales or (record.image and record.answers))
    return teaches_boxes or (teaches_text and not settings.only_grounding)


def _collator(
    model: PeftModel,
    processor: EvqaProcessor,
    records: Sequence[Record],
    photos: dict[str, data.PhotoInfo],
    settings: TrainSettings,
    accelerator: Accelerator,
    log: Callable[[str], None],
) -> Collator:
    seen = {photos[record.image] for record in records if record.image}
    labelled = {photos[record.image] for record in records if record.image and data.has_labels(record)}
    if processor.use_findings and not settings.only_grounding:
        labelled = seen
    needs = {"image": set() if settings.only_grounding else seen, "regions": labelled if processor.grounding else set()}
    towers = open_towers(model.get_base_model(), processor, needs, settings.cache_gb, log)
    return Collator(processor, photos, towers, accelerator.device, settings.only_grounding)


def _finish(
    model: PeftModel,
    weights: checkpoints.Tensors,
    manifest: Manifest,
    collate: Collator,
    held_out: Sequence[data.Example],
    settings: TrainSettings,
    out: Path,
) -> checkpoints.Tensors:
    """Put the kept weights in the model and calibrate it. Returns them under their names in this format."""
    load_adapter_weights(model, weights, out / checkpoints.CHECKPOINTS)
    if not settings.only_grounding:
        manifest.config["calibration"] = calibrate(model.get_base_model(), collate, held_out, settings.micro_batch_size)
        manifest.apply(model, collate.processor)
    return adapter_weights(model)
