"""Which checks hold in a slice, and with which limits."""

from collections.abc import Iterable

from ads.heads.accuracy import Metric
from ads.heads.scoring import Scoring
from ads.measure.budget import OTHERS, drop_keys
from ads.measure.checks import Check
from ads.measure.figures import HeadFigures
from ads.measure.limits import MIN_LOSSY_FRAMES, SURENESS_KEYS, Limits
from ads.spec.precision import FP32

_MIN_EXACT_FRAMES = 8
_DROP_ROOM = 3  # A slice has fewer frames than the set that the budget was met on, and harder ones.


def slice_defaults(defaults: Limits, whole: Limits, metric: Metric) -> Limits:
    """A limit of the whole set that is looser than its default loosens each slice's. A stricter one changes none."""
    values = dict(defaults.values)
    for key in ("forgive_near_ties", *SURENESS_KEYS):
        values[key] = whole.values[key]
    for key in ("min_agreement", "min_sure_agreement"):
        if key in values:
            values[key] = min(values[key], whole.values[key])
    mean_key = drop_keys(metric)[0]
    values[mean_key] = _DROP_ROOM * max(values[mean_key], whole.values[mean_key])
    return Limits(values)


def held_in_slice(
    checks: Iterable[Check], figures: HeadFigures, all_frames: int, scoring: Scoring, limits: Limits
) -> list[Check]:
    """Keep the checks that were stated for the slice. Parity and the drop hold too where it is large enough to tell."""
    least_frames = _MIN_EXACT_FRAMES if scoring.precision is FP32 else MIN_LOSSY_FRAMES
    by_default = set()
    if least_frames <= figures.frames < all_frames:
        by_default = {"min_agreement", "min_sure_agreement"}
        if figures.labelled_frames >= least_frames:
            by_default.add(drop_keys(scoring.metric)[0])

    def holds(check: Check) -> bool:
        table_key, dot, _ = check.name.partition(".")
        return check.name in {*by_default, *limits.asked} or (bool(dot) and f"{table_key}.{OTHERS}" in limits.asked)

    return [check for check in checks if holds(check) or check.outcome == "unchecked"]
