"""Tries the original, its INT8 form and smaller networks, and hands on each candidate as soon as it is judged."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.artifact.model_file import ModelFile
from ads.base.errors import CheckFailedError, NonFiniteError
from ads.datasets.dataset import Frames
from ads.export.assemble import assemble
from ads.export.compress.candidates import Candidate, CandidateMaker
from ads.export.compress.clock import Clock
from ads.export.compress.design import Design
from ads.export.compress.goal import Goal, WithinDeadline
from ads.export.compress.prices import measure_prices
from ads.export.compress.shrinker import Shrinker, why_not_smaller
from ads.export.compress.timing import Timer, in_integers_for_timing
from ads.export.judge import Judge
from ads.export.quantise.layers import quantisable_layers
from ads.export.quantise.plan import Plan
from ads.export.quantise.run import OnAttempt, Quantiser
from ads.export.quantise.targets import Target
from ads.export.sources.source import Calibrated

_SHARES = (0.12, 1.0)
"""The range of the designs' times, as shares of the original's."""
_FIRST_SHARE = 0.55
_MAX_FITS = 5
_MIN_STEP = 1.05  # Designs that are closer than this differ by noise.
_MIN_INTEGER_GAIN = 1.2  # Below this, what INT8 takes of the budget is better spent on a smaller network.
_WITHIN_REACH = 2.5  # Distillation seldom saves a network that uses more than this share of the budget.
_MIN_DISTILLING_S = 20
_MAX_DISTILLATIONS = 3


@dataclass
class Search:
    fp32: ModelFile
    frames: Frames
    """Those to fit on."""
    goal: Goal
    maker: CandidateMaker
    quantiser: Quantiser
    judge: Judge
    timer: Timer
    clock: Clock
    on_attempt: OnAttempt | None
    note: Callable[[str], None]
    tries: int = 0
    """The smaller networks that have been judged."""
    _target: Target | None = None
    """How the smaller networks are quantised, if they are."""
    _judging_s: float = 0.0
    """What the last smaller network took to quantise and to judge."""
    _fitted: list[Candidate] = field(default_factory=list)

    def candidates(self) -> Iterator[Candidate]:
        original = self.maker.original
        yield original
        if not self.goal.wants_smaller(original, self.tries):
            return
        gains = self._integer_gains()
        target = max(gains, key=gains.__getitem__)
        if gains[target] > 1:
            for quantised in self._original_in_integers(target):
                yield quantised
                if isinstance(self.goal, WithinDeadline) and self.goal.admits(quantised, self.tries):
                    return
                if gains[target] >= _MIN_INTEGER_GAIN:
                    self._target = target
        obstacle = why_not_smaller(original.network, self.fp32.card, self.frames)
        if obstacle is not None:
            self.note(f"No smaller network was tried, since {obstacle}.")
            return
        shrinker = self._shrinker()
        yield from self._fits(shrinker, original.time_ms / (1 if self._target is None else gains[target]))
        yield from self._distillations(shrinker)

    def _integer_gains(self) -> dict[Target, float]:
        """Time both ways of placing the quantisers against FP32. The usual one wins a close call."""
        self.clock.progress("Timing INT8", 0.0)
        network = self.maker.original.network
        usual = self.quantiser.target
        if not quantisable_layers(network.graph):
            return {usual: 0.0}
        other = replace(usual, rounds_outputs=False)
        card = self.quantiser.card_for(self.fp32.card)
        files = [assemble(in_integers_for_timing(network, each), card, self.fp32.path) for each in (usual, other)]
        float_ms, usual_ms, other_ms = self.timer.medians_ms([self.fp32, *files])
        return {usual: float_ms / usual_ms, other: float_ms / other_ms / _MIN_STEP}

    def _original_in_integers(self, target: Target) -> Iterator[Candidate]:
        """Inside a budget the first is the graph of `int8.onnx`, so that the result is never slower than that."""
        if isinstance(self.goal, WithinDeadline):
            yield self.maker.make(*self._in_integers(self.maker.original.network, target))
            return
        try:
            best = self.quantiser.within_budget(self.fp32, self.judge, self.on_attempt)
        except (CheckFailedError, NonFiniteError):
            return
        yield self.maker.make(best.network, best.plan, verdict=best.verdict)
        if target != best.plan.target:
            yield self.maker.make(best.network, replace(best.plan, target=target))

    def _in_integers(self, network: ir.Model, target: Target) -> tuple[ir.Model, Plan]:
        network, plan = self.quantiser.all_in_integers(Calibrated.by_its_graph(network), self.clock.progress)
        return network, replace(plan, target=target)

    def _shrinker(self) -> Shrinker:
        def time_trials(trials: list[ir.Model]) -> NDArray[np.float64]:
            self.clock.progress("Timing kinds of layer", 0.0)
            if self._target is not None:
                trials = [in_integers_for_timing(trial, self._target) for trial in trials]
            return self.timer.trials_ms(self.fp32, trials)

        prices = measure_prices(time_trials)
        return Shrinker(self.maker.original.network, self.fp32.card, self.frames, prices, self.clock.progress)

    def _fits(self, shrinker: Shrinker, whole_ms: float) -> Iterator[Candidate]:
        """Bisect the share of the time that the design may take. A deadline tells where to look next."""
        low, high = _SHARES
        share = self._next_share(low, high, 1.0, whole_ms) if isinstance(self.goal, WithinDeadline) else _FIRST_SHARE
        tried: list[Design] = []
        while len(tried) < _MAX_FITS and high / low > _MIN_STEP:
            design = shrinker.designer.within(share)
            if design in tried or not (design.widths or design.ranks):
                return
            tried.append(design)
            candidate = self._judged(shrinker.build(design))
            self._fitted.append(candidate)
            yield candidate
            if self.goal.wants_smaller(candidate, self.tries):
                high = share
            else:
                low = share
            share = self._next_share(low, high, share, candidate.time_ms)

    def _next_share(self, low: float, high: float, share: float, time_ms: float) -> float:
        if isinstance(self.goal, WithinDeadline):
            aimed = share * self.goal.median_ms / time_ms / math.sqrt(_MIN_STEP)
        elif low == _SHARES[0]:
            aimed = share * 0.75
        else:
            aimed = math.sqrt(low * high)
        return min(max(aimed, low * math.sqrt(_MIN_STEP)), high / math.sqrt(_MIN_STEP))

    def _distillations(self, shrinker: Shrinker) -> Iterator[Candidate]:
        """Spend the time that is left on the networks that would be the best, if they were a little more accurate."""
        for left in range(_MAX_DISTILLATIONS, 0, -1):
            pupil = self._pupil()
            seconds = (self.clock.left_s - 1.5 * self._judging_s) / min(left, 2) - self._judging_s / 2
            if pupil is None or seconds < _MIN_DISTILLING_S:
                return
            self._fitted.remove(pupil)
            network, steps = shrinker.distil(pupil.network, seconds)
            candidate = self._judged(network, pupil.record.distilled_steps + steps)
            self._fitted.append(candidate)
            yield candidate

    def _pupil(self) -> Candidate | None:
        admitted = [each for each in self._fitted if self.goal.admits(each, self.tries)]
        if isinstance(self.goal, WithinDeadline):
            return next(iter(self.goal.best_first(admitted)), None)
        least = min((each.record.multiplications for each in admitted), default=1.0)
        near = [
            each
            for each in self._fitted
            if each.record.multiplications < least and each.verdict is not None and each.verdict.share <= _WITHIN_REACH
        ]
        return max(near, key=lambda each: each.record.multiplications, default=None)

    def _judged(self, network: ir.Model, distilled_steps: int = 0) -> Candidate:
        self.tries += 1
        left_s = self.clock.left_s
        allowed = self.goal.allowed_share(self.tries)
        plan = None
        if self._target is not None:
            network, plan = self._in_integers(network, self._target)
        candidate = self.maker.make(network, plan, distilled_steps, allowed)
        self._judging_s = left_s - self.clock.left_s
        return candidate
