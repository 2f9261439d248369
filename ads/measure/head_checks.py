"""The checks of one head's figures against its limits. Export judges a lossy file by these, as the gate does."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from ads.base.arguments import option
from ads.base.text import counted, percent, some_of
from ads.heads.accuracy import Metric
from ads.heads.parity import Parity
from ads.heads.scoring import Scoring
from ads.measure.budget import Cost, check_budget, cost_of, drop_keys, stand_in_cost
from ads.measure.checks import ENOUGH_FRAMES, VARIED_REFERENCE, Check, check_parity
from ads.measure.figures import HeadFigures, Motion, Objects, Offset, Recall, judged_offsets
from ads.measure.limits import MIN_LOSSY_FRAMES, OBJECT_KEYS, OFFSET_KEYS, REFERENCE_KEYS, STAND_IN, SURE_KEYS, Limits
from ads.spec.precision import FP32

_LOST_BELOW = 0.1
_NAMED_IN_A_MESSAGE = 3
_CHANCE_DEVIATIONS = 3
_LATE_DEVIATIONS = 1.5  # Fewer, since a sound answer shares its own frame's noise with the reference's.
_LATE_BY_CHANCE = 6
_MIN_SCORES = 8  # Sound INT8 can double one box's score, so a frame is judged by itself only if it has this many.
_NO_MARGINS = "there is no reference with margins. Save it again, or use the source"
_OFFSET_WORDS = {
    "across": ("shifted right", "shifted left"),
    "down": ("shifted down", "shifted up"),
    "size": ("too large", "too small"),
    "score": ("scored too high", "scored too low"),
}


def unchecked(keys: Iterable[str], limits: Limits, reason: str) -> list[Check]:
    """Return a check that could not be made for each of these keys that the gate file has."""
    return [Check.unchecked(key, reason) for key in keys if key in limits.asked]


def no_labels() -> str:
    return (
        f"the frames have no labels for it. Give a dataset as {option('data')}, "
        f"or name one for each head in a file for {option('describe')}"
    )


def no_reference() -> str:
    return f"there is no reference. Give {option('reference')}"


def with_drop(figures: HeadFigures, scoring: Scoring, limits: Limits) -> HeadFigures:
    """Add what the head loses against the reference: on its labels, or else on the reference's clear answers."""
    if figures.stand_in_accuracy is not None:
        budget = limits.budget(scoring.metric, STAND_IN)
        figures = replace(figures, stand_in_drop=stand_in_cost(figures.stand_in_accuracy, budget))
    if figures.reference_accuracy is None or figures.accuracy is None:
        return figures
    drop = cost_of(figures.reference_accuracy, figures.accuracy, limits.budget(scoring.metric))
    return replace(figures, accuracy_drop=drop)


def check_evidence(figures: HeadFigures, scoring: Scoring) -> list[Check]:
    """Check that these frames can tell a sound file from a broken one."""
    checks = []
    trivial = figures.parity and scoring.why_trivial(figures.parity)
    if trivial:
        reason = f"the reference {trivial}, so parity proves nothing. Use trained weights, and frames that show more"
        checks.append(Check.unchecked(VARIED_REFERENCE, reason))
    if scoring.precision is not FP32:
        checks += check_frame_count(figures.labelled_frames or figures.frames)
    return checks


def check_frame_count(frames: int) -> list[Check]:
    if frames >= MIN_LOSSY_FRAMES:
        return []
    reason = f"a lossy file is judged on at least {MIN_LOSSY_FRAMES} frames, and this one has {frames}"
    return [Check.unchecked(ENOUGH_FRAMES, f"{reason}. Give more as {option('data')}")]


def check_against_reference(figures: HeadFigures, scoring: Scoring, limits: Limits) -> list[Check]:
    """`figures` has been through `with_drop`. The checks that say most about a cause come first."""
    if figures.parity is None or figures.objects is None:
        checks = unchecked(REFERENCE_KEYS, limits, no_reference())
    else:
        checks = [
            *_motion(figures.motion, limits),
            *_offsets(figures.offsets, figures.parity.unit, scoring, limits),
            *_objects(figures.objects, limits),
            *_parity(figures, figures.parity, scoring, limits),
            *_sure_parity(figures.sure_parity, scoring, limits),
        ]
    if figures.accuracy is None:
        checks += unchecked(drop_keys(scoring.metric), limits, no_labels())
    elif figures.accuracy_drop is None:
        checks += unchecked(drop_keys(scoring.metric), limits, no_reference())
    else:
        checks += check_drop(figures.accuracy_drop, scoring.metric, limits, "FP32")
    if figures.stand_in_drop is not None:
        checks += check_drop(figures.stand_in_drop, scoring.metric, limits, "FP32's clear answers", STAND_IN)
    elif figures.accuracy is None and scoring.precision is not FP32:
        checks += unchecked(drop_keys(scoring.metric, STAND_IN), limits, _NO_MARGINS)
    return checks


