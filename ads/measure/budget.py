"""What a lower precision costs in accuracy, against what it may cost. Export and the gate both use this."""

from dataclasses import dataclass

from ads.heads.confusion import Accuracy, mean_of
from ads.spec.card import Budget

MIN_TO_JUDGE = {"IoU": 5000, "AP": 100}
"""Labelled pixels or boxes of a class, over all frames. With fewer, a handful of objects decides its score."""


@dataclass(frozen=True)
class Cost:
    """Drops in IoU or in AP, as fractions. A gain is negative."""

    overall: float
    classes: dict[str, float | None]
    """None for a class with too few labels to judge."""
    measure: str = "IoU"

    def shortfalls(self, budget: Budget) -> list[str]:
        return [
            f"{name} drops by {100 * drop:.2f} points, over its budget of {100 * limit:g}"
            for name, drop, limit in self._against(budget)
            if drop > limit
        ]

    def share_of(self, budget: Budget) -> float:
        """How much of its budget the worst figure uses. Above 1 is a miss."""
        return max(drop / max(limit, 1e-9) for _, drop, limit in self._against(budget))

    def _against(self, budget: Budget) -> list[tuple[str, float, float]]:
        return [(mean_of(self.measure), self.overall, budget.overall)] + [
            (f"{name} {self.measure}", drop, budget.classes.get(name, budget.each_class))
            for name, drop in self.classes.items()
            if drop is not None
        ]


def cost(reference: Accuracy, candidate: Accuracy, budget: Budget, rare_in_mean: bool = True) -> Cost:
    """A class that has a budget of its own is judged however few pixels it has."""
    before, after, counts = reference.by_class, candidate.by_class, reference.counts
    drops = {name: (before[name] or 0.0) - (after[name] or 0.0) for name, count in counts.items() if count}
    judged = {name for name in drops if counts[name] >= MIN_TO_JUDGE[reference.measure] or name in budget.classes}
    # Both means are over the labelled classes, or one stray pixel of an absent class would move one of them.
    averaged = [drop for name, drop in drops.items() if rare_in_mean or name in judged or not judged]
    by_class = {name: drops[name] if name in judged else None for name in before}
    return Cost(sum(averaged) / len(averaged), by_class, reference.measure)
