"""What a search is for: the fastest file inside the budget, or the most accurate one inside a deadline."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ads.export.compress.candidates import Candidate

_MARGIN = 0.05


@dataclass(frozen=True)
class Outcome:
    candidate: Candidate
    is_admitted: bool
    """It meets the goal's limit."""


@dataclass(frozen=True)
class WithinBudget:
    def budget_share(self, tries: int) -> float:
        """Return how much of the budget a candidate may use, after so many smaller networks have been judged.

        The best of n noisy scores is too good by about the root of 2 ln n, so the margin grows like that.
        """
        return 1 - _MARGIN * math.sqrt(2 * math.log(tries + 1))

    def admits(self, candidate: Candidate, tries: int) -> bool:
        return candidate.verdict is None or candidate.verdict.share <= self.budget_share(tries)

    def wants_smaller(self, outcome: Outcome) -> bool:
        return outcome.is_admitted

    def best_first(self, admitted: Iterable[Candidate]) -> list[Candidate]:
        return sorted(admitted, key=lambda candidate: candidate.time_ms)


@dataclass(frozen=True)
class WithinDeadline:
    deadline_ms: float

    def budget_share(self, tries: int) -> float:
        return math.inf

    def admits(self, candidate: Candidate, tries: int) -> bool:
        return candidate.p99_ms is not None and candidate.p99_ms <= self.deadline_ms

    def wants_smaller(self, outcome: Outcome) -> bool:
        return not outcome.is_admitted

    def best_first(self, admitted: Iterable[Candidate]) -> list[Candidate]:
        return sorted(admitted, key=lambda candidate: candidate.record.distance)


Goal = WithinBudget | WithinDeadline