def check_drop(drop: Cost, metric: Metric, limits: Limits, against: str, prefix: str = "max") -> list[Check]:
    checks = check_budget(drop, limits.budget(metric, prefix), metric, against, prefix)
    class_key = drop_keys(metric, prefix)[1]
    for name, fraction in drop.classes.items():
        if fraction is None:
            checks += unchecked([f"{class_key}.{name}"], limits, f"these frames show no {name}")
    return checks


def _parity(figures: HeadFigures, parity: Parity, scoring: Scoring, limits: Limits) -> Iterator[Check]:
    forgives = limits.values["forgive_near_ties"] and figures.parity_beyond_ties is not None
    parity = figures.parity_beyond_ties if forgives and figures.parity_beyond_ties else parity
    overall, worst_frame = check_parity(parity, limits.values["min_agreement"], limits.values["min_frame_agreement"])
    if forgives and figures.near_ties:
        ties = f"{figures.near_ties:.3%} that differ at near-ties count as equal"
        overall = replace(overall, message=f"{overall.message} ({ties})")
    yield overall
    yield worst_frame
    for name in parity.class_iou:
        yield from _class_parity("min_class_agreement", name, parity, scoring, limits)


def _sure_parity(parity: Parity | None, scoring: Scoring, limits: Limits) -> list[Check]:
    if parity is None:
        return unchecked(SURE_KEYS, limits, _NO_MARGINS)
    values = limits.values
    overall_key, frame_key, class_key = SURE_KEYS
    found = check_parity(parity, values.get(overall_key, 0.0), values.get(frame_key, 0.0), sure=True)
    checks = [check for check in found if check.name in values]
    if class_key in values:
        for name in parity.class_iou:
            checks += _class_parity(class_key, name, parity, scoring, limits)
    return checks


def _class_parity(table_key: str, name: str, parity: Parity, scoring: Scoring, limits: Limits) -> list[Check]:
    key = f"{table_key}.{name}"
    iou = parity.class_iou[name]
    differing = parity.class_differing_pixels[name]
    is_judged = differing >= scoring.min_differing
    if iou is None:
        if is_judged and not scoring.precision.is_quantised:
            message = f"{name} appears on {differing} {parity.unit}, and the reference never predicts it"
            return [Check.of(key, False, message, [parity.worst_frame])]
        return unchecked([key], limits, f"the reference predicts no {name} here")
    limit = limits.for_class(table_key, name) or 0.0
    overlap = f"the reference's{', where that is sure,' if table_key in SURE_KEYS else ''} by {percent(iou)}"
    if iou >= limit:
        return [Check.of(key, True, f"{name} overlaps {overlap}, at least {limit:.3%}")]
    if not is_judged and key not in limits.asked:
        return []
    state = "is lost: it overlaps" if iou < _LOST_BELOW else "overlaps"
    rival = f"is mostly confused with {parity.class_confused_with[name]}"
    return [Check.of(key, False, f"{name} {state} {overlap}, below {limit:.3%}, and {rival}", [parity.worst_frame])]


def _objects(objects: Objects, limits: Limits) -> Iterator[Check]:
    titles = {"lost": "lost object", "phantom": "phantom", "changed": "changed region"}
    for mismatch_type, key in OBJECT_KEYS.items():
        count = objects.sure.get(mismatch_type, 0)
        listed = [each for each in objects.listed if each.is_sure and each.type == mismatch_type]
        message = (
            f"{counted(count, titles[mismatch_type])} where the reference is sure (the limit is {limits.values[key]:g})"
        )
        if listed:
            # One of each class comes first, since a large class would otherwise hide the others.
            firsts = {each.class_name: each for each in reversed(listed)}
            shown = list(dict.fromkeys([*sorted(firsts.values(), key=listed.index), *listed]))
            named = shown[: max(_NAMED_IN_A_MESSAGE, min(len(firsts), 2 * _NAMED_IN_A_MESSAGE))]
            message += ": " + "; ".join(each.in_words() for each in named)
        yield Check.of(key, count <= limits.values[key], message, [each.frame for each in listed])
    limit = limits.values["max_emptied_frames"]
    if objects.emptied_frames or "max_emptied_frames" in limits.asked:
        frames = objects.first_emptied_frames
        message = f"no box is found in {counted(objects.emptied_frames, 'frame')} where the reference has several"
        listing = f": {some_of(frames, _NAMED_IN_A_MESSAGE)}" if frames else ""
        yield Check.of(
            "max_emptied_frames",
            objects.emptied_frames <= limit,
            f"{message} (the limit is {limit:g}){listing}",
            frames,
        )


@dataclass(frozen=True)
class _OffsetError:
    subject: str
    measure: str
    mean: float
    allowed: float
    frame: str
    where: str = ""

    @property
    def excess(self) -> float:
        return abs(self.mean) - self.allowed


