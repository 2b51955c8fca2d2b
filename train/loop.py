"""The training loop. A step's batch, learning rate and randomness follow from the seed and the step's number alone."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedType
from peft import PeftModel
from tqdm.auto import tqdm

from modeling_evqa import EvqaOutput
from modeling_evqa.adapters import adapter_weights, load_adapter_weights
from modeling_evqa.losses_evqa import LOSS_TERMS

from .attention import fastest_attention
from .checkpoints import CHECKPOINTS, Checkpoint, Progress, Tensors, load_checkpoint, save_checkpoint
from .collation import Collator
from .data import Example, chunks
from .settings import TrainSettings
from .sharding import is_sharded, prepare_for_sharding

SECONDS_BETWEEN_CHECKPOINTS = 120
MOST_STEPS_BETWEEN_VALIDATIONS = 2_000
FEWEST_TO_CHOOSE_BY = 20  # validation records; on fewer, a model that always gives one answer often does best
WARMUP_FRACTION = 0.05
MAX_GRADIENT_NORM = 1.0


def learning_rate_factor(step: int, steps: int) -> float:
    """A linear warm-up and then a linear decay, for steps counted from 0."""
    warmup = math.ceil(WARMUP_FRACTION * steps)
    return min((step + 1) / warmup, (steps - step) / max(steps - warmup, 1))


class Loop:
    """It starts from the latest checkpoint in `out`, if there is one."""

    def __init__(
        self, accelerator: Accelerator, model: PeftModel, collate: Collator, settings: TrainSettings, out: Path
    ) -> None:
        self.accelerator, self.model, self.collate, self.settings, self.out = accelerator, model, collate, settings, out
        self.steps = settings.max_steps or 1
        checkpoint = load_checkpoint(out)
        self.progress, self.best = checkpoint.progress, checkpoint.best
        if checkpoint.weights:
            load_adapter_weights(model, checkpoint.weights, out / CHECKPOINTS)

        self.weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        lora = [weight for name, weight in self.weights.items() if "lora_" in name]
        heads = [weight for name, weight in self.weights.items() if "lora_" not in name]
        rates = [(lora, settings.learning_rate), (heads, settings.head_learning_rate)]
        self.peak_rates = [rate for weights, rate in rates if weights]
        groups = [{"params": weights} for weights, _ in rates if weights]
        optimizer = torch.optim.AdamW(groups, weight_decay=settings.weight_decay)
        if is_sharded(accelerator):
            prepare_for_sharding(accelerator, model.get_base_model(), settings)
        else:
            self._restore_moments(optimizer, checkpoint.moments)
        self.prepared, self.optimizer = accelerator.prepare(model, optimizer)
        if self.progress.scaler and accelerator.scaler:
            accelerator.scaler.load_state_dict(self.progress.scaler)

    def run(self, batches: Iterator[list[Example]], validation: Sequence[Example], epoch: int) -> Tensors:
        """Train to the last step, and return the weights of `progress.kept`, or else the last. `epoch` is in steps."""
        accelerator, progress = self.accelerator, self.progress
        accelerator.wait_for_everyone()
        progress.keeps_best = len(validation) >= FEWEST_TO_CHOOSE_BY
        saved_at = time.monotonic()
        with tqdm(total=self.steps, initial=progress.step, unit="step", disable=not accelerator.is_main_process) as bar:
            for batch in islice(batches, progress.step, self.steps):
                losses = self.step(batch, progress.step)
                progress.step += 1
                progress.history.append(losses)
                accelerator.log(losses, step=progress.step)
                bar.set_postfix({term: f"{losses[term]:.2f}" for term in LOSS_TERMS if term in losses}, refresh=False)
                bar.update()
                is_due = progress.step % min(epoch, MOST_STEPS_BETWEEN_VALIDATIONS) == 0 or progress.step == self.steps
                if validation and is_due:
                    self._validate(validation, progress)
                if self._is_checkpoint_due(progress.step, saved_at):
                    self._save_checkpoint()
                    saved_at = time.monotonic()
        return (progress.keeps_best and self.best) or self._trained_weights()

    def close(self) -> None:
        """Before the process group ends. Left as the group's last owner, DDP's wrapper can deadlock as it goes."""
        self.prepared = self.model
        self.accelerator.free_memory()

    def step(self, batch: Sequence[Example], step: int) -> dict[str, float]:
        torch.manual_seed(hash((self.settings.seed, step, self.accelerator.process_index)))
        factor = learning_rate_factor(step, self.steps)
        for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"] = peak * factor
        self.prepared.train()
        losses = self._losses(batch)
        if not math.isfinite(losses["loss"]):
            raise ValueError(f"the loss is not finite at step {step + 1}; lower the learning rate")
        if self.accelerator.num_processes == 1:  # so that an idle head takes the step that it takes among several
            for weight in self.weights.values():
                weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        self.accelerator.clip_grad_norm_(self.prepared.parameters(), MAX_GRADIENT_NORM)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return losses | {"learning_rate": self.settings.learning_rate * factor}

    def _validate(self, examples: Sequence[Example], progress: Progress) -> None:
        self.prepared.eval()
        with torch.no_grad():
            losses = self._losses(examples)
        self.accelerator.log({f"validation/{name}": value for name, value in losses.items()}, step=progress.step)
        progress.validation.append(losses | {"step": progress.step})
        if progress.keeps_best and progress.best is progress.validation[-1]:
            self.best = self._trained_weights()

    def _losses(self, examples: Sequence[Example]) -> dict[str, float]:
        """Each term's mean over all processes, and the loss: a mean over the records of whatever terms each has.

        Summing by record makes the gradient the same however the examples are divided.
        """
        accelerator, processes = self.accelerator, self.accelerator.num_processes
        share = math.ceil(len(examples) / processes)
        own = chunks(examples[accelerator.process_index * share :][:share], self.settings.micro_batch_size)
        passes = math.ceil(share / self.settings.micro_batch_size)
        totals = torch.zeros(2, len(LOSS_TERMS), device=accelerator.device)  # sums, counts
        for index in range(passes):
            # Processes wait for each other at every pass, so one that has run out reads a record that does not count.
            part, weight = (own[index], 1.0) if index < len(own) else (examples[:1], 0.0)
            accelerator.sync_gradients = index == passes - 1
            with nullcontext() if accelerator.sync_gradients else accelerator.no_sync(self.prepared):
                totals += weight * self._pass(part, weight * processes / len(examples))  # gradients are averaged
        sums, counts = (dict(zip(LOSS_TERMS, row, strict=True)) for row in accelerator.reduce(totals, "sum").tolist())
        means = {term: sums[term] / counts[term] for term in LOSS_TERMS if counts[term]}
        return means | {"loss": self.model.total_loss(sums) / len(examples)}

    def _pass(self, examples: Sequence[Example], scale: float) -> torch.Tensor:
        """Forward, and backward when training. Returns (2, terms): each term's sum and its number of records."""
        batch = self.collate(examples)
        with fastest_attention(self.accelerator, batch):  # the backward pass may compute layers again
            return self._batch_pass(batch, scale)

    def _batch_pass(self, batch: dict[str, Any], scale: float) -> torch.Tensor:
        output = self.prepared(**batch, output_logits=False)
        counts = output.loss_counts or dict.fromkeys(LOSS_TERMS, 0)
        nothing = torch.zeros((), device=self.accelerator.device)
        sums = {term: output.loss_dict[term] * counts[term] if counts[term] else nothing for term in LOSS_TERMS}
        if torch.is_grad_enabled():
            loss = scale * self.model.total_loss(sums)
            if self.accelerator.num_processes > 1:
                loss = loss + self._idle_term(output)
            if loss.requires_grad:
                self.accelerator.backward(loss)
        return nothing.new_tensor([[sums[term].item() for term in LOSS_TERMS], [counts[term] for term in LOSS_TERMS]])

    def _idle_term(self, output: EvqaOutput) -> torch.Tensor:
        """Zero, with a gradient for every weight: a head may be idle in one process and busy in another."""
        # FSDP's weights exist only within a pass.
        if self.accelerator.distributed_type == DistributedType.FSDP and output.loss is not None:
            return 0 * output.loss
        return 0 * torch.stack([weight.flatten()[0] for weight in self.weights.values()]).sum()

    def _is_checkpoint_due(self, step: int, saved_at: float) -> bool:
        if step == self.steps:
            return True
        if every := self.settings.save_steps:
            return step % every == 0
        is_late = torch.tensor(float(time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS))
        return bool(self.accelerator.reduce(is_late.to(self.accelerator.device), "sum"))  # all processes must agree

    def _trained_weights(self) -> Tensors:
        """Every process calls this, and the main one gets the weights."""
        gathered = self.accelerator.get_state_dict(self.prepared) if is_sharded(self.accelerator) else None
        if not self.accelerator.is_main_process:
            return {}
        return {name: tensor.clone() for name, tensor in adapter_weights(self.model, gathered).items()}

    def _save_checkpoint(self) -> None:
        weights = self._trained_weights()
        if self.accelerator.is_main_process:
            self.progress.scaler = self.accelerator.scaler and self.accelerator.scaler.state_dict()
            moments = {} if is_sharded(self.accelerator) else self._moments()
            save_checkpoint(self.out, Checkpoint(self.progress, weights, moments, self.best))

    def _moments(self) -> Tensors:
        states = {name: self.optimizer.state.get(weight, {}) for name, weight in self.weights.items()}
        return {f"{name}:{kind}": tensor.cpu() for name, state in states.items() for kind, tensor in state.items()}

    def _restore_moments(self, optimizer: torch.optim.Optimizer, moments: Tensors) -> None:
        """Format 1 numbered its moments by an order that no longer holds, so its runs begin theirs again."""
        for key, tensor in moments.items():
            name, _, kind = key.partition(":")
            if (weight := self.weights.get(name)) is not None:
                optimizer.state[weight][kind] = tensor if kind == "step" else tensor.to(weight.device)
