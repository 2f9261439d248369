"""What a change costs in accuracy, against what it may cost. Export and the gate both use this."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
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
    classes: dict[str, float | None]
    """None for a class with too few labels to judge."""
    measure: str = "IoU"

    @property
    def judged_classes(self) -> dict[str, float]:
        return {name: drop for name, drop in self.classes.items() if drop is not None}

    def share_of(self, budget: Budget) -> float:
        """Return how much of its budget the worst figure uses. Above 1, `check_budget` has a miss."""
        shares = [_share(drop, budget.for_class(name)) for name, drop in self.judged_classes.items()]
        return max([_share(self.overall, budget.overall), *shares])


def _share(drop: float, limit: float) -> float:
    return drop / (limit + _ROUNDING)


def class_table(given: object, classes: Collection[str], bounds: Bounds, place: str, key: str) -> dict[str, float]:
    """Read a limit that a user gave for every class, or a table of them in which `OTHERS` may stand for the rest."""
    table = given if given and isinstance(given, Mapping) else {OTHERS: given}
    limits = with_known_keys(table, [*classes, OTHERS], f"class, as {key} needs", place)
    for limit in limits.values():
        bounds.require(f"{place}: {key}", limit)
    return {name: float(limit) for name, limit in limits.items()}


def cost_of(reference: Accuracy, candidate: Accuracy, budget: Budget, rare_in_mean: bool = True) -> Cost:
    """A class that has a budget of its own is judged however few labels it has.

    The mean is over the labelled classes only, or one stray pixel of an absent class would move it. Without
    `rare_in_mean`, it also leaves out those with too few labels, unless that is all of them.
    """
    counts = reference.counts
    drops = {
        name: (reference.by_class[name] or 0.0) - (candidate.by_class[name] or 0.0) for name in counts if counts[name]
    }
    common = [name for name in drops if counts[name] >= reference.metric.min_labels]
    averaged = list(drops) if rare_in_mean or not common else common
    judged = {name: drop for name, drop in drops.items() if name in common or name in budget.classes}
    by_class = {name: judged.get(name) for name in reference.by_class}
    return Cost(fmean(drops[name] for name in averaged), by_class, reference.metric.name)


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
    checks = [within(mean_key, metric.mean, cost.overall, budget.overall)]
    for name, drop in cost.judged_classes.items():
        checks.append(within(f"{class_key}.{name}", f"{name} {metric.name}", drop, budget.for_class(name)))
    return checks
