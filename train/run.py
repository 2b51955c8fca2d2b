"""One training run, from records to an adapter folder."""

import contextlib
import json
import math
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator

from modeling_evqa import EvqaProcessor
from modeling_evqa.loading import model_digest
from processing.atomic import exclusive
from processing.records import Record
from processing.tokens_evqa import text_ids

from . import checkpoints, data
from .calibration import MIN_RECORDS, calibrate
from .collation import Collator
from .features import open_towers
from .loop import Loop
from .outputs import write_outputs
from .settings import TrainSettings
from .start import build_model, starting_point


def train(
    settings: TrainSettings,
    records: Sequence[Record],
    out: Path,
    validation: Sequence[Record] | None = None,
    resume: bool = False,
) -> None:
    has_bf16 = torch.cuda.is_available() and torch.cuda.is_bf16_supported(False)
    accelerator = Accelerator(
        mixed_precision=settings.mixed_precision or ("bf16" if has_bf16 else "no"),
        log_with=settings.log_with.split(",") if settings.log_with else None,
        project_dir=str(out),
    )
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
    settings = settings.sized_for(len(records))
    manifest, adapter = starting_point(settings, records)
    model, processor = build_model(settings, manifest, adapter)
    model.to(accelerator.device)
    run: dict[str, Any] = {
        "settings": asdict(settings),
        "start": f"the bare {settings.preset} preset" if settings.preset else "a trained evqa model",
        "data": _describe(records, validation, processor),
        "digests": {
            "training data": data.fingerprint(records, photos),
            "validation data": data.fingerprint(validation, photos),
            checkpoints.START: model_digest(adapter) if adapter else [b["sha256"] for b in manifest.bases.values()],
        },
    }

    accelerator.wait_for_everyone()  # every process has checked the folder before one writes to it
    out.mkdir(parents=True, exist_ok=True)
    with exclusive(out / checkpoints.RUN) if is_main else contextlib.nullcontext():
        with accelerator.main_process_first():
            has_outlived_default = checkpoints.begin_run(out, run)
        if checkpoints.is_finished(out):
            log(f"{out}: this run has already finished.")
            return
        if has_outlived_default:
            manifest.config["calibration"] = None  # today's default model's does not fit this run's decoder
            manifest.apply(model, processor)
        everything = [record for record in (*records, *validation) if record.image]
        needs = {
            "image": {photos[r.image or ""] for r in everything if not settings.only_grounding},
            "regions": {photos[r.image or ""] for r in everything if r.evidence is not None and model.detector},
        }
        with accelerator.main_process_first():
            towers = open_towers(model.get_base_model(), processor, needs, settings.cache_gb, log)
        collate = Collator(processor, photos, towers, accelerator.device, settings.only_grounding)
        loop = Loop(accelerator, model, collate, settings)
        log(", ".join(f"{name}: {value}" for name, value in run["data"].items()))
        log(f"Training {sum(weight.numel() for weight in loop.weights):,} parameters for {settings.max_steps} steps.")
        if accelerator.num_processes > 1:
            log(f"Each batch is shared among {accelerator.num_processes} processes.")

        accelerator.init_trackers("evqa", {name: json.dumps(value) for name, value in run["settings"].items()})
        batch_size = loop.settings.batch_size
        held_out = [data.as_example(record) for record in validation]
        batches = data.training_batches(records, photos, batch_size, settings.seed)
        progress = loop.run(batches, held_out, math.ceil(len(records) / batch_size), out)
        if is_main:
            if not settings.only_grounding:
                manifest.config["calibration"] = calibrate(model, collate, held_out, settings.micro_batch_size)
                manifest.apply(model, processor)
            write_outputs(out, model, processor, manifest, run, progress)
        accelerator.end_training()
    if progress.best:
        log(f"Kept step {progress.best['step']}, with validation loss {progress.best['loss']:.3f}.")
    if model.config.calibration is None:
        log(f"Scores are not calibrated: that takes {MIN_RECORDS} answered validation records.")


def _can_teach(record: Record, settings: TrainSettings) -> bool:
    teaches_boxes = bool(record.image) and record.evidence is not None and settings.grounding
    teaches_text = bool(record.rationales or (record.image and record.answers))
    return teaches_boxes or (teaches_text and not settings.only_grounding)


def _describe(records: Sequence[Record], validation: Sequence[Record], processor: EvqaProcessor) -> dict[str, Any]:
    limit = processor.max_rationale_tokens
    long_ones = (text for record in records for text in record.rationales if len(text.encode()) >= limit)
    facts = {
        "files": sorted({Path(record.source).name for record in records}),
        "training records": len(records),
        "without a photo": sum(record.image is None for record in records),
        "with evidence": sum(record.evidence is not None for record in records),
        "validation records": len(validation),
        "truncated rationales": sum(len(text_ids(processor.tokenizer, " " + text)) > limit for text in long_ones),
    }
    if processor.answer_labels:
        known = {None, *processor.answer_labels}
        facts["answers outside the classifier"] = sum(data.main_answer(r) not in known for r in records if r.image)
    return facts
