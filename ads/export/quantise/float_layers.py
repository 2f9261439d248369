"""The last resort: leave in float the fewest and cheapest layers that bring the cost within budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Protocol

import onnx_ir as ir

from ads.base.progress import tracked
from ads.export.judge import Verdict
from ads.export.quantise.distance import Distance
from ads.export.quantise.layers import all_layers
from ads.export.quantise.plan import Plan
from ads.export.quantise.qdq import apply_plan
from ads.export.quantise.statistics import Calibration

_RANKING_FRAMES = 4
_MAX_MEASUREMENTS = 32
_FIRST_BLOCKS = 8  # What is left of the measurements is even, since a block has two halves.
_SWITCH_COST = 0.01  # Leaving integers and coming back, as a share of the network's work.
_MAX_REMOVALS = 6


@dataclass(frozen=True)
class Attempt:
    network: ir.Model
    plan: Plan
    verdict: Verdict


class Trial(Protocol):
    def __call__(self, network: ir.Model, plan: Plan, stage: str, give_up_above: float = ...) -> Attempt: ...


def leave_in_float(start: Attempt, calibration: Calibration, max_share: float, trial: Trial) -> Attempt:
    """Leave in float enough layers to meet the budget, which do at most `max_share` of the multiplications.

    If no such layers are enough, return the closest attempt.
    """
    work = {layer.name: layer.multiplications for layer in all_layers(start.network.graph)}
    shares = {name: work[name] / sum(work.values()) for name in start.plan.integer_layers}
    affordable = [name for name in shares if shares[name] <= max_share]
    if not affordable:
        return start
    errors = layer_errors(replace(calibration, network=start.network), start.plan, affordable)
    ranked = sorted(affordable, key=lambda name: -errors[name] / (shares[name] + _SWITCH_COST))
    totals = accumulate(shares[name] for name in ranked)
    ranked = [name for name, total in zip(ranked, totals, strict=True) if total <= max_share]
    ranked = ranked[: len(shares) - 1]  # A graph with no integer layer is no INT8 graph.

    def attempt(names: Sequence[str]) -> Attempt:
        plan = start.plan.only(shares.keys() - set(names))
        noun = "layer" if len(names) == 1 else "layers"
        stage = f"{len(names)} more {noun} in float"
        return trial(start.network, replace(plan, steps=(*plan.steps, stage)), stage, 1.0)

    best, chosen = _shortest_prefix(start, ranked, attempt)
    if best.verdict.share > 1:
        return best
    # Try without the dearest layers. The last one is known to be needed.
    for name in sorted(chosen[:-1], key=lambda name: -shares[name])[:_MAX_REMOVALS]:
        tried = attempt([other for other in chosen if other != name])
        if tried.verdict.share <= 1:
            best = tried
            chosen.remove(name)
    return best


def _shortest_prefix(
    start: Attempt, ranked: list[str], attempt: Callable[[Sequence[str]], Attempt]
) -> tuple[Attempt, list[str]]:
    """Double the number of layers until it is enough, then bisect. Return the best attempt and the layers needed."""
    best = start
    too_few = 0
    count = 0
    while best.verdict.share > 1 and count < len(ranked):
        too_few = count
        count = min(max(2 * count, 1), len(ranked))
        best = min(best, attempt(ranked[:count]), key=lambda each: each.verdict.share)
    while best.verdict.share <= 1 and count - too_few > 1:
        middle = (count + too_few) // 2
        tried = attempt(ranked[:middle])
        if tried.verdict.share <= 1:
            best = tried
            count = middle
        else:
            too_few = middle
    return best, ranked[:count]


def layer_errors(calibration: Calibration, plan: Plan, names: Sequence[str]) -> dict[str, float]:
    """Measure how far the answer moves when one layer alone is quantised.

    Most of the harm is done by a few layers. So a large network is measured in blocks, the worst of which are halved
    again and again, and a layer that was not measured alone gets its share of its block's error.
    """
    distance = Distance(calibration.network, calibration.card, calibration.frames.spread(_RANKING_FRAMES))
    errors: dict[tuple[str, ...], float] = {}
    count = len(names) if len(names) <= _MAX_MEASUREMENTS else _FIRST_BLOCKS
    waiting = [tuple(names[len(names) * each // count : len(names) * (each + 1) // count]) for each in range(count)]
    for _ in tracked(range(min(len(names), _MAX_MEASUREMENTS)), "Ranking layers", calibration.progress):
        if not waiting:
            worst = max((block for block in errors if len(block) > 1), key=errors.__getitem__)
            del errors[worst]
            waiting = [worst[: len(worst) // 2], worst[len(worst) // 2 :]]
        block = waiting.pop()
        errors[block] = distance(apply_plan(calibration.network, plan.only(block)))
    return {name: error / len(block) for block, error in errors.items() for name in block}
