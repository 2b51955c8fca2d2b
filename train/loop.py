"""The training loop. A step's batch, learning rate and randomness follow from the seed and the step's number alone."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from peft import set_peft_model_state_dict
from tqdm.auto import tqdm

from modeling_evqa.adapters import adapter_weights
from modeling_evqa.modeling_evqa import LOSS_TERMS

from .checkpoints import Progress, load_checkpoint, save_checkpoint
from .collation import Collator
from .data import Example, chunks

SECONDS_BETWEEN_CHECKPOINTS = 120
MOST_STEPS_BETWEEN_VALIDATIONS = 2_000
WARMUP_FRACTION = 0.05
MAX_GRADIENT_NORM = 1.0


def learning_rate_factor(step: int, steps: int) -> float:
    """A linear warm-up and then a linear decay, for steps counted from 0."""
    warmup = math.ceil(WARMUP_FRACTION * steps)
    return min((step + 1) / warmup, (steps - step) / max(steps - warmup, 1))


class Loop:
    def __init__(self, accelerator: Accelerator, model: Any, collate: Collator, settings: Any) -> None:
        self.accelerator, self.model, self.collate, self.settings = accelerator, model, collate, settings
        trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self.weights = list(trained.values())
        self.peak_rates = [settings.learning_rate, settings.head_learning_rate]
        groups = [{"params": [w for name, w in trained.items() if ("lora_" in name) == lora]} for lora in (True, False)]
        self.optimizer = accelerator.prepare(torch.optim.AdamW(groups, weight_decay=settings.weight_decay))

    def run(self, batches: Iterator[list[Example]], validation: Sequence[Example], epoch: int, out: Path) -> Progress:
        """Train to the last step from the latest checkpoint, and leave the best validated weights in the model.

        `epoch` is the number of steps in one.
        """
        accelerator, steps = self.accelerator, self.settings.max_steps
        progress, best = load_checkpoint(out, self.model, self.optimizer)
        if progress.scaler and accelerator.scaler:
            accelerator.scaler.load_state_dict(progress.scaler)
        accelerator.wait_for_everyone()
        saved_at = time.monotonic()
        with tqdm(total=steps, initial=progress.step, unit="step", disable=not accelerator.is_main_process) as bar:
            for batch in islice(batches, progress.step, steps):
                losses = self.step(batch, progress.step)
                progress.step += 1
                progress.history.append(losses)
                accelerator.log(losses, step=progress.step)
                bar.set_postfix({term: f"{losses[term]:.2f}" for term in LOSS_TERMS if term in losses}, refresh=False)
                bar.update()
                if validation and (
                    progress.step % min(epoch, MOST_STEPS_BETWEEN_VALIDATIONS) == 0 or progress.step == steps
                ):
                    losses = self.validate(validation)
                    accelerator.log({f"validation/{name}": value for name, value in losses.items()}, step=progress.step)
                    progress.validation.append(losses | {"step": progress.step})
                    if progress.best is progress.validation[-1]:
                        best = {name: tensor.clone() for name, tensor in adapter_weights(self.model).items()}
                if accelerator.is_main_process and self._is_checkpoint_due(progress.step, saved_at):
                    progress.scaler = accelerator.scaler and accelerator.scaler.state_dict()
                    save_checkpoint(out, self.model, self.optimizer, progress, best)
                    saved_at = time.monotonic()
        if best:
            set_peft_model_state_dict(self.model, best)
        return progress

    def _is_checkpoint_due(self, step: int, saved_at: float) -> bool:
        if every := self.settings.save_steps:
            return step % every == 0 or step == self.settings.max_steps
        return time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS or step == self.settings.max_steps

    def step(self, batch: Sequence[Example], step: int) -> dict[str, float]:
        torch.manual_seed(hash((self.settings.seed, step, self.accelerator.process_index)))
        factor = learning_rate_factor(step, self.settings.max_steps)
        for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"] = peak * factor
        self.model.train()
        for weight in self.weights:  # zeros, not None: a head may be idle in one process and busy in another
            weight.grad = torch.zeros_like(weight)
        losses = self._losses(batch)
        if not math.isfinite(losses["loss"]):
            raise ValueError(f"the loss is not finite at step {step + 1}; lower the learning rate")
        if self.accelerator.num_processes > 1:
            summed = self.accelerator.reduce(torch.cat([weight.grad.flatten() for weight in self.weights]), "sum")
            for weight, gradient in zip(self.weights, summed.split([w.numel() for w in self.weights]), strict=True):
                weight.grad = gradient.view_as(weight)
        self.accelerator.clip_grad_norm_(self.weights, MAX_GRADIENT_NORM)
        self.optimizer.step()
        return losses | {"learning_rate": self.peak_rates[0] * factor}

    @torch.no_grad()
    def validate(self, examples: Sequence[Example]) -> dict[str, float]:
        self.model.eval()
        return self._losses(examples)

    def _losses(self, examples: Sequence[Example]) -> dict[str, float]:
        """Each term's mean over all processes, and the loss: a mean over the records of whatever terms each has.

        Summing by record makes the gradient the same however the examples are divided.
        """
        accelerator = self.accelerator
        share = math.ceil(len(examples) / accelerator.num_processes)
        own = examples[accelerator.process_index * share :][:share]
        totals = torch.zeros(2, len(LOSS_TERMS), device=accelerator.device)  # sums, counts
        for inputs in filter(None, map(self.collate, chunks(own, self.settings.micro_batch_size))):
            with accelerator.autocast():
                output = self.model(**inputs)
            sums = {term: output.loss_dict[term] * output.loss_counts[term] for term in LOSS_TERMS}
            loss = self.model.total_loss(sums) / len(examples)
            if loss.requires_grad:
                accelerator.backward(loss)
            totals += totals.new_tensor(
                [[sums[t].item() for t in LOSS_TERMS], [output.loss_counts[t] for t in LOSS_TERMS]]
            )
        sums, counts = (dict(zip(LOSS_TERMS, row, strict=True)) for row in accelerator.reduce(totals, "sum").tolist())
        means = {term: sums[term] / counts[term] for term in LOSS_TERMS if counts[term]}
        return means | {"loss": self.model.total_loss(sums) / len(examples)}
