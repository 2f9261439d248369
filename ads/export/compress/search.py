"""Tries the original, its INT8 form and smaller networks, and hands on each candidate as soon as it is judged."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import onnx_ir as ir
import torch
from numpy.typing import NDArray

from ads.artifact.model_file import ModelFile
from ads.base.errors import CheckFailedError, NonFiniteError, first_line
from ads.datasets.dataset import Frames
from ads.export.assemble import assemble
from ads.export.compress.candidates import Candidate, CandidateMaker
from ads.export.compress.clock import Clock
from ads.export.compress.design import Design
from ads.export.compress.float_sums import with_float_sums
from ads.export.compress.goal import Goal, Outcome, WithinDeadline
from ads.export.compress.prices import measure_prices
from ads.export.compress.shrinker import Shrinker, why_not_smaller
from ads.export.compress.timing import Timer, plan_for_timing
from ads.export.judge import Judge
from ads.export.quantise.plan import Plan
from ads.export.quantise.qdq import apply_plan
from ads.export.quantise.run import OnAttempt, Quantiser
from ads.export.sources.source import Calibrated

# A design's time is a share of the original's.
_LEAST_TIME_SHARE = 0.12
_FIRST_TIME_SHARE = 0.55
_BOLD_STEP = 0.78  # From one design to the next, until one is too small.
_MIN_STEP = 1.05  # Designs that are closer than this differ by noise.
_MAX_FITS = 5
_MIN_GAIN = 1.02
_MIN_INTEGER_GAIN = 1.2  # Below this, what INT8 takes of the budget is better spent on a smaller network.
_TAIL_ROOM = 1.15  # A p99 is about this many times the median.
_WITHIN_REACH = 2.5  # Distillation seldom saves a network that uses more than this share of the budget.
_DISTILLING_S = (20, 240)
_MAX_DISTILLATIONS = 2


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
    _tries: int = 0
    """The smaller networks that have been judged."""
    _quantises: bool = False
    """Whether the smaller networks are quantised."""
    _has_float_sums: bool = False
    _judging_s: float = 0.0
    """What the last smaller network took to quantise and to judge."""
    _fitted: list[Outcome] = field(default_factory=list)

    def outcomes(self) -> Iterator[Outcome]:
        original = self._outcome(self.maker.original)
        yield original
        if not self.goal.wants_smaller(original):
            return
        integer_gain = self._time_integers()
        in_integers = []
        if integer_gain > 1:
            for candidate in self._original_in_integers():
                in_integers.append(self._outcome(candidate))
                yield in_integers[-1]
        integers_are_enough = any(outcome.is_admitted for outcome in in_integers)
        if isinstance(self.goal, WithinDeadline) and integers_are_enough:
            return
        integers_are_possible = integers_are_enough or isinstance(self.goal, WithinDeadline)
        self._quantises = integers_are_possible and integer_gain >= _MIN_INTEGER_GAIN
        obstacle = why_not_smaller(original.candidate.network, self.fp32.card, self.frames)
        if obstacle is not None:
            self.note(f"No smaller network was tried, since {obstacle}.")
            return
        try:
            shrinker = self._shrinker()
            yield from self._fits(shrinker, original.candidate.time_ms / (integer_gain if self._quantises else 1))
            yield from self._distillations(shrinker)
        except (NonFiniteError, torch.linalg.LinAlgError) as error:
            self.note(f"The search ended early, since a smaller network could not be fitted ({first_line(error)}).")

    def _outcome(self, candidate: Candidate) -> Outcome:
        return Outcome(candidate, self.goal.admits(candidate, self._tries))

    def _time_integers(self) -> float:
        """Choose where the quantisers go, and return how many times as fast as FP32 that is."""
        self.clock.progress("Timing INT8", 0.0)
        network = self.maker.original.network
        usual = plan_for_timing(network, self.quantiser.target)
        if not usual.weights:
            return 0.0
        card = self.quantiser.card_for(self.fp32.card)
        plans = (usual, with_float_sums(network, usual))
        files = [assemble(apply_plan(network, plan), card, self.fp32.path) for plan in plans]
        float_ms, usual_ms, float_sums_ms = self.timer.medians_ms([self.fp32, *files])
        self._has_float_sums = float_sums_ms * _MIN_GAIN < usual_ms
        return float_ms / min(usual_ms, float_sums_ms)

    def _original_in_integers(self) -> Iterator[Candidate]:
        """Inside a budget the first is the graph of `int8.onnx`, so that the result is never slower than that."""
        if isinstance(self.goal, WithinDeadline):
            yield self.maker.make(*self._in_integers(self.maker.original.network))
            return
        try:
            best = self.quantiser.within_budget(self.fp32, self.judge, self.on_attempt)
        except (CheckFailedError, NonFiniteError):
            if self._has_float_sums:  # That form rounds less, and may still meet the budget.
                yield self.maker.make(*self._in_integers(self.maker.original.network), give_up_above=1)
            return
        yield self.maker.make(best.network, best.plan, verdict=best.verdict)
        if self._has_float_sums:
            yield self.maker.make(best.network, with_float_sums(best.network, best.plan))

    def _in_integers(self, network: ir.Model) -> tuple[ir.Model, Plan]:
        network, plan = self.quantiser.all_in_integers(Calibrated.by_its_graph(network), self.clock.progress)
        return network, with_float_sums(network, plan) if self._has_float_sums else plan

    def _shrinker(self) -> Shrinker:
        def time_trials(trials: list[ir.Model]) -> NDArray[np.float64]:
            self.clock.progress("Timing kinds of layer", 0.0)
            if self._quantises:
                trials = [apply_plan(trial, plan_for_timing(trial, self.quantiser.target)) for trial in trials]
            return self.timer.trials_ms(self.fp32, trials)

        prices = measure_prices(time_trials)
        return Shrinker(self.maker.original.network, self.fp32.card, self.frames, prices, self.clock.progress)

    def _fits(self, shrinker: Shrinker, whole_ms: float) -> Iterator[Outcome]:
        """Narrow down the share of the time that a design may take."""
        low = _LEAST_TIME_SHARE
        high = 1.0
        time_share = _FIRST_TIME_SHARE
        if isinstance(self.goal, WithinDeadline):
            time_share = _between(low, high, self.goal.deadline_ms / _TAIL_ROOM / whole_ms)
        tried: list[Design] = []
        while len(tried) < _MAX_FITS and high / low > _MIN_STEP:
            design = shrinker.designer.within(time_share)
            if design in tried or not (design.widths or design.ranks):
                return
            tried.append(design)
            outcome = self._judged(shrinker.build(design))
            yield outcome
            if self.goal.wants_smaller(outcome):
                high = time_share
            else:
                low = time_share
            time_share = _between(low, high, self._aim(low, high, time_share, outcome.candidate))

    def _aim(self, low: float, high: float, last_share: float, last: Candidate) -> float:
        """Guess the best share of the time. Inside a budget, look for a design on each side of it, and then bisect."""
        if isinstance(self.goal, WithinDeadline):
            return last_share * self.goal.deadline_ms / _TAIL_ROOM / last.time_ms
        if low == _LEAST_TIME_SHARE:
            return last_share * _BOLD_STEP
        middle = math.sqrt(low * high)
        if high == 1 and last.verdict is not None:
            # The cost grows about with the square of the time that is taken away.
            return max(middle, 1 - (1 - last_share) / math.sqrt(last.verdict.share))
        return middle

    def _distillations(self, shrinker: Shrinker) -> Iterator[Outcome]:
        """Share the time that is left among a few rounds, each of which also has to judge and to write its result."""
        least_s, most_s = _DISTILLING_S
        for rounds_left in range(_MAX_DISTILLATIONS, 0, -1):
            student = self._student()
            seconds = min(self.clock.left_s / rounds_left - 2 * self._judging_s, most_s)
            if student is None:
                return
            if seconds >= least_s:
                self._fitted = [each for each in self._fitted if each.candidate is not student]
                network, steps = shrinker.distil(student.network, seconds)
                yield self._judged(network, student.record.distilled_steps + steps)

    def _student(self) -> Candidate | None:
        """Choose the network that would be the best, if it were a little more accurate."""
        admitted = [each.candidate for each in self._fitted if each.is_admitted]
        if isinstance(self.goal, WithinDeadline):
            return next(iter(self.goal.best_first(admitted)), None)
        to_beat = min((each.record.multiplications for each in admitted), default=1.0) / _MIN_STEP
        smaller = [each.candidate for each in self._fitted if each.candidate.record.multiplications < to_beat]
        near = [each for each in smaller if each.verdict is not None and each.verdict.share <= _WITHIN_REACH]
        return max(near, key=lambda each: each.record.multiplications, default=None)

    def _judged(self, network: ir.Model, distilled_steps: int = 0) -> Outcome:
        self._tries += 1
        left_s = self.clock.left_s
        plan = None
        if self._quantises:
            network, plan = self._in_integers(network)
        outcome = self._outcome(self.maker.make(network, plan, distilled_steps, self.goal.budget_share(self._tries)))
        self._judging_s = left_s - self.clock.left_s
        self._fitted.append(outcome)
        return outcome


def _between(low: float, high: float, aimed: float) -> float:
    half_step = math.sqrt(_MIN_STEP)
    return min(max(aimed, low * half_step), high / half_step)
