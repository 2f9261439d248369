"""The results of a bench run. These classes are the JSON report, key for key."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec

from ads.base import files
from ads.base.errors import InputError
from ads.bench.environment import Environment
from ads.heads.confusion import Accuracy
from ads.heads.parity import Parity
from ads.measure.budget import Cost
from ads.measure.latency import Latency
from ads.measure.timing import Deadlines
from ads.runtimes.adapter import InUse

SCHEMA = 1
_MAX_BYTES = 500_000_000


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


@dataclass(frozen=True)
class Result:
    runtime: str
    variant: str
    file: str
    sha256: str
    options: dict[str, str | bool] = field(default_factory=dict)
    """Of the runtime, as they were asked for."""
    score_threshold: float | None = None
    frames: int = 0
    frames_sha256: str | None = None
    accuracy: Accuracy | None = None
    accuracy_drop: Cost | None = None
    """Against the reference."""
    parity: Parity | None = None
    parity_beyond_ties: Parity | None = None
    latency_ms: Latency | None = None
    deadlines: Deadlines | None = None
    load_ms: float | None = None
    first_frame_ms: float | None = None
    cpu_ms: float | None = None
    peak_memory_mb: float | None = None
    in_use: InUse | None = None
    integer_convolutions: int | None = None
    checks: list[Check] = field(default_factory=list)
    cause: str | None = None
    """The likely one, of a failed parity."""

    @property
    def label(self) -> str:
        return " ".join(
            [self.runtime, *(name if value is True else str(value) for name, value in self.options.items())]
        )

    @property
    def title(self) -> str:
        return f"{self.label}, {self.variant}"

    @property
    def near_ties(self) -> float | None:
        """The share of all pixels or boxes that differ only by taking the other side of a near-tie."""
        if self.parity is None or self.parity_beyond_ties is None:
            return None
        return self.parity_beyond_ties.agreement - self.parity.agreement

    @property
    def exit_code(self) -> int:
        return _exit_code(self.checks)


@dataclass(frozen=True, kw_only=True)
class Report:
    schema: int = SCHEMA
    passed: bool
    data: str
    reference: str | None
    reference_sha256: str | None = None
    checks: list[Check] = field(default_factory=list)
    """Those of the run as a whole."""
    notes: list[str]
    """What the verdict does not cover."""
    skipped: dict[str, str]
    """The runtimes that were not asked for by name and cannot run here, with the reasons."""
    environment: Environment
    results: list[Result]

    @property
    def exit_code(self) -> int:
        return _exit_code([*self.checks, *(check for result in self.results for check in result.checks)])

    @property
    def verdict(self) -> str:
        passed = "PASSED" if self.reference else "PARITY NOT CHECKED; everything else passed"
        return (passed, "FAILED", "COULD NOT RUN")[self.exit_code]

    def reasons(self) -> list[str]:
        """Why it did not pass, with each likely cause first."""
        found = [check.message for check in self.checks if check.outcome != "passed"]
        for result in self.results:
            messages = [result.cause, *(check.message for check in result.checks if check.outcome != "passed")]
            found += [f"{result.title}: {message}" for message in messages if message]
        return found


def _exit_code(checks: list[Check]) -> int:
    outcomes = {check.outcome for check in checks}
    return 1 if "failed" in outcomes else 2 if "unchecked" in outcomes else 0


def write_json(report: Report, path: Path) -> None:
    files.write_bytes(path, msgspec.json.format(msgspec.json.encode(report)) + b"\n")


@dataclass(frozen=True)
class _Versioned:
    schema: int


def read_json(path: Path) -> Report:
    text = files.read_text(path, _MAX_BYTES)
    try:
        if (schema := msgspec.json.decode(text, type=_Versioned).schema) <= SCHEMA:
            return msgspec.json.decode(text, type=Report)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is no report ({error}). Give a file that `ads bench --json` wrote.") from error
    raise InputError(f"{path} has schema {schema}, and this release of ads reads up to {SCHEMA}. Upgrade ads.")
