"""95% confidence intervals of accuracy, and of paired differences, by a bootstrap over units of frames.

An interval is the estimate plus or minus Student's t times the bootstrap's standard error. Percentiles of the draws
would need five times as many of them, and are too narrow when the units are few.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ads.compare.report import Estimate, Scores
from ads.compare.units import MIN_UNITS
from ads.heads.accuracy import Accuracy
from ads.heads.scoring import AccuracyTally
from ads.measure.budget import cost_of
from ads.spec.origin import Budget

_DRAWS = 200
_SEED = 0
_T_SERIES = (1.95996, 2.37227, 2.82250, 2.55585, 1.58953)
"""Student's t at 97.5%, in powers of one over the degrees of freedom (Abramowitz and Stegun, 26.7.5)."""


@dataclass(frozen=True)
class Draws:
    """One model's accuracy on a set of frames, and on each resample of it."""

    whole: Accuracy
    resamples: Sequence[Accuracy | None]
    units: int
    """Those that have labels."""
    class_units: Mapping[str, int]


def draw(by_unit: Sequence[AccuracyTally], new_tally: Callable[[], AccuracyTally]) -> Draws | None:
    """Resample the units. Every model gets the same draws, which pairs them. Return None if nothing is labelled."""

    def accuracy_of(places: Iterable[int]) -> Accuracy | None:
        total = new_tally()
        for place in places:
            total.merge(by_unit[place])
        return total.result()

    whole = accuracy_of(range(len(by_unit)))
    if whole is None:
        return None
    labelled = [accuracy for accuracy in (tally.result() for tally in by_unit) if accuracy is not None]
    class_units = Counter(name for accuracy in labelled for name, count in accuracy.counts.items() if count)
    resamples = []
    if len(labelled) >= MIN_UNITS:
        drawn = np.random.default_rng(_SEED).integers(len(by_unit), size=(_DRAWS, len(by_unit)))
        resamples = [accuracy_of(places) for places in drawn.tolist()]
    return Draws(whole, resamples, len(labelled), class_units)


def scores_of(draws: Draws) -> Scores:
    resamples = [each for each in draws.resamples if each is not None]
    classes: dict[str, Estimate | None] = dict.fromkeys(draws.whole.by_class)
    for name in draws.class_units:
        drawn = [_score(each, name) for each in resamples if each.counts[name]]
        classes[name] = _estimate(_score(draws.whole, name), drawn, draws.class_units[name], lowest=0)
    overall = _estimate(draws.whole.overall, [each.overall for each in resamples], draws.units, lowest=0)
    return Scores(overall, classes)


def difference_of(first: Draws, later: Draws) -> Scores | None:
    """Return the later model's scores less the first's. None if they share no labelled class."""
    overall = mean_gain(first.whole, later.whole)
    if overall is None:
        return None
    pairs = [(a, b) for a, b in zip(first.resamples, later.resamples, strict=False) if a is not None and b is not None]
    classes: dict[str, Estimate | None] = {name: None for name in later.whole.by_class if name in first.whole.by_class}
    for name in first.class_units.keys() & later.class_units.keys():
        gain = _score(later.whole, name) - _score(first.whole, name)
        drawn = [_score(b, name) - _score(a, name) for a, b in pairs if a.counts[name] and b.counts[name]]
        classes[name] = _estimate(gain, drawn, first.class_units[name], lowest=-1)
    gains = [gain for gain in (mean_gain(a, b) for a, b in pairs) if gain is not None]
    return Scores(_estimate(overall, gains, min(first.units, later.units), lowest=-1), classes)


def mean_gain(first: Accuracy, later: Accuracy) -> float | None:
    """Return the figure that the gate judges: the mean gain of the classes that both have labels of."""
    cost = cost_of(first, later, Budget())
    return None if cost is None else 0.0 - cost.judged_mean


def _score(accuracy: Accuracy, name: str) -> float:
    return accuracy.by_class[name] or 0.0


def _estimate(value: float, drawn: Sequence[float], units: int, lowest: float) -> Estimate:
    """A class that few units show barely moves from draw to draw, so an interval would claim too much."""
    if units < MIN_UNITS or len(drawn) < 2:
        return Estimate(value)
    freedom = units - 1
    t = sum(term / freedom**power for power, term in enumerate(_T_SERIES))
    half_width = t * float(np.std(drawn, ddof=1)) * math.sqrt(units / freedom)
    return Estimate(value, max(value - half_width, lowest), min(value + half_width, 1.0))
