"""How far a run has come, by steps or by the clock, and the learning rate that follows from that."""

import time
from dataclasses import dataclass, field

_WARM_UP = 0.04
_VALIDATIONS = 8
_TRAINING_PER_VALIDATION = 3


@dataclass
class RunLength:
    """Either `steps` or `seconds`. The clock counts from the making of this object."""

    steps: int | None = None
    seconds: float | None = None
    reserved_s: float = 0.0
    """Time held back for the last validation."""
    started: float = field(default_factory=time.monotonic)

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self.started

    def spent(self, steps_done: int) -> float:
        """Return the share of the run that is done, from 0 to 1."""
        if self.seconds is None:
            assert self.steps is not None
            return min(steps_done / self.steps, 1.0)
        return min(self.elapsed_s / max(self.seconds - self.reserved_s, 1e-9), 1.0)


@dataclass
class Validations:
    """Evenly spaced, and always at the end. On the clock, some are left out rather than take over a quarter of it."""

    budget: RunLength
    last: float = 0.0
    """The share of the budget that was spent at the last one."""
    _not_before_s: float = 0.0

    def due(self, spent: float) -> bool:
        is_next = int(spent * _VALIDATIONS) > int(self.last * _VALIDATIONS)
        return spent >= 1 or (is_next and self.budget.elapsed_s >= self._not_before_s)

    def done(self, spent: float, took_s: float) -> None:
        self.last = spent
        if self.budget.seconds is not None:
            self._not_before_s = self.budget.elapsed_s + _TRAINING_PER_VALIDATION * took_s
            self.budget.reserved_s = max(self.budget.reserved_s, 1.5 * took_s)


def rate_factor(spent: float) -> float:
    """Return the share of the peak rate: a linear warm-up from a tenth, then DeepLab's polynomial decay."""
    return min(0.1 + 0.9 * spent / _WARM_UP, 1.0) * (1 - spent) ** 0.9
