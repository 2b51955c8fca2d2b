"""python -m scripts.answerer.prefer DATA WORK: teach the shipped LoRA to prefer its true reasons to its false ones.

It writes the adapter to WORK/preferred.
"""

import random
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from peft import PeftModel
from tqdm.auto import tqdm

from modeling_evqa import EvqaModel
from modeling_evqa.adapters import WEIGHTS, adapter_weights, write_adapter_weights
from modeling_evqa.context_evqa import Context
from modeling_evqa.decoder_evqa import TorchDecoder
from modeling_evqa.generation_evqa import ending_log_probs, pad_rows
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

LEARNING_RATE = 2e-4
PHOTOS_A_STEP = 3
PROMPTS_AT_ONCE = 12  # of like length, for less padding
SHARPNESS = 0.5  # a reason's weight among its rivals is its probability to this power
SUPPORT_WEIGHT = 0.5  # beside truth's 1
STEPS_BETWEEN_SAVES = 20


class Asked(NamedTuple):
    photo: str
    graded: Graded

    @property
    def record(self) -> Record:
        """Enough for training's checks, features and findings."""
        return Record("graded", self.graded.question, self.photo, answers=[self.graded.answer or "any"])


def preference_loss(log_probs: torch.Tensor, grades: Sequence[Grade], lowest: Grade) -> torch.Tensor:
    """The negative log of the share that reasons graded `lowest` or better have among them all; 0 if none is."""
    is_good = torch.tensor(grades) >= lowest
    if not is_good.any():
        return log_probs.new_zeros(())
    return -(SHARPNESS * log_probs).log_softmax(0)[is_good].logsumexp(0)


def reason_losses(prompt: Context, rows: Sequence[Graded], processor: EvqaProcessor) -> list[torch.Tensor]:
    if not (places := [place for place, row in enumerate(rows) if row.reasons]):
        return []
    rows = [rows[place] for place in places]
    cues = [processor.answer_ids(row.explained) + processor.cue_ids() for row in rows]
    cued = prompt.select(torch.tensor(places)).read(*pad_rows(cues, prompt.rows.device))
    reasons = [[processor.rationale_tokens(sentence)[0] for sentence in row.reasons] for row in rows]
    losses = []
    for row, own, log_probs in zip(rows, reasons, ending_log_probs(cued, reasons, processor.end_token_id), strict=True):
        grades = list(row.reasons.values())
        losses.append(preference_loss(log_probs, grades, Grade.TRUE))
        losses.append(SUPPORT_WEIGHT * preference_loss(log_probs, grades, Grade.SUPPORTING))
        if Grade.SUPPORTING in grades:  # without this, all the reasons can grow unlikely together
            best = grades.index(Grade.SUPPORTING)
            losses.append(-log_probs[best] / (len(own[best]) + 1))
    return losses


def answer_losses(prompt: Context, rows: Sequence[Graded], processor: EvqaProcessor) -> list[torch.Tensor]:
    answers = [processor.answer_ids(row.answer or "none") for row in rows]
    written = ending_log_probs(prompt, [[ids] for ids in answers], processor.end_token_id)
    losses = []
    for row, ids, [log_prob] in zip(rows, answers, written, strict=True):
        taught = log_prob if row.answer else torch.log1p(-log_prob.exp().clamp(max=1 - 1e-6))
        losses.append(-taught / (len(ids) + 1))
    return losses


def mean_loss(model: EvqaModel, batch: Sequence[Asked], collate: Collator, prepared: Preparation) -> torch.Tensor:
    processor, photos = collate.processor, list(dict.fromkeys(row.photo for row in batch))
    prefixes = [collate.towers["image"](photo, collate.photos[photo]) for photo in photos]
    start = Context.unread(TorchDecoder(model.vlm), prefixes).read_prefixes()
    prompts = [processor.prompt_ids(row.graded.question, prepared.findings(row.record)) for row in batch]
    losses = []
    for some in chunks(sorted(range(len(batch)), key=lambda row: len(prompts[row])), PROMPTS_AT_ONCE):
        shown = start.select(torch.tensor([photos.index(batch[row].photo) for row in some]))
        prompt = shown.read(*pad_rows([prompts[row] for row in some], collate.device))
        rows = [batch[row].graded for row in some]
        losses += answer_losses(prompt, rows, processor) + reason_losses(prompt, rows, processor)
    return torch.stack(losses).sum() / len(batch)


def train(adapted: PeftModel, batches: list[list[Asked]], collate: Collator, prepared: Preparation, out: Path) -> None:
    lora = [weight for name, weight in adapted.named_parameters() if "lora_" in name]
    optimizer = torch.optim.AdamW(lora, LEARNING_RATE, weight_decay=0)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: learning_rate_factor(step, len(batches)))
    for step, batch in enumerate(bar := tqdm(batches, mininterval=20), start=1):
        loss = mean_loss(adapted.get_base_model(), batch, collate, prepared)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(lora, MAX_GRADIENT_NORM)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        bar.set_postfix(loss=loss.item(), refresh=False)
        if step % STEPS_BETWEEN_SAVES == 0 or step == len(batches):
            write_adapter_weights(adapter_weights(adapted), out / WEIGHTS)


def main(root: Path, work: Path) -> None:
    lessons = second_lessons(SampleData(root), work / "blank")
    by_photo = [[Asked(str(photo), one) for one in own] for photo, own in lessons.items()]
    random.Random(0).shuffle(by_photo)
    batches = [[row for own in some for row in own] for some in chunks(by_photo, PHOTOS_A_STEP)]
    records = [row.record for own in by_photo for row in own]
    print(f"{len(records):,} questions about {len(by_photo):,} photos")

    settings, device = TrainSettings(), torch.device("cpu")
    adapted, processor = build_model(settings, starting_point(settings, records), device, torch.float32)
    model, photos = adapted.get_base_model().eval(), inspect_records(records)
    needs = {name: set(photos.values()) for name in ("image", "regions")}
    collate = Collator(processor, photos, open_towers(model, processor, needs, settings.cache_gb, print), device)
    prepared = Preparation(model, collate)
    prepared.load_or_make(records, [], seed=0, replays=False, file=work / PREPARED)
    shutil.copytree(DEFAULT_MODEL, work / "preferred", dirs_exist_ok=True)
    train(adapted, batches, collate, prepared, work / "preferred")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
