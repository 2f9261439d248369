"""The steps that win accuracy back and cost no speed: balanced channels, better rounding and better ranges."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import onnx_ir as ir

from ads.base.progress import tracked
from ads.export.quantise.balance import balancing_scales
from ads.export.quantise.channel_tracing import find_channels
from ads.export.quantise.channels import Channels
from ads.export.quantise.layers import convolutions, scale_owner
from ads.export.quantise.operators.attention import Attention
from ads.export.quantise.plan import Plan, Range
from ads.export.quantise.qdq import apply_plan
from ads.export.quantise.rounding import round_layer, round_with_feedback
from ads.export.quantise.smoothing import with_factors
from ads.export.quantise.statistics import Calibration, Summary
from ads.export.quantise.targets import Target
from ads.graph.builder import name_of
from ads.spec.origin import BALANCED, SMOOTHED

_NEGLIGIBLE = 1e-5
_STRENGTHS = (0.5, 0.75)
_CLIPPED = 1e-4
_CLIPPED_RANGES = "clipped ranges"
# Two steps are kept only if they take this share off the distance. Factors take time, and on scenes unlike these
# frames, more is clipped.
_MIN_GAIN = {SMOOTHED: 0.2, _CLIPPED_RANGES: 0.4}


@dataclass(frozen=True)
class _Candidate:
    calibration: Calibration
    summaries: Mapping[str, Summary]
    plan: Plan


def recover(
    calibration: Calibration,
    ranges: Mapping[str, Range],
    target: Target,
    origin: str,
    distance: Callable[[ir.Model], float],
) -> tuple[ir.Model, Plan]:
    """Return a float network and its best plan with every layer in integers.

    `ranges` are a calibrator's, and `origin` names it. A step is kept only if it lowers the distance.
    """
    channels = find_channels(calibration.network.graph)
    start = _rounded_to_nearest(calibration, calibration.summaries(channels.ids), ranges, target, (origin,))
    # Weights before ranges, which can be told apart only once the weights' noise is out of the way.
    steps: dict[str, Callable[[_Candidate], list[_Candidate]]] = {
        "bias correction": lambda best: [_with_corrected_bias(best)],
        BALANCED: lambda best: [_balanced(best, channels, strength) for strength in _STRENGTHS],
        SMOOTHED: lambda best: _smoothed(best, start, channels),
        "error-feedback rounding": lambda best: [_with_feedback(best)],
        "full ranges": lambda best: [_with_ranges(best, _full_ranges(best.summaries))],
        _CLIPPED_RANGES: lambda best: [
            _with_ranges(best, best.calibration.clipped_ranges(_full_ranges(best.summaries), _CLIPPED))
        ],
    }
    best = start
    least = distance(apply_plan(calibration.network, start.plan))
    for name, step in steps.items():
        if least <= _NEGLIGIBLE:
            break
        recipe = (*best.plan.steps, name)
        for tried in tracked(step(best), f"Trying {name}", calibration.progress):
            found = distance(apply_plan(tried.calibration.network, tried.plan))
            if found < least * (1 - _MIN_GAIN.get(name, 0)):
                best = replace(tried, plan=replace(tried.plan, steps=recipe))
                least = found
    return best.calibration.network, best.plan


def _full_ranges(summaries: Mapping[str, Summary]) -> dict[str, Range]:
    return {name: summary.range for name, summary in summaries.items()}


def _rounded_to_nearest(
    calibration: Calibration,
    summaries: Mapping[str, Summary],
    ranges: Mapping[str, Range],
    target: Target,
    steps: tuple[str, ...],
) -> _Candidate:
    """A tensor that `ranges` lacks gets its full range."""
    ranges = {name: ranges.get(name, full) for name, full in _full_ranges(summaries).items()}
    weights = {}
    for layer in convolutions(calibration.layers):
        weights[layer.name] = round_layer(layer, ranges[name_of(scale_owner(layer.input))], target)
    attention = frozenset(layer.name for layer in calibration.layers if isinstance(layer, Attention))
    return _Candidate(calibration, summaries, Plan(target, ranges, weights, steps=steps, attention=attention))


def _with_ranges(candidate: _Candidate, ranges: Mapping[str, Range]) -> _Candidate:
    return replace(candidate, plan=replace(candidate.plan, ranges=ranges))


def _with_corrected_bias(candidate: _Candidate) -> _Candidate:
    means = {
        layer.name: candidate.summaries[name_of(layer.input)].channel_means
        for layer in convolutions(candidate.calibration.layers)
    }
    return replace(candidate, plan=replace(candidate.plan, input_means=means))


def _balanced(candidate: _Candidate, channels: Channels, strength: float) -> _Candidate:
    """The calibrator's range no longer holds for a tensor whose channels are rescaled, so that gets its full one."""
    calibration = candidate.calibration
    plan = candidate.plan
    scales = balancing_scales(channels, candidate.summaries, convolutions(calibration.layers), strength)
    summaries = dict(candidate.summaries)
    ranges = dict(plan.ranges)
    for name in summaries.keys() & channels.ids.keys():
        divisors = scales[channels.ids[name]]
        if (divisors != 1).any():
            summaries[name] = summaries[name].divided_by(divisors)
            del ranges[name]
    calibration = replace(calibration, network=channels.rescale(calibration.network, scales))
    balanced = _rounded_to_nearest(calibration, summaries, ranges, plan.target, plan.steps)
    return _with_corrected_bias(balanced) if plan.input_means else balanced


def _smoothed(best: _Candidate, start: _Candidate, channels: Channels) -> list[_Candidate]:
    """Balance anew from `start`, with factors where nothing else can absorb a scale."""
    found = with_factors(start.calibration.network, channels, start.summaries)
    if found is None:
        return []
    network, summaries = found
    calibration = replace(start.calibration, network=network)
    plan = replace(best.plan, ranges=_full_ranges(summaries))
    freed = find_channels(network.graph)
    return [_balanced(_Candidate(calibration, summaries, plan), freed, strength) for strength in _STRENGTHS]


def _with_feedback(candidate: _Candidate) -> _Candidate:
    calibration = candidate.calibration
    plan = candidate.plan
    covariances = calibration.covariances()
    rounded = {}
    for layer in tracked(convolutions(calibration.layers), "Rounding weights", calibration.progress):
        scales = plan.weights[layer.name].scales
        covariance = covariances.pop(layer.name)
        rounded[layer.name] = round_with_feedback(layer.weights, scales, plan.target.weight_limit, covariance)
    return _with_corrected_bias(replace(candidate, plan=replace(plan, weights=rounded)))
