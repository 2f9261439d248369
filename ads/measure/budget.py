"""What a change costs in accuracy, against what it may cost. Export and the gate both use this."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from statistics import fmean

from ads.base.arguments import Bounds
from ads.base.settings_file import with_known_keys
from ads.heads.accuracy import Accuracy, Metric
from ads.measure.checks import Check
from ads.spec.origin import Budget

OTHERS = "*"
"""In a table of classes, it stands for each class that the table does not name."""

_ROUNDING = 1e-11


@dataclass(frozen=True)
class Cost:
    """Drops in a head's metric, as fractions. A gain is negative."""

    overall: float
    """The difference of the two means."""
    classes: dict[str, float | None]
    """None for a class with too few labels to judge."""
    measure: str = "IoU"
    shared_classes: float | None = None
    """Set if the two means are over different classes. It is the mean drop of those they share, and is then judged."""
    rare_classes: dict[str, float] = field(default_factory=dict)
    """The drops that are None in `classes` for want of labels. They are shown, and not judged."""

    def of_class(self, name: str) -> float | None:
        return self.rare_classes.get(name, self.classes.get(name))

    @property
    def judged_mean(self) -> float:
        return self.overall if self.shared_classes is None else self.shared_classes

    @property
    def judged_classes(self) -> dict[str, float]:
        return {name: drop for name, drop in self.classes.items() if drop is not None}

    def share_of(self, budget: Budget) -> float:
        """Return how much of its budget the worst figure uses. Above 1, `check_budget` has a miss."""
        shares = [_share(drop, budget.for_class(name)) for name, drop in self.judged_classes.items()]
        return max([_share(self.judged_mean, budget.overall), *shares])


def _share(drop: float, limit: float) -> float:
    return drop / (limit + _ROUNDING)


def class_table(given: object, classes: Collection[str], bounds: Bounds, place: str, key: str) -> dict[str, float]:
    """Read a limit that a user gave for every class, or a table of them in which `OTHERS` may stand for the rest."""
    table = given if given and isinstance(given, Mapping) else {OTHERS: given}
    limits = with_known_keys(table, [*classes, OTHERS], f"class, as {key} needs", place)
    for limit in limits.values():
        bounds.require(f"{place}: {key}", limit)
    return {name: float(limit) for name, limit in limits.items()}


def cost_of(reference: Accuracy, candidate: Accuracy, budget: Budget) -> Cost | None:
    """Compare the classes that both have labels of. Return None if there is none.

    One stray pixel of an absent class moves a mean by points, and so does a new class. Those are never judged. A class
    that has a budget of its own is judged however few labels it has.
    """
    drops = {
        name: (reference.by_class[name] or 0.0) - (candidate.by_class[name] or 0.0)
        for name, count in reference.counts.items()
        if count and candidate.counts.get(name)
    }
    if not drops:
        return None
    judged = _judged(drops, reference, budget)
    overall = reference.overall - candidate.overall
    mean = fmean(drops.values())
    shared = None if math.isclose(mean, overall, abs_tol=1e-9) else mean
    rare = {name: drop for name, drop in drops.items() if name not in judged}
    return Cost(overall, {name: judged.get(name) for name in candidate.by_class}, reference.metric.name, shared, rare)


def stand_in_cost(accuracy: Accuracy, budget: Budget) -> Cost:
    """Against its own answers the reference is perfect, so a few pixels of a rare class would sway the mean."""
    drops = {name: 1 - (accuracy.by_class[name] or 0.0) for name, count in accuracy.counts.items() if count}
    judged = _judged(drops, accuracy, budget)
    common = [drop for name, drop in drops.items() if accuracy.counts[name] >= accuracy.metric.min_labels]
    by_class = {name: judged.get(name) for name in accuracy.by_class}
    return Cost(fmean(common or drops.values()), by_class, accuracy.metric.name)


def _judged(drops: Mapping[str, float], accuracy: Accuracy, budget: Budget) -> dict[str, float]:
    min_labels = accuracy.metric.min_labels
    return {name: drop for name, drop in drops.items() if accuracy.counts[name] >= min_labels or name in budget.classes}


def drop_keys(metric: Metric, prefix: str = "max") -> tuple[str, str]:
    """Return the gate file's keys for the drop in the mean, and for that of each class."""
    return f"{prefix}_{metric.mean.lower()}_drop_points", f"{prefix}_class_drop_points"


def check_budget(cost: Cost, budget: Budget, metric: Metric, against: str, prefix: str = "max") -> list[Check]:
    def within(key: str, title: str, drop: float, limit: float) -> Check:
        fits = _share(drop, limit) <= 1
        change = f"drops by {100 * drop:.2f}" if drop >= 0 else f"gains {-100 * drop:.2f}"
        verdict = "within" if fits else "over"
        return Check.of(
            key, fits, f"{title} {change} points against {against}, {verdict} its budget of {100 * limit:g}"
        )

    mean_key, class_key = drop_keys(metric, prefix)
    title = (
        metric.mean if cost.shared_classes is None else f"the mean {metric.name} of the classes that both are scored on"
    )
    checks = [within(mean_key, title, cost.judged_mean, budget.overall)]
    for name, drop in cost.judged_classes.items():
        checks.append(within(f"{class_key}.{name}", f"{name} {metric.name}", drop, budget.for_class(name)))
    return checks
