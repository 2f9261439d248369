"""The checks that decide a run."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter

from ads.base.arguments import option
from ads.base.text import percent, some_of
from ads.bench.limits import PARITY_KEYS, Limits
from ads.bench.report import HeadFigures, Result
from ads.heads.accuracy import Accuracy, Metric
from ads.heads.parity import Parity
from ads.heads.scoring import Scoring
from ads.measure.budget import Cost, check_budget, drop_keys
from ads.measure.checks import Check, check_parity
from ads.measure.timing import Deadlines

_DEFAULT_MISSED_SHARE = 0.01
_LOST_BELOW = 0.1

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


def check_against_reference(figures: HeadFigures, scoring: Scoring, limits: Limits) -> list[Check]:
    """Check one head against the reference."""
    checks = list(_parity(figures, scoring, limits))
    if figures.accuracy_drop is not None:
        return checks + check_drop(figures.accuracy_drop, scoring.metric, limits, "FP32")
    lacking = _no_reference() if figures.accuracy else _no_labels()
    return checks + unchecked(drop_keys(scoring.metric), limits, lacking)


def check_drop(drop: Cost, metric: Metric, limits: Limits, against: str, prefix: str = "max") -> list[Check]:
    checks = check_budget(drop, limits.budget(metric, prefix), metric, against, prefix)
    class_key = drop_keys(metric, prefix)[1]
    for name, fraction in drop.classes.items():
        if fraction is None:
            checks += unchecked([f"{class_key}.{name}"], limits, f"these frames show no {name}")
    return checks


def unchecked(keys: Iterable[str], limits: Limits, reason: str) -> list[Check]:
    """Return a check that could not be made for each of these keys that the gate file has."""
    return [Check.unchecked(key, reason) for key in keys if key in limits.asked]


def _no_labels() -> str:
    return (
        f"the frames have no labels for it. Give a dataset as {option('data')}, "
        f"or name one for each head in a file for {option('describe')}"
    )


def _no_reference() -> str:
    return f"there is no reference. Give {option('reference')}"


def _parity(figures: HeadFigures, scoring: Scoring, limits: Limits) -> Iterator[Check]:
    forgives = limits.values["forgive_near_ties"] and figures.parity_beyond_ties is not None
    parity = figures.parity_beyond_ties if forgives else figures.parity
    if parity is None:
        yield from unchecked(PARITY_KEYS, limits, _no_reference())
        return
    trivial = scoring.why_trivial(parity)
    if trivial:
        message = f"the reference {trivial}, so parity proves nothing. Use trained weights and real frames"
        yield Check.of("reference is not trivial", False, message)
    overall, worst_frame = check_parity(parity, limits.values["min_agreement"], limits.values["min_frame_agreement"])
    if forgives and figures.near_ties:
        ties = f"{figures.near_ties:.3%} that differ at near-ties count as equal"
        overall = replace(overall, message=f"{overall.message} ({ties})")
    yield overall
    yield worst_frame
    for name in parity.class_iou:
        yield from _class_parity(name, parity, scoring, limits)


def _class_parity(name: str, parity: Parity, scoring: Scoring, limits: Limits) -> list[Check]:
    key = f"min_class_agreement.{name}"
    iou = parity.class_iou[name]
    differing = parity.class_differing_pixels[name]
    is_judged = differing >= scoring.min_differing
    if iou is None:
        if is_judged and not scoring.precision.is_quantised:
            message = f"{name} appears on {differing} {parity.unit}, and the reference never predicts it"
            return [Check.of(key, False, message)]
        return unchecked([key], limits, f"the reference predicts no {name} here")
    limit = limits.for_class("min_class_agreement", name) or 0.0
    if iou >= limit:
        return [Check.of(key, True, f"{name} overlaps the reference's by {percent(iou)}, at least {limit:.3%}")]
    if not is_judged and key not in limits.asked:
        return []
    state = "is lost: it overlaps" if iou < _LOST_BELOW else "overlaps"
    rival = f"is mostly confused with {parity.class_confused_with[name]}"
    return [Check.of(key, False, f"{name} {state} the reference's by {percent(iou)}, below {limit:.3%}, and {rival}")]


def check_accuracy(accuracy: Accuracy | None, metric: Metric, limits: Limits) -> list[Check]:
    """Check one head's accuracy against the floors that the gate file gives."""
    if accuracy is None:
        return unchecked([f"min_{member}" for member in (*metric.floors, *metric.class_floors)], limits, _no_labels())
    checks = []
    for member, title in metric.floors.items():
        key = f"min_{member}"
        if key in limits.values:
            checks.append(_at_least(key, title, getattr(accuracy, member), limits.values[key]))
    for member, title in metric.class_floors.items():
        for name, score in getattr(accuracy, member).items():
            key = f"min_{member}.{name}"
            limit = limits.for_class(f"min_{member}", name)
            if limit is not None and accuracy.counts[name]:
                checks.append(_at_least(key, f"{name} {title}", score or 0.0, limit))
            else:
                checks += unchecked([key], limits, f"these frames show no {name}")
    return checks


def _at_least(key: str, title: str, value: float, limit: float) -> Check:
    shown = math.floor(value * 1e4) / 1e4
    verdict = "at least" if value >= limit else "below"
    return Check.of(key, value >= limit, f"{title} is {shown:.4f}, {verdict} {limit:g}")


def check_resources(result: Result, limits: Limits) -> Iterator[Check]:
    """Check the time and the memory of the whole run."""
    for key, (title, place, samples) in _RESOURCES.items():
        if key not in limits.values:
            continue
        value = attrgetter(place)(result)
        limit = limits.values[key]
        if value is not None:
            unit = "MB" if key.endswith("_mb") else "ms"
            verdict = "within" if value <= limit else "over"
            yield Check.of(key, value <= limit, f"{title} is {value:.2f} {unit}, {verdict} {limit:g}")
        elif samples:
            yield Check.unchecked(key, f"it needs {samples} samples. Add {option('timed_frames', samples)}")
        else:
            yield Check.unchecked(key, "this system does not report it")
    yield from _deadlines(result.deadlines, limits)


def _deadlines(paced: Deadlines | None, limits: Limits) -> list[Check]:
    key = "max_missed_deadlines"
    if paced is None:
        return unchecked([key], limits, f"the frames were not paced. Add {option('fps')}")
    limit = limits.values.get(key, math.floor(_DEFAULT_MISSED_SHARE * paced.frames))
    late = f"{paced.missed} of {paced.frames} frames missed their deadline at {paced.fps:g} a second"
    return [Check.of(key, paced.missed <= limit, f"{late}, and {limit:g} may")]


def head_notes(figures: HeadFigures, needs_drop: bool) -> Iterator[str]:
    """Say what the verdict on one head does not cover. `needs_drop` is set for a file that has a budget."""
    if figures.parity is not None:
        absent = [name for name, iou in figures.parity.class_iou.items() if iou is None]
        if absent:
            yield f"Unchecked, since the reference never predicts them: {some_of(absent)}."
    if figures.accuracy_drop is not None:
        rare = [name for name, drop in figures.accuracy_drop.classes.items() if drop is None]
        if rare:
            yield f"Too few labels to judge: {some_of(rare)}."
    elif needs_drop:
        lacking = "there is neither a reference nor an FP32 result" if figures.accuracy else "there are no labels"
        yield f"INT8's accuracy budget was not checked, since {lacking}."
