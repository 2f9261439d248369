"""The checks of a run's time and memory."""

import math
from collections.abc import Iterator
from operator import attrgetter

from ads.base.arguments import option
from ads.bench.report import Figures, Result
from ads.measure.checks import Check
from ads.measure.head_checks import unchecked
from ads.measure.limits import Limits
from ads.measure.timing import Deadlines

_DEFAULT_MISSED_SHARE = 0.01

# For each key of the gate file: what it bounds, where a result holds that, and how many samples it needs.
_RESOURCES = {
    "max_p50_ms": ("latency p50", "latency_ms.p50", 1),
    "max_p90_ms": ("latency p90", "latency_ms.p90", 10),
    "max_p99_ms": ("latency p99", "latency_ms.p99", 100),
    "max_p999_ms": ("latency p99.9", "latency_ms.p999", 1000),
    "max_latency_ms": ("the longest latency", "latency_ms.max", 1),
    "max_first_frame_ms": ("the first frame", "first_frame_ms", 0),
    "max_load_ms": ("loading", "load_ms", 0),
    "max_cpu_ms": ("CPU time for a frame", "cpu_ms", 0),
    "max_memory_mb": ("peak memory", "peak_memory_mb", 0),
}


def check_resources(figures: Figures, limits: Limits) -> Iterator[Check]:
    """Check a whole run, or the latency of one slice."""
    for key, (title, place, samples) in _RESOURCES.items():
        if key not in limits.values:
            continue
        value = attrgetter(place)(figures)
        limit = limits.values[key]
        if value is not None:
            unit = "MB" if key.endswith("_mb") else "ms"
            verdict = "within" if value <= limit else "over"
            yield Check.of(key, value <= limit, f"{title} is {value:.2f} {unit}, {verdict} {limit:g}")
        elif samples:
            fix = f"Add {option('timed_frames', samples)}" if isinstance(figures, Result) else "Give it more frames"
            yield Check.unchecked(key, f"it needs {samples} samples. {fix}")
        else:
            yield Check.unchecked(key, "this system does not report it")


def check_deadlines(paced: Deadlines | None, limits: Limits) -> list[Check]:
    key = "max_missed_deadlines"
    if paced is None:
        return unchecked([key], limits, f"the frames were not paced. Add {option('fps')}")
    limit = limits.values.get(key, math.floor(_DEFAULT_MISSED_SHARE * paced.frames))
    late = f"{paced.missed} of {paced.frames} frames missed their deadline at {paced.fps:g} a second"
    return [Check.of(key, paced.missed <= limit, f"{late}, and {limit:g} may")]
