"""Compares a run with the report of the last release."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ads.bench import gate
from ads.bench.environment import MACHINE_KEYS, Environment
from ads.bench.limits import Limits
from ads.bench.report import Check, Report, Result, read_json
from ads.heads.confusion import mean_of

_LATENCY = "max_baseline_latency_ratio"


def unchecked(limits: Limits, reason: str) -> list[Check]:
    """For each limit against a baseline that the gate file gives."""
    return [Check.unchecked(key, reason) for key in sorted(limits.asked) if "baseline" in key and "." not in key]


@dataclass(frozen=True)
class Baseline:
    path: Path
    report: Report
    environment: Environment
    """This run's."""

    @classmethod
    def read(cls, path: Path, environment: Environment) -> "Baseline":
        return cls(path, read_json(path), environment)

    def earlier(self, result: Result) -> Result | None:
        return next((each for each in self.report.results if each.title == result.title and each.latency_ms), None)

    def check(self, result: Result, limits: Limits) -> Iterator[Check]:
        if (earlier := self.earlier(result)) is None:
            yield from unchecked(limits, f"{self.path} has no such result")
            return
        if earlier.accuracy is not None:
            yield from self._accuracy(earlier, result, limits)
        else:
            yield from (each for each in unchecked(limits, f"{self.path} has no accuracy") if each.name != _LATENCY)
        if self._why_not_timed(earlier, result) is None:
            assert earlier.latency_ms is not None and result.latency_ms is not None
            before, now, limit = earlier.latency_ms.p50, result.latency_ms.p50, limits.max_baseline_latency_ratio
            change = f"latency p50 is {now:.2f} ms, {now / before:.2f} times the baseline's {before:.2f}"
            yield Check.of(_LATENCY, now <= limit * before, f"{change}, and may be {limit:g} times")

    def notes(self, result: Result) -> Iterator[str]:
        if result.latency_ms is None:
            return
        if (earlier := self.earlier(result)) is None:
            yield f"{result.title} was not compared, since {self.path} has no such result."
            return
        if reason := self._why_not_timed(earlier, result):
            yield f"Latency was not compared with {self.path}, since {reason}."
        if earlier.accuracy is None:
            yield f"Accuracy was not compared, since {self.path} was measured without labels."

    def _accuracy(self, earlier: Result, result: Result, limits: Limits) -> Iterator[Check]:
        before, now, key = earlier.accuracy, result.accuracy, "max_baseline_{}_drop_points"
        assert before is not None
        same = (earlier.frames_sha256, earlier.score_threshold) == (result.frames_sha256, result.score_threshold)
        if now is None or not same or before.counts != now.counts:
            other = f"{self.path} was measured on other frames or classes, or at another threshold"
            yield Check.unchecked(
                key.format(mean_of(before.measure).lower()), f"{other}. Bench the last release on these"
            )
            return
        drop = gate.drop_in_accuracy(before, now, limits.max_baseline_class_drop_points)
        yield from gate.check_drops(drop, key, limits, "the baseline")

    def _why_not_timed(self, earlier: Result, result: Result) -> str | None:
        if differing := [key for key in MACHINE_KEYS if self.report.environment.get(key) != self.environment[key]]:
            return f"it is from another machine (its {' and '.join(differing)} differ)"
        ways = [
            (each.in_use and (each.in_use.device, each.in_use.threads), each.deadlines and each.deadlines.fps)
            for each in (earlier, result)
        ]
        return None if ways[0] == ways[1] else "it was timed on another device, with other threads or at another --fps"
