"""The checks that decide a run."""

import math
from collections.abc import Iterator, Sequence
from operator import attrgetter

from ads.base.text import percent
from ads.bench.limits import OTHERS, Limits, PerClass
from ads.bench.report import Check, Result
from ads.heads.confusion import Accuracy, mean_of
from ads.heads.parity import Parity
from ads.measure.budget import MIN_TO_JUDGE, Cost, cost
from ads.spec.card import Budget

PARITY_CHECKS = ("min_agreement", "min_frame_agreement", "min_class_agreement")

# To judge a class by, at FP32 or FP16 and at INT8. Rounding that moves one pooling winner moves a few dozen pixels.
_MIN_DIFFERING = {"pixels": (100, MIN_TO_JUDGE["IoU"]), "boxes": (2, 10)}
_DEFAULT_MISSED_SHARE = 0.01
_NO_LABELS = "the frames have no labels. Give a dataset as --data"

# For each key of the gate file: what it bounds, where a result holds that, and why it may be missing.
_BOUNDS = {
    "min_miou": ("mIoU", "accuracy.miou", _NO_LABELS),
    "min_pixel_accuracy": ("pixel accuracy", "accuracy.pixel_accuracy", _NO_LABELS),
    "min_ap": ("AP", "accuracy.ap", _NO_LABELS),
    "min_ap50": ("AP50", "accuracy.ap50", _NO_LABELS),
    "max_p50_ms": ("latency p50", "latency_ms.p50", ""),
    "max_p90_ms": ("latency p90", "latency_ms.p90", "it needs 10 samples. Add --timed-frames 10"),
    "max_p99_ms": ("latency p99", "latency_ms.p99", "it needs 100 samples. Add --timed-frames 100"),
    "max_p999_ms": ("latency p99.9", "latency_ms.p999", "it needs 1000 samples. Add --timed-frames 1000"),
    "max_latency_ms": ("the longest latency", "latency_ms.max", ""),
    "max_first_frame_ms": ("the first frame", "first_frame_ms", ""),
    "max_load_ms": ("loading", "load_ms", ""),
    "max_cpu_ms": ("CPU time for a frame", "cpu_ms", ""),
    "max_memory_mb": ("peak memory", "peak_memory_mb", "this system does not report it"),
}


def check(result: Result, limits: Limits) -> list[Check]:
    """The CRF changes masks on purpose, so there only the limits on accuracy and time apply."""
    sameness = [] if "crf" in result.options else [*_parity(result, limits), *_drops(result, limits)]
    return [*sameness, *_bounds(result, limits), *_class_scores(result, limits), *_deadlines(result, limits)]


def drop_in_accuracy(before: Accuracy, after: Accuracy, limits: PerClass, rare_in_mean: bool = False) -> Cost:
    named = {name: limit for name, limit in limits.items() if name != OTHERS}
    return cost(before, after, Budget(classes=named), rare_in_mean)


def check_drops(drop: Cost, key: str, limits: Limits, against: str) -> Iterator[Check]:
    """In points. `key` is the gate file's, with {} for "miou", "ap" or "class"."""
    mean = mean_of(drop.measure)
    max_mean, max_class = (getattr(limits, key.format(kind)) for kind in (mean.lower(), "class"))

    def against_limit(name: str, fraction: float, limit: float) -> tuple[bool, str]:
        change = f"drops by {100 * fraction:.2f}" if fraction >= 0 else f"gains {-100 * fraction:.2f}"
        fits = 100 * fraction <= limit + 1e-9
        return fits, f"{name} {change} points against {against}, {'within' if fits else 'over'} its budget of {limit:g}"

    yield Check.of(key.format(mean.lower()), *against_limit(mean, drop.overall, max_mean))
    for name, fraction in drop.classes.items():
        if fraction is not None:
            limit = max_class.get(name, max_class[OTHERS])
            yield Check.of(f"{key.format('class')}.{name}", *against_limit(f"{name} {drop.measure}", fraction, limit))
        elif f"{key.format('class')}.{name}" in limits.asked:
            yield Check.unchecked(f"{key.format('class')}.{name}", f"these frames show no {name}")


def _parity(result: Result, limits: Limits) -> Iterator[Check]:
    parity = (limits.forgive_near_ties and result.parity_beyond_ties) or result.parity
    if parity is None:
        asked = [key for key in PARITY_CHECKS if key in limits.asked]
        yield from (Check.unchecked(key, "there is no reference. Give --reference") for key in asked)
        return
    if parity.trivial:
        message = f"the reference {parity.trivial}, so parity proves nothing. Use trained weights and real frames"
        yield Check.of("reference is not trivial", False, message)
    ties = ""
    if result.near_ties and parity is result.parity_beyond_ties:
        ties = f" ({result.near_ties:.3%} that differ at near-ties count as equal)"
    for key, where, value in (
        ("min_agreement", "", parity.agreement),
        ("min_frame_agreement", f" in {parity.worst_frame}", parity.worst_frame_agreement),
    ):
        fits = value >= (limit := getattr(limits, key))
        verdict = f"{'at least' if fits else 'below'} {limit:.3%}{ties * (not where)}"
        yield Check.of(key, fits, f"{percent(value)} of {parity.unit} agree{where}, {verdict}")
    yield from _class_parity(parity, limits, result.variant)


