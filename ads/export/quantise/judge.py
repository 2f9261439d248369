"""Measures what an INT8 graph costs, with the real integer kernels of each runtime here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx_ir as ir

from ads.artifact.model_file import ModelFile
from ads.base.errors import InputError
from ads.base.progress import Progress, tracked
from ads.datasets.dataset import Frames, Sample
from ads.export.probe import probe_logits
from ads.heads.confusion import Accuracy
from ads.imaging.images import IGNORE, read_ids, resize_nearest, size_of, write_image
from ads.measure.budget import Cost, cost
from ads.measure.evaluate import score
from ads.runtimes.adapter import Settings
from ads.runtimes.runtime import Runtime
from ads.serve.loading import open_model
from ads.spec.card import Budget, Card
from ads.system.processor import thread_count

_NEAR_TIE = 0.5  # Between the two best logits: odds of about 62 to 38.


class Fp32Labelled(Frames):
    """Frames labelled by the float network. A pixel that it nearly calls another class is void.

    Such pixels flip under any rounding, as often to the right class as to the wrong one. Counted as losses,
    they would put every INT8 graph over a budget that is meant for true labels.
    """

    def __init__(self, frames: Frames, network: ir.Model, card: Card, folder: Path, progress: Progress) -> None:
        self.description, self.labels = frames.description, card.labels
        self._frames, self._folder = frames, folder
        for index, logits in enumerate(probe_logits(network, card, tracked(frames, "Labelling with FP32", progress))):
            contenders = (logits > logits.max(axis=0) - _NEAR_TIE).sum(axis=0)
            mask = np.where(contenders == 1, logits.argmax(axis=0), IGNORE).astype(np.uint8)
            write_image(folder / f"{index}.png", resize_nearest(mask, card.input.frame_size))

    def __len__(self) -> int:
        return len(self._frames)

    def read(self, index: int) -> Sample:
        sample, mask = self._frames.read(index), read_ids(self._folder / f"{index}.png").astype(np.uint8)
        return Sample(sample.name, sample.frame_bgr, resize_nearest(mask, size_of(sample.frame_bgr)))


class Fp32Boxed(Frames):
    """Frames with the float file's boxes. One whose score is near the threshold is ignored, for the same reason."""

    task = "detection"

    def __init__(self, frames: Frames, fp32: ModelFile, runtime: Runtime, progress: Progress) -> None:
        assert fp32.card.detector is not None
        self.description, self.labels, self._frames = frames.description, fp32.card.labels, frames
        threshold = fp32.card.detector.score_threshold
        with open_model(fp32.with_score_threshold(threshold / 3), runtime, Settings(thread_count(None))) as model:
            found = [
                model.predict(each.frame_bgr).as_boxes() for each in tracked(frames, "Labelling with FP32", progress)
            ]
        self._boxes = [replace(each, ignored=each.scores < threshold) for each in found]
        if all(each.ignored.all() for each in self._boxes):
            raise InputError(f"FP32 finds no box in {frames.description}, so INT8 cannot be judged. Give other frames.")

    def __len__(self) -> int:
        return len(self._frames)

    def read(self, index: int) -> Sample:
        return replace(self._frames.read(index), boxes=self._boxes[index])


@dataclass(frozen=True)
class Verdict:
    cost: Cost
    runtime: str
    """The one on which the cost is highest."""
    share: float
    """Of the budget. Above 1 is a miss."""


class Judge:
    def __init__(
        self, fp32: ModelFile, runtimes: Sequence[Runtime], frames: Frames, budget: Budget, progress: Progress
    ) -> None:
        self._runtimes, self._frames, self._budget, self._progress = runtimes, frames, budget, progress
        self._reference = self._score(fp32, runtimes[0], "Scoring FP32")
        if absent := [name for name in budget.classes if not self._reference.counts[name]]:
            raise InputError(
                f"{frames.description} has no {absent[0]}, so its budget cannot be checked. Use frames that show it."
            )

    def __call__(self, file: ModelFile, stage: str, give_up_above: float = float("inf")) -> Verdict:
        """The worst verdict of any runtime, or the first whose share of the budget is above `give_up_above`."""
        verdicts = []
        for runtime in self._runtimes:
            scored = self._score(file, runtime, f"{stage}, {runtime.name}")
            # Against its own masks FP32 is perfect, so a few pixels of a rare class would move the mean by points.
            measured = cost(
                self._reference, scored, self._budget, not isinstance(self._frames, Fp32Labelled | Fp32Boxed)
            )
            verdicts.append(Verdict(measured, runtime.name, measured.share_of(self._budget)))
            if verdicts[-1].share > give_up_above:
                break
        return max(verdicts, key=lambda verdict: verdict.share)

    def _score(self, file: ModelFile, runtime: Runtime, stage: str) -> Accuracy:
        with open_model(file.for_scoring(), runtime, Settings(thread_count(None))) as model:
            scored = score(model, self._frames, stage, self._progress)
        # No labeller draws FP32's own boxes to the pixel, so against those only AP50 says what labels would.
        return replace(scored, class_ap=scored.class_ap50) if isinstance(self._frames, Fp32Boxed) else scored
