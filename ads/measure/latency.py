"""A summary of timings that drops no outlier."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Latency:
    """In milliseconds. A percentile is None unless at least one sample lies beyond it."""

    p50: float
    p90: float | None
    p99: float | None
    p999: float | None
    max: float
    samples: list[float]


def summarise(samples_ms: Sequence[float]) -> Latency:
    """Nearest-rank percentiles, so that each figure is a time that was seen."""
    ordered = sorted(samples_ms)

    def percentile(per_mille: int) -> float | None:
        rank = math.ceil(len(ordered) * per_mille / 1000)
        return ordered[rank - 1] if rank < len(ordered) else None

    return Latency(
        ordered[(len(ordered) - 1) // 2],
        percentile(900),
        percentile(990),
        percentile(999),
        ordered[-1],
        list(samples_ms),
    )
