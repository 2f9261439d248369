"""The training loop, on Accelerate."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed

from ads.base import files
from ads.base.errors import CheckFailedError, InputError
from ads.base.progress import Progress, silent
from ads.datasets.dataset import Dataset, Frames, shared_frames
from ads.datasets.survey import survey
from ads.models import checkpoint, registry
from ads.spec.card import Card, Training
from ads.train import log, resume
from ads.train.batches import Crops, batches
from ads.train.pruning import prune
from ads.train.recipe import Recipe
from ads.train.schedule import Budget, Validations, rate_factor
from ads.train.start import Start
from ads.train.stepper import Stepper
from ads.train.tasks import TASKS
from ads.train.validation import validate

DEFAULT_EPOCHS = 100
_RECORDS = 200
_SAVE_EVERY_S = 120


@dataclass(frozen=True)
class Output:
    folder: Path
    earlier_run: Literal["refuse", "overwrite", "resume"] = "refuse"
    command: str | None = None
    """For the card."""

    def has_run_to_resume(self) -> bool:
        """Raises if an earlier run would be lost."""
        files.require_writable_folder(self.folder)
        names = (resume.STATE_NAME, checkpoint.NAME, log.TABLE_NAME, log.PLOT_NAME)
        found = next((self.folder / name for name in names if (self.folder / name).exists()), None)
        if found is None or self.earlier_run == "overwrite":
            return False
        unfinished = found.name == resume.STATE_NAME
        if unfinished and self.earlier_run == "resume":
            return True
        raise InputError(
            f"{self.folder} holds an unfinished run. Pass --resume to go on with it, or --overwrite."
            if unfinished
            else f"{found} holds an earlier run, which is finished. Choose another -o, or pass --overwrite."
        )

    def clear(self, source: Path | None) -> None:
        """So that an earlier run's weights are never taken for this one's. Those that it starts from stay."""
        for path in (self.folder / name for name in (checkpoint.NAME, log.TABLE_NAME, log.PLOT_NAME)):
            if path.exists() and not (source and path.samefile(source)):
                path.unlink()


def train(
    start: Start,
    dataset: Dataset,
    output: Output,
    recipe: Recipe,
    progress: Progress = silent,
    on_validation: Callable[[log.Record], None] = lambda record: None,
) -> Card:
    """Train on `train`, and keep the checkpoint that scores best on `val` (else the last).

    Under `torchrun`, every process calls this, and the first alone writes.
    """
    if recipe.prune and start.checkpoint is None:
        raise InputError("--prune narrows a trained network. Give its checkpoint with --init.")
    resuming = output.has_run_to_resume()
    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    frames = dataset.split("train")
    val_frames = dataset.split("val") if "val" in dataset.splits else None
    frames.require_task((entry := registry.ZOO[start.network.name]).task)
    found = survey(frames, "Checking train", progress)
    if val_frames is not None:
        if shared := shared_frames(frames, val_frames):
            raise InputError(shared)
        survey(val_frames, "Checking val", progress)

    task = TASKS[entry.task](entry, recipe, found)
    views = task.views(frames, card := task.card(start, frames))
    registry.require_size(views.crop)
    registry.require_size(card.input.size)
    step_crops = recipe.batch_size * recipe.accumulate * accelerator.num_processes
    position, state = resume.Position(_settings(start, dataset, card, recipe, len(frames), step_crops)), None
    if resuming:
        position, state = resume.load(output.folder / resume.STATE_NAME, position.settings)

    set_seed(recipe.seed)
    network = (
        registry.build(position.pruned or start.network, len(card.labels)) if resuming else start.build(card.labels)
    )
    if recipe.prune and not resuming:
        judged = replace(task, recipe=replace(recipe, aux_weight=0)).objective(network, card).to(accelerator.device)
        samples = batches(
            Crops(views, recipe.seed), recipe.batch_size, accelerator.process_index, accelerator.num_processes
        )
        position.pruned = prune(judged, card, recipe.prune, samples, accelerator.reduce, progress)
    card = replace(card, network=position.pruned or card.network)
    objective = task.objective(network.train(), card)
    stepper = Stepper(objective, recipe, entry, start.has_trained_encoder, accelerator, state)
    stream = batches(
        Crops(views, recipe.seed),
        recipe.batch_size,
        first=position.steps * step_crops // recipe.batch_size + accelerator.process_index,
        every=accelerator.num_processes,
        workers=0 if accelerator.device.type == "cpu" else min(8, os.cpu_count() or 1),
    )
    budget = Budget(started=time.monotonic() - position.elapsed_s)
    if recipe.minutes is None:
        budget.steps = math.ceil((recipe.epochs or DEFAULT_EPOCHS) * len(frames) / step_crops)
    else:
        budget.seconds = recipe.minutes * 60
    credits = tuple(dict.fromkeys(filter(None, (*start.credits(), dataset.credit))))
    origin = Training(dataset.root.resolve().name, 0, 0.0, recipe.seed, None, output.command, credits)
    run = _Run(output.folder, card, origin, position, objective, stepper, budget, accelerator)

    run.save_state()
    if accelerator.is_main_process and not resuming:
        output.clear(start.checkpoint)
    spent = min(budget.spent(position.steps), 0.9999)  # A run that was killed in its last moment still ends properly.
    validations, losses, marked = Validations(budget, spent), [], spent
    while spent < 1:
        factor = rate_factor(spent) if recipe.schedule == "poly" else 1.0
        loss = stepper.step([next(stream) for _ in range(recipe.accumulate)], factor)
        position.steps += 1
        spent = budget.spent(position.steps)
        loss, spent, due = run.agree(loss, spent, validations.due(spent))
        if not math.isfinite(loss):
            raise run.diverged(f"The loss became {loss} at step {position.steps}")
        losses.append(loss)
        progress("Training", spent)
        if due or int(spent * _RECORDS) > int(marked * _RECORDS):
            epochs, rate = position.steps * step_crops / len(frames), factor * recipe.rate_for(entry)
            position.records.append(log.Record(position.steps, epochs, budget.elapsed_s / 60, rate, fmean(losses)))
            losses, marked = [], spent
        if due:
            began_s = budget.elapsed_s
            record = run.score_and_keep(val_frames)
            validations.done(spent, budget.elapsed_s - began_s)
            on_validation(record)
        if spent < 1 and (due or budget.elapsed_s - position.elapsed_s > _SAVE_EVERY_S):
            run.save_state()
    return run.finish()


def _settings(
    start: Start, dataset: Dataset, card: Card, recipe: Recipe, frames: int, step_crops: int
) -> dict[str, Any]:
    """The rate may change, which is the cure for a loss that turned NaN. So may the way that a step is computed."""
    free = {"learning_rate", "accumulate", "precision", "ipex"}
    assert card.network is not None
    return {
        "the network": asdict(card.network),
        "the classes": card.labels.names,
        "mask values": [list(dataset.scheme.ids.items()), list(dataset.scheme.colours.items())],
        "a trained start": start.has_trained_encoder,
        "a frame count of": frames,
        **{name: value for name, value in asdict(recipe).items() if name not in free},
        "the input": asdict(card.input),
        "a step size of": step_crops,
    }


@dataclass(frozen=True)
class _Run:
    """What a run keeps in its folder."""

    folder: Path
    card: Card
    origin: Training
    position: resume.Position
    objective: Any
    stepper: Stepper
    budget: Budget
    accelerator: Accelerator

    def agree(self, loss: float, spent: float, due: bool) -> tuple[float, float, bool]:
        """The mean loss, and the first process's clock, so that all processes stop and validate together."""
        leads = self.accelerator.is_main_process
        mine = [loss / self.accelerator.num_processes, spent * leads, due * leads]
        shared = self.accelerator.reduce(torch.tensor(mine, dtype=torch.float64, device=self.accelerator.device), "sum")
        return shared[0].item(), shared[1].item(), bool(shared[2])

    def score_and_keep(self, val_frames: Frames | None) -> log.Record:
        self._require_finite()
        position, network = self.position, self.objective.network
        score = None if val_frames is None else validate(network, val_frames, self.card, self.accelerator)
        best = (position.kept.val_ap or position.kept.val_miou) if position.kept else None
        better = score is None or best is None or score.overall >= best
        if better:
            scores: dict[str, Any] = {"val_miou": score.miou, "val_ap": score.ap} if score else {}
            minutes = round(self.budget.elapsed_s / 60, 2)
            position.kept = replace(self.origin, steps=position.steps, minutes=minutes, **scores)
        position.records[-1] = replace(position.records[-1], accuracy=score, kept=better)
        if self.accelerator.is_main_process:
            if better:
                self._save_checkpoint(replace(self.card, training=position.kept))
            log.write_table(self.folder / log.TABLE_NAME, position.records)
        return position.records[-1]

    def _save_checkpoint(self, card: Card) -> None:
        """From the objective's state, since IPEX unpacks its weights only there."""
        prefix, state = "pipeline.network.", self.objective.state_dict().items()
        weights = {name.removeprefix(prefix): tensor for name, tensor in state if name.startswith(prefix)}
        files.write_bytes(self.folder / checkpoint.NAME, checkpoint.state_to_bytes(weights, card))

    def save_state(self) -> None:
        if self.accelerator.is_main_process:
            self._require_finite()
            self.position.elapsed_s = self.budget.elapsed_s
            resume.save(self.folder / resume.STATE_NAME, self.position, self.stepper.state())

    def finish(self) -> Card:
        if self.accelerator.is_main_process:
            self._plot()
            (self.folder / resume.STATE_NAME).unlink()
        self.accelerator.wait_for_everyone()
        return replace(self.card, training=self.position.kept)

    def diverged(self, what: str) -> CheckFailedError:
        if self.accelerator.is_main_process and self.position.records:
            self._plot()
        kept = f"{self.folder / checkpoint.NAME} is the last good checkpoint. " if self.position.kept else ""
        return CheckFailedError(f"{what}. {kept}Lower --lr, and pass --resume.")

    def _plot(self) -> None:
        log.write_table(self.folder / log.TABLE_NAME, self.position.records)
        log.write_plot(
            self.folder / log.PLOT_NAME, self.position.records, f"{self.card.network}, {self.origin.dataset}"
        )

    def _require_finite(self) -> None:
        if not all(tensor.isfinite().all() for tensor in self.objective.state_dict().values()):
            raise self.diverged(f"The weights are not finite after step {self.position.steps}")
