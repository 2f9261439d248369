"""The steps that win accuracy back and cost no speed: better ranges, bias correction, better rounding."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import onnx_ir as ir

from ads.base.progress import tracked
from ads.export.judge import Verdict
from ads.export.quantise.layers import scale_owner
from ads.export.quantise.plan import Plan, Range, scale_and_zero
from ads.export.quantise.rounding import channel_scales, round_to_nearest, round_with_feedback
from ads.export.quantise.statistics import Calibration
from ads.export.quantise.targets import Target
from ads.graph.builder import name_of

# A plan that only just fits the budget on these frames will miss it on the next, and these steps are free.
_COMFORTABLE = 0.5
_CLIPPED = 1e-4


@dataclass(frozen=True)
class Attempt:
    network: ir.Model
    plan: Plan
    verdict: Verdict


class Trial(Protocol):
    def __call__(self, network: ir.Model, plan: Plan, stage: str, give_up_above: float = ...) -> Attempt: ...


def recover(
    calibration: Calibration, ranges: Mapping[str, Range], target: Target, origin: str, trial: Trial
) -> Attempt:
    """Return the best plan with every layer in integers. A step is kept only if it lowers the cost."""
    extremes, means = calibration.extremes_and_means()
    # Where the calibrator placed no quantiser that fusion needs, the tensor gets its full range.
    ranges = {name: ranges.get(name, full) for name, full in extremes.items()}
    weights = {}
    for layer in calibration.layers:
        input_scale, _ = scale_and_zero(ranges[name_of(scale_owner(layer.input))], target.symmetric)
        scales = channel_scales(layer.weights, layer.bias, float(input_scale), target.weight_limit)
        weights[layer.name] = round_to_nearest(layer.weights, scales, target.weight_limit)

    def better_rounding(plan: Plan) -> Plan:
        covariances = calibration.covariances()
        rounded = {}
        for layer in tracked(calibration.layers, "Rounding weights", calibration.progress):
            scales = weights[layer.name].scales
            covariance = covariances.pop(layer.name)
            rounded[layer.name] = round_with_feedback(layer.weights, scales, target.weight_limit, covariance)
        return replace(plan, weights=rounded, input_means=means)

    # Weights first: ranges can be told apart only once the weights' noise is out of the way.
    steps: dict[str, Callable[[Plan], Plan]] = {
        "bias correction": lambda plan: replace(plan, input_means=means),
        "error-feedback rounding": better_rounding,
        "full ranges": lambda plan: replace(plan, ranges=extremes),
        "clipped ranges": lambda plan: replace(plan, ranges=calibration.clipped_ranges(extremes, _CLIPPED)),
    }
    best = trial(calibration.network, Plan(target, ranges, weights, steps=(origin,)), origin)
    for name, step in steps.items():
        if best.verdict.share <= _COMFORTABLE:
            break
        plan = replace(step(best.plan), steps=(*best.plan.steps, name))
        tried = trial(best.network, plan, name, best.verdict.share)
        best = min(best, tried, key=lambda each: each.verdict.share)
    return best
