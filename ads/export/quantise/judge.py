"""Measures what an INT8 graph costs, with the real integer kernels of each runtime here."""

import pickle
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path

import onnx_ir as ir

from ads.artifact.model_file import ModelFile
from ads.base.errors import InputError
from ads.base.progress import Progress, tracked
from ads.datasets.class_map import ClassMap
from ads.datasets.dataset import Frames, Sample
from ads.export.probe import probe_logits
from ads.heads.accuracy import Accuracy
from ads.heads.registry import for_scoring, heads_of
from ads.imaging.images import size_of
from ads.measure.budget import Cost, cost_of
from ads.measure.evaluate import nothing_labelled, score
from ads.measure.workload import Workload
from ads.runtimes.runtime import Runtime
from ads.serve.loading import open_model
from ads.spec.card import Card
from ads.spec.origin import Budget
from ads.spec.precision import INT8


class StandInLabelled(Frames):
    """A workload in which each head that has no labels is labelled by the float network, less its close calls.

    Those flip under any rounding, as often to the right answer as away from it. Counted as losses, they would put every
    INT8 graph over a budget that is meant for true labels.
    """

    def __init__(self, workload: Workload, network: ir.Model, card: Card, folder: Path, progress: Progress) -> None:
        self.description = workload.description
        self.stood_in = [name for name in card.heads if name not in workload.class_maps]
        self._workload = workload
        self._folder = folder  # The labels wait on disk, so that memory does not grow with the frames.
        if not self.stood_in:
            return
        heads = heads_of(card)
        samples, probed = tee(tracked(workload, "Labelling with FP32", progress))
        for index, (logits, sample) in enumerate(zip(probe_logits(network, card, probed), samples, strict=True)):
            size = size_of(sample.frame_bgr)
            truth = {name: heads[name].scoring(INT8).stand_in_truth(logits[name], size) for name in self.stood_in}
            (folder / str(index)).write_bytes(zlib.compress(pickle.dumps(truth), level=1))

    def __len__(self) -> int:
        return len(self._workload)

    def read(self, index: int) -> Sample:
        sample = self._workload.read(index)
        if not self.stood_in:
            return sample
        stand_ins = pickle.loads(zlib.decompress((self._folder / str(index)).read_bytes()))
        return replace(sample, truth={**sample.truth, **stand_ins})


@dataclass(frozen=True)
class Verdict:
    costs: dict[str, Cost]
    """By head."""
    runtime: str
    """The one on which the cost is highest."""
    share: float
    """How much of its budget the worst head uses. Above 1 is a miss."""


class Judge:
    def __init__(
        self,
        fp32: ModelFile,
        runtimes: Sequence[Runtime],
        frames: StandInLabelled,
        budgets: Mapping[str, Budget],
        progress: Progress,
    ) -> None:
        self._runtimes = runtimes
        self._frames = frames
        self._budgets = budgets
        self._progress = progress
        self._reference = self._score(fp32, runtimes[0], "Scoring FP32")
        for name, head in heads_of(fp32.card).items():
            if name not in self._reference and name in frames.stood_in:
                reason = f"FP32 finds nothing in {frames.description}, so INT8 cannot be judged. Give other frames."
                raise InputError(head.about(reason))
            if name not in self._reference:
                raise nothing_labelled(head, frames)
            absent = [label for label in budgets[name].classes if not self._reference[name].counts[label]]
            if absent:
                reason = f"{frames.description} has no {absent[0]}, so its budget cannot be checked. Add frames of it."
                raise InputError(head.about(reason))

    def __call__(self, file: ModelFile, stage: str, give_up_above: float = float("inf")) -> Verdict:
        """Return the worst verdict of any runtime, or the first whose share of the budget is above `give_up_above`."""
        verdicts = []
        for runtime in self._runtimes:
            costs = {}
            for name, accuracy in self._score(file, runtime, f"{stage}, {runtime.name}").items():
                # Against its own answers FP32 is perfect, so a few pixels of a rare class would sway the mean.
                rare_in_mean = name not in self._frames.stood_in
                costs[name] = cost_of(self._reference[name], accuracy, self._budgets[name], rare_in_mean)
            share = max(cost.share_of(self._budgets[name]) for name, cost in costs.items())
            verdicts.append(Verdict(costs, runtime.name, share))
            if share > give_up_above:
                break
        return max(verdicts, key=lambda verdict: verdict.share)

    def _score(self, file: ModelFile, runtime: Runtime, stage: str) -> dict[str, Accuracy]:
        heads = for_scoring(file.card)
        class_maps = {name: ClassMap.same(head.labels) for name, head in heads.items()}
        with open_model(file, runtime, heads=heads) as model:
            scored = score(model, tracked(self._frames, stage, self._progress), class_maps)
        for name in scored.keys() & self._frames.stood_in:
            scored[name] = heads[name].scoring(INT8).against_stand_ins(scored[name])
        return scored
