"""`ads.check_installation`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ads.base.errors import UnavailableError
from ads.base.progress import Progress, silent, tracked
from ads.system.installation import EXTRAS, clashes, require_extra

if TYPE_CHECKING:
    from ads.runtimes.diagnosis import Finding


@dataclass(frozen=True)
class Installation:
    """What this machine has, and what works on it."""

    processor: str
    usable_cores: int
    features: list[str]
    int8_target: str
    clashes: list[str]
    """A message for each set of packages that overwrite each other."""
    runtimes: "dict[str, Finding]"
    """It is empty if a clash keeps them from being examined."""
    missing_extras: dict[str, str | None]
    """For each extra that a command needs, what is missing of it."""
    advice: list[str] = field(default_factory=list)
    """What would run faster here, if it were asked for."""

    @property
    def has_ready_runtime(self) -> bool:
        return any(finding.state == "ready" for finding in self.runtimes.values())

    @property
    def passed(self) -> bool:
        is_broken = any(finding.state == "broken" for finding in self.runtimes.values())
        return self.has_ready_runtime and not is_broken and not self.clashes


def check_installation(*, progress: Progress | None = None) -> Installation:
    """Find out which runtimes work here, and what to install for the others. This is `ads doctor`.

    Args:
        progress: Called with the name of the current stage, and the finished fraction of it.
    """
    from ads.system import processor

    found_clashes = clashes()
    findings = {}
    advice = []
    try:
        from ads.runtimes import bf16, diagnosis, registry
    except (ImportError, AttributeError):
        if not found_clashes:  # A clash may well break that import, and is then the thing to report.
            raise
    else:
        for name in tracked(registry.names(), "Trying each runtime", progress or silent):
            findings[name] = diagnosis.examine(name)
            sentence = bf16.bf16_advice(name)
            if sentence is not None and findings[name].state == "ready":
                advice.append(sentence)
    features = processor.features()
    return Installation(
        processor.processor_name(),
        processor.usable_cores(),
        features,
        processor.int8_target(features),
        found_clashes,
        findings,
        {extra: _what_is_missing(extra) for extra in EXTRAS},
        advice,
    )


def _what_is_missing(extra: str) -> str | None:
    try:
        require_extra(extra)
    except UnavailableError as error:
        return str(error)
    return None
