"""The results of a bench run. These classes are the JSON report, key for key."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from ads.base import files
from ads.base.arguments import option
from ads.base.errors import InputError
from ads.bench.environment import Environment
from ads.heads.accuracy import Accuracy
from ads.heads.parity import Parity
from ads.heads.registry import decode_accuracy
from ads.measure.budget import Cost
from ads.measure.checks import Check, misses
from ads.measure.latency import Latency
from ads.measure.timing import Deadlines
from ads.runtimes.adapter import InUse

SCHEMA = 1
_MAX_BYTES = 500_000_000


@dataclass(frozen=True, kw_only=True)
class HeadFigures:
    """What was measured of one head."""

    score_threshold: float | None = None
    accuracy: Accuracy | None = None
    accuracy_drop: Cost | None = None
    """Against the reference."""
    parity: Parity | None = None
    parity_beyond_ties: Parity | None = None

    @property
    def near_ties(self) -> float | None:
        """The share of all pixels or boxes that differ only by taking the other side of a near-tie."""
        if self.parity is None or self.parity_beyond_ties is None:
            return None
        return self.parity_beyond_ties.agreement - self.parity.agreement


@dataclass(frozen=True)
class Result(HeadFigures):
    """One variant on one runtime. It has the figures of a lone head itself, and those of several in `heads`."""

    runtime: str
    variant: str
    file: str
    sha256: str
    options: dict[str, str | bool] = field(default_factory=dict)
    """Those of the runtime, as they were asked for."""
    frames: int = 0
    frames_sha256: str | None = None
    heads: dict[str, HeadFigures] = field(default_factory=dict)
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
    """The likely cause of a failed parity."""

    def figures_of(self, head: str) -> HeadFigures:
        return self.heads.get(head, self)

    def with_figures(self, by_head: dict[str, HeadFigures]) -> "Result":
        if len(by_head) > 1:
            return replace(self, heads=by_head)
        return replace(self, **vars(next(iter(by_head.values()))))

    @property
    def label(self) -> str:
        options = [name if value is True else str(value) for name, value in self.options.items()]
        return " ".join([self.runtime, *options])

    @property
    def title(self) -> str:
        return f"{self.label}, {self.variant}"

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
    def head_names(self) -> list[str]:
        """For a model with one head, this is one empty name."""
        return list(dict.fromkeys(name for result in self.results for name in result.heads)) or [""]

    @property
    def exit_code(self) -> int:
        return _exit_code([*self.checks, *(check for result in self.results for check in result.checks)])

    @property
    def verdict(self) -> str:
        passed = "PASSED" if self.reference else "PARITY NOT CHECKED; everything else passed"
        return (passed, "FAILED", "COULD NOT RUN")[self.exit_code]

    def reasons(self) -> list[str]:
        """Say why it did not pass, with each likely cause first."""
        found = misses(self.checks)
        for result in self.results:
            messages = [result.cause, *misses(result.checks)]
            found += [f"{result.title}: {message}" for message in messages if message]
        return found


def _exit_code(checks: list[Check]) -> int:
    outcomes = {check.outcome for check in checks}
    if "failed" in outcomes:
        return 1
    return 2 if "unchecked" in outcomes else 0


@dataclass(frozen=True)
class _Versioned:
    schema: int


def read_report(path: Path) -> Report:
    text = files.read_text(path, _MAX_BYTES)
    try:
        schema = msgspec.json.decode(text, type=_Versioned).schema
        if schema <= SCHEMA:
            return msgspec.json.decode(text, type=Report, dec_hook=decode_accuracy)
    except msgspec.DecodeError as error:
        raise InputError(
            f"{path} is no report ({error}). Give a file that bench wrote with {option('json')}."
        ) from error
    raise InputError(f"{path} has schema {schema}, and this release of ads reads up to {SCHEMA}. Upgrade ads.")
