"""python -m scripts.answerer.prefer DATA WORK: teach the shipped LoRA to prefer its true reasons to its false ones.

It writes the adapter to WORK/preferred.
"""

import random
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from peft import PeftModel
from peft.tuners.lora import LoraLayer
from tqdm.auto import tqdm

from modeling_evqa.adapters import WEIGHTS, adapter_weights, write_adapter_weights
from modeling_evqa.loading import DEFAULT_MODEL
from processing.processing_evqa import EvqaProcessor
from processing.records import Record
from scripts.sample_data import SampleData
from train.collation import Collator
from train.data import chunks, inspect_records
from train.features import open_towers
from train.loop import MAX_GRADIENT_NORM, learning_rate_factor
from train.preparation import PREPARED, Preparation
from train.settings import TrainSettings
from train.start import build_model, starting_point

from .graded import Grade, Graded, second_lessons
from .tree import Branch, branch_log_probs

LEARNING_RATE = 2e-4
PHOTOS_A_STEP = 3
FROZEN_LAYERS = 10  # the lowest of the decoder's thirty, which then need no backward pass
SHARPNESS = 0.5  # a reason's weight among its rivals is its probability to this power
SUPPORT_WEIGHT = 0.5  # beside truth's 1


def preference_loss(log_probs: torch.Tensor, grades: Sequence[Grade], lowest: Grade) -> torch.Tensor:
    """The negative log of the share that reasons graded `lowest` or better have among them all; 0 if none is."""
    is_good = torch.tensor(grades) >= lowest
    if not is_good.any():
        return log_probs.new_zeros(())
    return -(SHARPNESS * log_probs).log_softmax(0)[is_good].logsumexp(0)


def branches_of(row: Graded, findings: str | None, processor: EvqaProcessor) -> list[Branch]:
    """The answer, and then each reason."""
    prompt, end = processor.prompt_ids(row.question, findings), [processor.end_token_id]
    branches = [Branch(prompt, processor.answer_ids(row.answer or "none") + end)]
    if row.reasons:
        cued = prompt + processor.answer_ids(row.explained) + processor.cue_ids()
        branches += [Branch(cued, processor.rationale_tokens(reason)[0] + end) for reason in row.reasons]
    return branches


def row_loss(row: Graded, branches: Sequence[Branch], log_probs: torch.Tensor) -> torch.Tensor:
    answer, reasons, grades = log_probs[0], log_probs[1:], list(row.reasons.values())
    if row.answer is None:
        answer = torch.log1p(-answer.exp().clamp(max=1 - 1e-6))
    loss = -answer / len(branches[0].ending)
    loss = loss + preference_loss(reasons, grades, Grade.TRUE)
    loss = loss + SUPPORT_WEIGHT * preference_loss(reasons, grades, Grade.SUPPORTING)
    if Grade.SUPPORTING in grades:  # without this, all the reasons can grow unlikely together
        best = 1 + grades.index(Grade.SUPPORTING)
        loss = loss - log_probs[best] / len(branches[best].ending)
    return loss


def as_record(photo: Path, row: Graded) -> Record:
    """Enough for training's checks, features and findings."""
    return Record("graded", row.question, str(photo), answers=[row.answer or "any"])


def trainable_weights(adapted: PeftModel) -> list[torch.Tensor]:
    layers = adapted.get_base_model().vlm.get_decoder().layers
    for module in layers[:FROZEN_LAYERS].requires_grad_(False).modules():
        if isinstance(module, LoraLayer):
            module.merge()  # which is quicker to run, and keeps the LoRA's own weights to save
    return [weight for weight in layers.parameters() if weight.requires_grad]


def train(adapted: PeftModel, photos: Sequence[Path], loss_of: Callable[[Path], torch.Tensor]) -> None:
    weights, batches = trainable_weights(adapted), chunks(photos, PHOTOS_A_STEP)
    optimizer = torch.optim.AdamW(weights, LEARNING_RATE, weight_decay=0)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: learning_rate_factor(step, len(batches)))
    for batch in (bar := tqdm(batches, mininterval=20)):
        for photo in batch:
            loss = loss_of(photo)
            loss.backward()
            bar.set_postfix(loss=loss.item(), refresh=False)
        torch.nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()


def main(root: Path, work: Path) -> None:
    lessons = second_lessons(SampleData(root), work / "blank")
    records = [as_record(photo, row) for photo, rows in lessons.items() for row in rows]
    print(f"{len(records):,} questions about {len(lessons):,} photos")
    settings, device = TrainSettings(), torch.device("cpu")
    adapted, processor = build_model(settings, starting_point(settings, records), device, torch.float32)
    model, photos = adapted.get_base_model().eval(), inspect_records(records)
    needs = {name: set(photos.values()) for name in ("image", "regions")}
    towers = open_towers(model, processor, needs, settings.cache_gb, print)
    prepared = Preparation(model, Collator(processor, photos, towers, device))
    prepared.load_or_make(records, [], seed=0, replays=False, file=work / PREPARED)

    def loss_of(photo: Path) -> torch.Tensor:
        rows = lessons[photo]
        branches = [branches_of(row, prepared.findings(as_record(photo, row)), processor) for row in rows]
        prefix = towers["image"](str(photo), photos[str(photo)])
        log_probs = branch_log_probs(model, prefix, [one for own in branches for one in own])
        losses = map(row_loss, rows, branches, log_probs.split([len(own) for own in branches]))
        return sum(losses) * len(lessons) / len(records) / PHOTOS_A_STEP  # every question weighs the same

    train(adapted, random.Random(0).sample(list(lessons), len(lessons)), loss_of)
    shutil.copytree(DEFAULT_MODEL, work / "preferred", dirs_exist_ok=True)
    write_adapter_weights(adapter_weights(adapted), work / "preferred" / WEIGHTS)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
