"""Verdicts on figures. Export and the gate both judge by these."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from ads.base.arguments import option
from ads.base.text import percent
from ads.heads.head import Head
from ads.heads.parity import Parity

REFERENCE_CHECK = "reference"
ENOUGH_FRAMES = "enough_frames"
VARIED_REFERENCE = "varied_reference"

_WORST_FRAME_FACTOR = 5
_WORST_FRAME_FLOOR = 0.5


@dataclass(frozen=True)
class Check:
    name: str
    """The key of the gate file, where it has one."""
    outcome: Literal["passed", "failed", "unchecked", "waived"]
    """What had to be checked and could not be never passes, unless the user waived it by name."""
    message: str
    head: str | None = None
    """Set if the model has several."""
    slice: str | None = None
    frames: tuple[str, ...] = ()
    """Some that show why it failed."""

    @property
    def key(self) -> str:
        """The name without the slice and the head."""
        name = self.name if self.slice is None else self.name.removeprefix(f"slices.{self.slice}.")
        return name if self.head is None else name.removeprefix(f"heads.{self.head}.")

    @property
    def is_miss(self) -> bool:
        return self.outcome in ("failed", "unchecked")

    @classmethod
    def of(cls, name: str, passed: bool, message: str, frames: Iterable[str] = ()) -> "Check":
        if passed:
            return cls(name, "passed", message)
        return cls(name, "failed", message, frames=tuple(dict.fromkeys(frames)))

    @classmethod
    def unchecked(cls, name: str, reason: str) -> "Check":
        return cls(name, "unchecked", f"{name} cannot be checked: {reason}")

    def about(self, head: Head) -> "Check":
        """Say which head this check is about, if the model has several."""
        if not head.card.has_several_heads:
            return self
        return replace(self, name=f"heads.{head.name}.{self.name}", message=head.about(self.message), head=head.name)

    def in_slice(self, name: str) -> "Check":
        return replace(self, name=f"slices.{name}.{self.name}", message=f"slice {name}: {self.message}", slice=name)

    def with_waivers(self, waivers: Collection[str]) -> "Check":
        """Only a check that could not be made can be waived: by its name, or by its key for every head and class."""
        if self.outcome != "unchecked":
            return self
        if {self.name, self.key, self.key.partition(".")[0]} & set(waivers):
            return replace(self, outcome="waived")
        return replace(self, message=f"{self.message}. Or go without this check: {option('waive', self.name)}")


def misses(checks: Iterable[Check]) -> list[str]:
    return [check.message for check in checks if check.is_miss]


def frame_limit_for(min_agreement: float) -> float:
    """One frame may differ five times as much as the whole: 99.5% for 99.9%."""
    return max(round(1 - _WORST_FRAME_FACTOR * (1 - min_agreement), 12), min(min_agreement, _WORST_FRAME_FLOOR))


def check_parity(
    parity: Parity, min_agreement: float, min_frame_agreement: float | None = None, sure: bool = False
) -> list[Check]:
    """Check the agreement over all frames, and then that of the worst frame. `sure` is set for the sure parity."""
    if min_frame_agreement is None:
        min_frame_agreement = frame_limit_for(min_agreement)
    prefix, things = ("min_sure", f"the {parity.unit} that the reference is sure of") if sure else ("min", parity.unit)

    def at_least(key: str, agreement: float, limit: float, where: str) -> Check:
        verdict = "at least" if agreement >= limit else "below"
        message = f"{percent(agreement)} of {things} agree{where}, {verdict} {limit:.3%}"
        return Check.of(f"{prefix}_{key}", agreement >= limit, message, [parity.worst_frame])

    return [
        at_least("agreement", parity.agreement, min_agreement, ""),
        at_least("frame_agreement", parity.worst_frame_agreement, min_frame_agreement, f" in {parity.worst_frame}"),
    ]
