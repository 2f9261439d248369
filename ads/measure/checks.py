"""Verdicts on figures. Export and the gate both judge by these."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ads.base.text import percent
from ads.heads.head import Head
from ads.heads.parity import Parity

_WORST_FRAME_FACTOR = 5
_WORST_FRAME_FLOOR = 0.5


@dataclass(frozen=True)
class Check:
    name: str
    """The key of the gate file, where it has one."""
    outcome: Literal["passed", "failed", "unchecked"]
    """What had to be checked and could not be never passes."""
    message: str

    @classmethod
    def of(cls, name: str, passed: bool, message: str) -> "Check":
        return cls(name, "passed" if passed else "failed", message)

    @classmethod
    def unchecked(cls, name: str, reason: str) -> "Check":
        return cls(name, "unchecked", f"{name} cannot be checked: {reason}")

    def about(self, head: Head) -> "Check":
        """Say which head this check is about, if the model has several."""
        return Check(check_name(head, self.name), self.outcome, head.about(self.message))


def check_name(head: Head, key: str) -> str:
    """Return the name of a head's check, which is the place of its key in the gate file."""
    return f"heads.{head.name}.{key}" if head.card.has_several_heads else key


def misses(checks: Iterable[Check]) -> list[str]:
    return [check.message for check in checks if check.outcome != "passed"]


def frame_limit_for(min_agreement: float) -> float:
    """One frame may differ five times as much as the whole: 99.5% for 99.9%."""
    return max(round(1 - _WORST_FRAME_FACTOR * (1 - min_agreement), 12), min(min_agreement, _WORST_FRAME_FLOOR))


def check_parity(parity: Parity, min_agreement: float, min_frame_agreement: float | None = None) -> list[Check]:
    """Check the agreement over all frames, and then that of the worst frame."""
    if min_frame_agreement is None:
        min_frame_agreement = frame_limit_for(min_agreement)

    def at_least(key: str, agreement: float, limit: float, where: str) -> Check:
        verdict = "at least" if agreement >= limit else "below"
        return Check.of(
            key, agreement >= limit, f"{percent(agreement)} of {parity.unit} agree{where}, {verdict} {limit:.3%}"
        )

    return [
        at_least("min_agreement", parity.agreement, min_agreement, ""),
        at_least("min_frame_agreement", parity.worst_frame_agreement, min_frame_agreement, f" in {parity.worst_frame}"),
    ]
