"""What a search is for: the fastest file inside the budget, or the most accurate one inside a deadline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ads.export.compress.candidates import Candidate

_MARGIN = 0.05
_TAIL_ROOM = 1.15  # A p99 is about this many times the median. The final choice measures it.


class Goal(Protocol):
    def allowed_share(self, tries: int) -> float:
        """Return how much of the accuracy budget the smaller network of this try may use."""

    def admits(self, candidate: Candidate, tries: int) -> bool:
        """Tell whether a candidate meets the limit. `tries` counts the smaller networks that have been judged."""

    def wants_smaller(self, candidate: Candidate, tries: int) -> bool:
        """Tell on which side of a candidate the best one lies."""

    def best_first(self, admitted: Sequence[Candidate]) -> list[Candidate]: ...


@dataclass(frozen=True)
class WithinBudget:
    def allowed_share(self, tries: int) -> float:
        """The best of n noisy scores is too good by about the root of 2 ln n, so the margin grows like that."""
        return 1 - _MARGIN * math.sqrt(2 * math.log(tries + 1))

    def admits(self, candidate: Candidate, tries: int) -> bool:
        return candidate.verdict is None or candidate.verdict.share <= self.allowed_share(tries)

    def wants_smaller(self, candidate: Candidate, tries: int) -> bool:
        return self.admits(candidate, tries)

    def best_first(self, admitted: Sequence[Candidate]) -> list[Candidate]:
        return sorted(admitted, key=lambda candidate: candidate.time_ms)


@dataclass(frozen=True)
class WithinDeadline:
    deadline_ms: float

    @property
    def median_ms(self) -> float:
        return self.deadline_ms / _TAIL_ROOM

    def allowed_share(self, tries: int) -> float:
        return math.inf

    def admits(self, candidate: Candidate, tries: int) -> bool:
        return candidate.time_ms <= self.median_ms

    def wants_smaller(self, candidate: Candidate, tries: int) -> bool:
        return not self.admits(candidate, tries)

    def best_first(self, admitted: Sequence[Candidate]) -> list[Candidate]:
        return sorted(admitted, key=lambda candidate: candidate.record.distance)
