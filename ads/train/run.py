"""A run in progress: it keeps the best checkpoint, the log and the state to resume from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator

from ads.artifact.folder import CHECKPOINT_NAME
from ads.base import files
from ads.base.arguments import option
from ads.base.errors import CheckFailedError
from ads.datasets.dataset import Frames
from ads.models import checkpoint
from ads.spec.card import Card
from ads.spec.origin import Training
from ads.train import log, resume
from ads.train.schedule import RunLength
from ads.train.stepper import Stepper
from ads.train.validation import validate


@dataclass(frozen=True)
class Run:
    """What a run keeps in its folder."""

    folder: Path
    card: Card
    origin: Training
    position: resume.Position
    objective: Any
    stepper: Stepper
    budget: RunLength
    accelerator: Accelerator

    def agree(self, loss: float, spent: float, due: bool) -> tuple[float, float, bool]:
        """Return the mean loss and the first process's clock, so that all processes stop and validate together."""
        if self.accelerator.num_processes == 1:
            return loss, spent, due
        clock = [spent, float(due)] if self.accelerator.is_main_process else [0.0, 0.0]
        mine = [loss / self.accelerator.num_processes, *clock]
        shared = self.accelerator.reduce(torch.tensor(mine, dtype=torch.float64, device=self.accelerator.device), "sum")
        return shared[0].item(), shared[1].item(), bool(shared[2])

    def score_and_keep(self, val_frames: Frames | None) -> log.Record:
        """Validate, save the checkpoint if it is the best so far, and return the latest record with its score."""
        self._require_finite()
        position = self.position
        network = self.objective.network
        score = None if val_frames is None else validate(network, val_frames, self.card, self.accelerator)
        best = next(iter(position.kept.val_scores.values()), None) if position.kept else None
        better = score is None or best is None or score.overall >= best
        if better:
            scores: dict[str, Any] = {f"val_{score.metric.mean.lower()}": score.overall} if score else {}
            minutes = round(self.budget.elapsed_s / 60, 2)
            position.kept = replace(self.origin, steps=position.steps, minutes=minutes, **scores)
        position.records[-1] = replace(position.records[-1], accuracy=score, kept=better)
        if self.accelerator.is_main_process:
            if better:
                self._save_checkpoint(replace(self.card, training=position.kept))
            log.write_table(self.folder / log.TABLE_NAME, position.records)
        return position.records[-1]

    def _save_checkpoint(self, card: Card) -> None:
        """Save the network's part of the objective's state, since IPEX unpacks its weights only there."""
        prefix = "pipeline.network."
        state = self.objective.state_dict().items()
        weights = {name.removeprefix(prefix): tensor for name, tensor in state if name.startswith(prefix)}
        files.write_bytes(self.folder / CHECKPOINT_NAME, checkpoint.state_to_bytes(weights, card))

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
        kept = f"{self.folder / CHECKPOINT_NAME} is the last good checkpoint. " if self.position.kept else ""
        return CheckFailedError(f"{what}. {kept}Lower {option('lr')}, and pass {option('resume', True)}.")

    def _plot(self) -> None:
        log.write_table(self.folder / log.TABLE_NAME, self.position.records)
        log.write_plot(
            self.folder / log.PLOT_NAME, self.position.records, f"{self.card.network}, {self.origin.dataset}"
        )

    def _require_finite(self) -> None:
        are_finite = [tensor.isfinite().all() for tensor in self.objective.state_dict().values()]
        if not torch.stack(are_finite).all():
            raise self.diverged(f"The weights are not finite after step {self.position.steps}")
