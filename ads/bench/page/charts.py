"""The geometry of the page's two charts. The template draws it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ads.bench.figures import metric_of
from ads.bench.report import HeadFigures, Result

_BINS = 80


@dataclass(frozen=True)
class Axis:
    ticks: list[float]

    @classmethod
    def over(cls, low: float, high: float) -> "Axis":
        """From a round number to a round number, in about five steps."""
        rough = max(high - low, 1e-9) / 5
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        first = math.floor(low / step + 1e-9)
        return cls(
            [round(step * index, 12) for index in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]
        )

    def at(self, value: float, start: float, end: float) -> float:
        return round(start + (end - start) * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 1)


@dataclass(frozen=True)
class Scatter:
    measure: str
    points: list[tuple[int, Result, float, float]]
    """The result's place in the report, the result, its median latency and its score."""
    x: Axis
    y: Axis


@dataclass(frozen=True)
class Histograms:
    rows: list[tuple[int, Result, list[tuple[float, float, float]]]]
    """With each bar's start, end and height from 0 to 1."""
    x: Axis
    deadline_ms: float | None


def scatter(results: Sequence[Result], heads: Sequence[HeadFigures]) -> Scatter | None:
    """Plot one head's accuracy against latency; or its parity, for frames without labels."""
    metric = metric_of(heads)
    points = []
    for place, (result, head) in enumerate(zip(results, heads, strict=True)):
        if result.latency_ms and head.accuracy:
            points.append((place, result, result.latency_ms.p50, 100 * head.accuracy.overall))
        elif result.latency_ms and head.parity and metric is None:
            points.append((place, result, result.latency_ms.p50, 100 * head.parity.agreement))
    if not points:
        return None
    scores = [score for _, _, _, score in points]
    x = Axis.over(0, 1.05 * max(latency_ms for _, _, latency_ms, _ in points))
    y = Axis.over(max(min(scores) - 1, 0), min(max(scores) + 1, 100))  # It is never so narrow that rounding shows.
    return Scatter(metric.mean if metric else "parity", points, x, y)


def histograms(results: Sequence[Result]) -> Histograms | None:
    timed = [(place, result, result.latency_ms) for place, result in enumerate(results) if result.latency_ms]
    if not timed:
        return None
    slowest = max(latency.max for _, _, latency in timed)
    deadline_ms = next((1000 / result.deadlines.fps for result in results if result.deadlines), None)
    deadline_ms = deadline_ms if deadline_ms and deadline_ms < 3 * slowest else None
    x = Axis.over(0, max(slowest, deadline_ms or 0))
    rows = []
    for place, result, latency in timed:
        counts, edges = np.histogram(latency.samples, _BINS, (0, x.ticks[-1] * (1 + 1e-9)))
        heights = np.sqrt(counts / counts.max())  # So that one late frame in a thousand still shows.
        rows.append((place, result, [(edges[at], edges[at + 1], heights[at]) for at in np.flatnonzero(counts)]))
    return Histograms(rows, x, deadline_ms)
