"""The geometry of the page's two charts. The template draws it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ads.bench.figures import measure_of
from ads.bench.report import Result
from ads.heads.confusion import mean_of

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


def scatter(results: Sequence[Result]) -> Scatter | None:
    """Accuracy against latency; or parity, for frames without labels."""
    labelled = any(result.accuracy for result in results)
    scores = [
        (each.accuracy and each.accuracy.overall) if labelled else (each.parity and each.parity.agreement)
        for each in results
    ]
    points = [
        (place, result, result.latency_ms.p50, 100 * score)
        for place, (result, score) in enumerate(zip(results, scores, strict=True))
        if result.latency_ms and isinstance(score, float)
    ]
    if not points:
        return None
    low, high = min(point[3] for point in points), max(point[3] for point in points)
    y = Axis.over(max(low - 1, 0), min(high + 1, 100))  # Never so narrow that rounding looks like a gap.
    return Scatter(
        mean_of(measure_of(results)) if labelled else "parity",
        points,
        Axis.over(0, 1.05 * max(each[2] for each in points)),
        y,
    )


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