def _offsets(offsets: Mapping[str, Offset], unit: str, scoring: Scoring, limits: Limits) -> Iterator[Check]:
    """The mean over all frames is judged first, and then the worst frame, which may be off by twice as much."""
    judged = list(judged_offsets(offsets, scoring.min_offsets_of_a_class))
    for key in dict.fromkeys(OFFSET_KEYS.values()):
        of_key = [each for each in judged if OFFSET_KEYS[each[0]] == key]
        if key not in limits.values or not of_key:
            yield from unchecked([key], limits, "these answers have nothing to measure it on")
            continue
        limit = limits.values[key]
        overall = []
        in_one_frame = []
        for measure, class_name, offset in of_key:
            subject = f"the objects of the class {class_name}" if class_name else f"the {unit}"
            frame = offset.worst_frame
            overall.append(_OffsetError(subject, measure, offset.mean, _with_chance(limit, offset.count), frame))
            is_noise = scoring.precision.is_quantised and measure == "score" and offset.worst_frame_count < _MIN_SCORES
            if not class_name and not is_noise:
                allowed = _with_chance(2 * limit, offset.worst_frame_count)
                in_one_frame.append(
                    _OffsetError(subject, measure, offset.worst_frame_mean, allowed, frame, f" in {frame}")
                )
        error = max(overall, key=lambda each: each.excess)
        worst = max(in_one_frame, key=lambda each: each.excess, default=error)
        if error.excess <= 0 < worst.excess:
            error = worst
        words = _OFFSET_WORDS[error.measure][0 if error.mean > 0 else 1]
        message = f"{error.subject} are {words}{error.where} by {abs(error.mean):.3f} on average"

        yield Check.of(key, error.excess <= 0, f"{message} (the limit is {error.allowed:.3f})", [error.frame])


def _with_chance(limit: float, count: int) -> float:
    """Widen the limit of a mean by what chance explains, which shrinks with the root of the count."""
    return limit * (1 + _CHANCE_DEVIATIONS / math.sqrt(count))


def _motion(motion: Motion | None, limits: Limits) -> Iterator[Check]:
    if motion is None or motion.flicker is None:
        yield from unchecked(
            ["max_flicker"], limits, "no two frames are consecutive. Give a video, or its frames in order"
        )
    else:
        limit = limits.values["max_flicker"]
        message = f"{max(motion.flicker, 0):.3%} of the answer flickers from frame to frame beyond the reference's"
        yield Check.of("max_flicker", motion.flicker <= limit, f"{message} (the limit is {limit:.3%})")
    if motion is not None:
        # Where nothing moves, noise makes at most half of the frames look late.
        decided = motion.late_frames + motion.timely_frames
        by_chance = max(math.floor(decided / 2 + _LATE_DEVIATIONS * math.sqrt(decided) / 2), _LATE_BY_CHANCE)
        limit = limits.values.get("max_late_frames", by_chance)
        late = f"{motion.late_frames} of {decided} answers are one frame late"
        message = f"{late}: nearer to the reference's for the frame before"
        yield Check.of("max_late_frames", motion.late_frames <= limit, f"{message} (the limit is {limit:g})")


def check_accuracy(figures: HeadFigures, metric: Metric, limits: Limits) -> list[Check]:
    """Check one head's accuracy against the floors that the gate file gives."""
    accuracy = figures.accuracy
    if accuracy is None:
        keys = [f"min_{member}" for member in (*metric.floors, *metric.class_floors, "class_recall")]
        return unchecked(keys, limits, no_labels())
    checks = []
    for member, title in metric.floors.items():
        key = f"min_{member}"
        if key in limits.values:
            checks.append(_at_least(key, title, getattr(accuracy, member), limits.values[key]))
    tables = {f"min_{member}": (title, getattr(accuracy, member)) for member, title in metric.class_floors.items()}
    recall = {name: share_found(sizes.values()) for name, sizes in figures.object_recall.items()}
    for table_key, (title, scores) in {**tables, "min_class_recall": ("recall of objects", recall)}.items():
        for name, count in accuracy.counts.items():
            limit = limits.for_class(table_key, name)
            if limit is not None and count and name in scores:
                checks.append(_at_least(f"{table_key}.{name}", f"{name} {title}", scores[name] or 0.0, limit))
            else:
                checks += unchecked([f"{table_key}.{name}"], limits, f"these frames show no {name}")
    return checks


def share_found(recalls: Collection[Recall]) -> float:
    return sum(each.found for each in recalls) / sum(each.labelled for each in recalls)


def _at_least(key: str, title: str, value: float, limit: float) -> Check:
    shown = math.floor(value * 1e4) / 1e4
    verdict = "at least" if value >= limit else "below"
    return Check.of(key, value >= limit, f"{title} is {shown:.4f}, {verdict} {limit:g}")
