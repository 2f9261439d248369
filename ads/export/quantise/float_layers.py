"""The last resort: leave in float the fewest and cheapest layers that bring the cost within budget."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from ads.base.progress import tracked
from ads.export.probe import probe_logits
from ads.export.quantise.layers import all_layers
from ads.export.quantise.plan import Plan
from ads.export.quantise.qdq import apply_plan
from ads.export.quantise.recovery import Attempt, Trial
from ads.export.quantise.statistics import Calibration

_RANKING_FRAMES = 4
_SWITCH_COST = 0.01  # Leaving integers and coming back, as a share of the network's work.
_MAX_REMOVALS = 6


def leave_in_float(start: Attempt, calibration: Calibration, max_share: float, trial: Trial) -> Attempt:
    """The closest attempt, if no layers that do at most `max_share` of the multiplications are enough."""
    work = {layer.name: layer.multiplications for layer in all_layers(start.network.graph)}
    shares = {name: work[name] / sum(work.values()) for name in start.plan.weights}
    affordable = [name for name in shares if shares[name] <= max_share]
    if not affordable:
        return start
    errors = layer_errors(replace(calibration, network=start.network), start.plan, affordable)
    ranked = sorted(affordable, key=lambda name: -errors[name] / (shares[name] + _SWITCH_COST))
    ranked = ranked[: sum(total <= max_share for total in accumulate(shares[name] for name in ranked))]
    ranked = ranked[: len(shares) - 1]  # A graph with no integer layer is no INT8 graph.

    def attempt(names: Sequence[str]) -> Attempt:
        plan = _only(start.plan, shares.keys() - set(names))
        stage = f"{len(names)} more {'layer' if len(names) == 1 else 'layers'} in float"
        return trial(start.network, replace(plan, steps=(*plan.steps, stage)), stage, 1.0)

    # Double the count until it is enough, bisect down from there, then try without the dearest layers.
    best, too_few, count = start, 0, 0
    while best.verdict.share > 1 and count < len(ranked):
        too_few, count = count, min(max(2 * count, 1), len(ranked))
        best = min(best, attempt(ranked[:count]), key=lambda each: each.verdict.share)
    if best.verdict.share > 1:
        return best
    while count - too_few > 1:
        middle = (count + too_few) // 2
        if (tried := attempt(ranked[:middle])).verdict.share <= 1:
            best, count = tried, middle
        else:
            too_few = middle
    chosen = ranked[:count]
    for name in sorted(chosen[:-1], key=lambda name: -shares[name])[:_MAX_REMOVALS]:
        if (tried := attempt([other for other in chosen if other != name])).verdict.share <= 1:
            best = tried
            chosen.remove(name)
    return best


def layer_errors(calibration: Calibration, plan: Plan, names: Sequence[str]) -> dict[str, float]:
    """How far the class probabilities move when one layer alone is quantised. Small classes count as large ones."""
    samples, card = list(calibration.frames.spread(_RANKING_FRAMES)), calibration.card
    as_shares = _softmax if card.detector is None else _weighed_by_objectness
    exact = [as_shares(logits) for logits in probe_logits(calibration.network, card, samples)]
    class_mass = sum(each.sum(axis=(1, 2)) for each in exact) + 100.0
    errors = {}
    for name in tracked(names, "Ranking layers", calibration.progress):
        rounded = probe_logits(apply_plan(calibration.network, _only(plan, [name])), card, samples)
        moved = sum(
            ((as_shares(logits) - each) ** 2).sum(axis=(1, 2)) for logits, each in zip(rounded, exact, strict=True)
        )
        errors[name] = float(np.sum(moved / class_mass))
    return errors


def _only(plan: Plan, names: Collection[str]) -> Plan:
    return replace(plan, weights={name: weights for name, weights in plan.weights.items() if name in names})


def _weighed_by_objectness(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    shares = (1 + np.tanh(logits / 2)) / 2
    return np.asarray(np.delete(shares, 4, axis=0) * shares[4], np.float32)


def _softmax(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    powers = np.exp(logits - logits.max(axis=0))
    return powers / powers.sum(axis=0)