def _class_parity(parity: Parity, limits: Limits, variant: str) -> Iterator[Check]:
    for name, iou in parity.class_iou.items():
        key, differing = f"min_class_agreement.{name}", parity.class_differing_pixels[name]
        limit = limits.min_class_agreement.get(name, limits.min_class_agreement[OTHERS])
        is_judged = differing >= _MIN_DIFFERING[parity.unit][variant == "int8"]
        if iou is None and is_judged and variant != "int8":
            yield Check.of(
                key, False, f"{name} appears on {differing} {parity.unit}, and the reference never predicts it"
            )
        elif iou is None:
            yield from [Check.unchecked(key, f"the reference predicts no {name} here")] * (key in limits.asked)
        elif iou >= limit:
            yield Check.of(key, True, f"{name} overlaps the reference's by {percent(iou)}, at least {limit:.3%}")
        elif is_judged or key in limits.asked:
            state = "is lost: it overlaps" if iou < 0.1 else "overlaps"
            rival = f"and is mostly confused with {parity.class_confused_with[name]}"
            yield Check.of(key, False, f"{name} {state} the reference's by {percent(iou)}, below {limit:.3%}, {rival}")


def _drops(result: Result, limits: Limits) -> Iterator[Check]:
    key = "max_{}_drop_points"
    if (drop := result.accuracy_drop) is not None:
        yield from check_drops(drop, key, limits, "FP32")
        return
    lacking = "there is no reference. Give --reference" if result.accuracy else _NO_LABELS
    yield from (
        Check.unchecked(each, lacking) for each in map(key.format, ("miou", "ap", "class")) if each in limits.asked
    )


def _bounds(result: Result, limits: Limits) -> Iterator[Check]:
    for key, (title, place, lacking) in _BOUNDS.items():
        if (limit := getattr(limits, key)) is None:
            continue
        value = attrgetter(place)(result) if getattr(result, place.partition(".")[0]) is not None else None
        if value is None:
            yield Check.unchecked(key, lacking)
        elif key.startswith("min_"):
            yield _at_least(key, title, value, limit)
        else:
            unit = "MB" if key.endswith("_mb") else "ms"
            verdict = "within" if value <= limit else "over"
            yield Check.of(key, value <= limit, f"{title} is {value:.2f} {unit}, {verdict} {limit:g}")


def _at_least(key: str, title: str, value: float, limit: float) -> Check:
    shown = math.floor(value * 1e4) / 1e4
    return Check.of(
        key, value >= limit, f"{title} is {shown:.4f}, {'at least' if value >= limit else 'below'} {limit:g}"
    )


def _class_scores(result: Result, limits: Limits) -> Iterator[Check]:
    for title in ("IoU", "AP", "precision"):
        wanted, accuracy = getattr(limits, stem := f"min_class_{title.lower()}"), result.accuracy
        if accuracy is None:
            yield from [Check.unchecked(stem, _NO_LABELS)] * bool(wanted)
            continue
        for name, score in getattr(accuracy, stem.removeprefix("min_")).items():
            if (limit := wanted.get(name, wanted.get(OTHERS))) is not None and accuracy.counts[name]:
                yield _at_least(f"{stem}.{name}", f"{name} {title}", score or 0.0, limit)
            elif name in wanted:
                yield Check.unchecked(f"{stem}.{name}", f"these frames show no {name}")


def _deadlines(result: Result, limits: Limits) -> Iterator[Check]:
    key, limit = "max_missed_deadlines", limits.max_missed_deadlines
    if (paced := result.deadlines) is not None:
        limit = math.floor(_DEFAULT_MISSED_SHARE * paced.frames) if limit is None else limit
        late = f"{paced.missed} of {paced.frames} frames missed their deadline at {paced.fps:g} a second"
        yield Check.of(key, paced.missed <= limit, f"{late}, and {limit:g} may")
    elif limit is not None:
        yield Check.unchecked(key, "the frames were not paced. Add --fps")


def _some(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def notes(results: Sequence[Result]) -> list[str]:
    """What the verdict does not cover."""
    found = []
    for result in results:
        if result.parity and (absent := [name for name, iou in result.parity.class_iou.items() if iou is None]):
            found.append(f"Unchecked, since the reference never predicts them: {_some(absent)}.")
        if result.variant == "int8" and result.latency_ms and not (result.accuracy_drop or "crf" in result.options):
            lacking = "there is neither a reference nor an FP32 result" if result.accuracy else "there are no labels"
            found.append(f"INT8's accuracy budget was not checked, since {lacking}.")
        if result.accuracy_drop and None in (drops := result.accuracy_drop.classes).values():
            found.append(f"Too few labels to judge: {_some([name for name in drops if drops[name] is None])}.")
        if result.variant == "fp16" and result.in_use and result.in_use.precision != "fp16":
            found.append(f"{result.runtime} computed the fp16 file in {result.in_use.precision}, unlike a GPU.")
    return list(dict.fromkeys(found))
