"""From a network to an INT8 file that is within its accuracy budget, or to the reason why there is none."""

import hashlib
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import onnx_ir as ir

from ads.artifact.model_file import ModelFile
from ads.base.errors import CheckFailedError, InputError
from ads.base.progress import Progress
from ads.datasets.dataset import Frames
from ads.export.assemble import assemble
from ads.export.quantise.float_layers import leave_in_float
from ads.export.quantise.judge import Fp32Boxed, Fp32Labelled, Judge, Verdict
from ads.export.quantise.layers import all_layers
from ads.export.quantise.plan import Plan, Range
from ads.export.quantise.qdq import apply_plan
from ads.export.quantise.recovery import Attempt, recover
from ads.export.quantise.statistics import Calibration
from ads.export.quantise.targets import TARGETS, Target
from ads.heads.boxes.accuracy import require_box_metrics
from ads.heads.confusion import mean_of
from ads.runtimes.saturation import exact_runtimes
from ads.spec.card import Budget, Card, Quantisation

CALIBRATION_FRAMES = 64
_MAX_VALIDATION_FRAMES = 500

Trainer = Callable[[Any, Card], None]
"""Trains a torch module in place, on batches of at least 2 frames of the card's size, without changing its mode."""


@dataclass(frozen=True)
class Calibrated:
    network: ir.Model
    """In float."""
    ranges: Mapping[str, Range]
    origin: str


@dataclass(frozen=True)
class Int8Request:
    calibration: Frames
    validation: Frames
    """Without labels, it is judged against the FP32 masks."""
    target: Target = TARGETS["x86"]
    budget: Budget = field(default_factory=Budget)
    max_float_share: float = 0.5
    on_attempt: Callable[[str, Verdict], None] = lambda stage, verdict: None

    @classmethod
    def spread(cls, train: Frames, val: Frames, calibration_frames: int = CALIBRATION_FRAMES) -> "Int8Request":
        return cls(train.spread(calibration_frames), val.spread(_MAX_VALIDATION_FRAMES))

    def check(self, card: Card) -> None:
        self.validation.require_labels(card)
        if card.detector is not None:
            require_box_metrics()
        if unknown := [name for name in self.budget.classes if name not in card.labels.names]:
            raise InputError(f"The model has no class {unknown[0]!r}. It has: {', '.join(card.labels.names)}.")


def quantise(
    fp32: ModelFile,
    float_graph: ir.Model,
    request: Int8Request,
    calibrated: Callable[[], Calibrated],
    fine_tuned: Callable[[], Calibrated] | None,
    progress: Progress,
) -> ModelFile:
    path, card = fp32.path.with_name("int8.onnx"), fp32.card.as_variant("int8")
    described = Quantisation(
        request.target.name,
        request.target.weight_bits,
        request.budget,
        len(request.calibration),
        _sha256(request.calibration),
        len(request.validation),
        "fp32" if request.validation.labels is None else "labels",
    )

    def build(network: ir.Model, plan: Plan, quantisation: Quantisation = described) -> ModelFile:
        return assemble(apply_plan(network, plan), replace(card, quantisation=quantisation), path)

    runtimes = exact_runtimes(ModelFile(path, replace(card, quantisation=described), b""))
    with tempfile.TemporaryDirectory(prefix="ads-int8-") as scratch:
        frames = request.validation
        if frames.labels is None and card.detector is not None:
            frames = Fp32Boxed(frames, fp32, runtimes[0], progress)
        elif frames.labels is None:
            frames = Fp32Labelled(frames, float_graph, card, Path(scratch), progress)
        judge = Judge(fp32, runtimes, frames, request.budget, progress)

        def trial(network: ir.Model, plan: Plan, stage: str, give_up_above: float = float("inf")) -> Attempt:
            verdict = judge(build(network, plan), f"Scoring {stage}", give_up_above)
            request.on_attempt(stage, verdict)
            return Attempt(network, plan, verdict)

        def recovered(start: Calibrated) -> Attempt:
            calibration = Calibration(start.network, card, request.calibration, progress)
            if not calibration.layers:
                raise InputError("This network has no convolution to quantise. Export it without --int8.")
            return recover(calibration, start.ranges, request.target, start.origin, trial)

        best = recovered(calibrated())
        if best.verdict.share > 1 and fine_tuned is not None:
            best = min(best, recovered(fine_tuned()), key=lambda each: each.verdict.share)
        if best.verdict.share > 1:
            calibration = Calibration(best.network, card, request.calibration, progress)
            best = leave_in_float(best, calibration, request.max_float_share, trial)

    if missed := best.verdict.cost.shortfalls(request.budget):
        raise CheckFailedError(
            f"{path} was not written. At best, on {best.verdict.runtime}, {'; '.join(missed)}. "
            f"Try {'more ' if fine_tuned else ''}--qat-minutes or a higher --max-float-share, "
            f"or raise --max-{mean_of(card.measure).lower()}-drop or --max-class-drop."
        )
    file, layers = build(best.network, best.plan), all_layers(best.network.graph)
    measured = replace(
        described,
        recipe=best.plan.steps,
        convolutions=len(layers),
        float_layers=tuple(layer.name for layer in layers if layer.name not in best.plan.weights),
        integer_convolutions={runtime.name: runtime.count_integer_convolutions(file) for runtime in runtimes},
        drop=best.verdict.cost.overall,
        class_drop=best.verdict.cost.classes,
    )
    return build(best.network, best.plan, measured)


def _sha256(frames: Frames) -> str:
    digest = hashlib.sha256()
    for sample in frames:
        digest.update(sample.frame_bgr.tobytes())
    return digest.hexdigest()
