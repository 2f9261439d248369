"""The limits that a head is held to, and their defaults. A lossy file's follow from what export measured of it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ads.heads.accuracy import Metric
from ads.heads.comparison import Sureness
from ads.heads.scoring import Scoring
from ads.measure.budget import OTHERS, drop_keys
from ads.measure.figures import HeadFigures, judged_offsets
from ads.spec.origin import Budget, Stray
from ads.spec.precision import Span

BASELINE = "max_baseline"
STAND_IN = "max_stand_in"
MIN_LOSSY_FRAMES = 16

PARITY_KEYS = ("min_agreement", "min_frame_agreement", "min_class_agreement")
SURE_KEYS = ("min_sure_agreement", "min_sure_frame_agreement", "min_sure_class_agreement")
OBJECT_KEYS = {"lost": "max_lost_objects", "phantom": "max_phantom_objects", "changed": "max_changed_regions"}
OFFSET_KEYS = {"across": "max_shift", "down": "max_shift", "size": "max_size_change", "score": "max_score_change"}
SURENESS_KEYS = ("sure_margin", "min_object_area")
REFERENCE_KEYS = (
    *PARITY_KEYS,
    *SURE_KEYS,
    *OBJECT_KEYS.values(),
    "max_emptied_frames",
    *dict.fromkeys(OFFSET_KEYS.values()),
    "max_flicker",
    "max_late_frames",
)
"""The limits that only a reference can check."""

# For each figure of `Stray`: the key that it sets, and how many times as much other scenes may stray.
_TOLERANCES = {
    "margin": ("sure_margin", 2.5),
    "area": ("min_object_area", 4),
    "changed": ("min_agreement", 18),
    "frame_changed": ("min_frame_agreement", 18),
    "sure_changed": ("min_sure_agreement", 25),
    "sure_frame_changed": ("min_sure_frame_agreement", 25),
    "shift": ("max_shift", 2),
    "size": ("max_size_change", 2),
    "score": ("max_score_change", 2),
    "flicker": ("max_flicker", 4),
}
_CLASS_ROOM = 25
_STAND_IN_ROOM = 12
_STAND_IN_CLASS_FACTOR = 2.5


@dataclass(frozen=True)
class Limits:
    """The limits of a run or of one head, by the keys of the gate file."""

    values: Mapping[str, Any]
    asked: frozenset[str] = frozenset()
    """The file's keys, and `key.class` for its classes. These must be checked, where a default may go unchecked."""

    @property
    def sureness(self) -> Sureness:
        return Sureness(self.values["sure_margin"], self.values["min_object_area"])

    def for_class(self, key: str, name: str) -> float | None:
        table = self.values.get(key, {})
        return table.get(name, table.get(OTHERS))

    def budget(self, metric: Metric, prefix: str = "max") -> Budget:
        mean_key, class_key = drop_keys(metric, prefix)
        classes = {name: points / 100 for name, points in self.values[class_key].items()}
        return Budget(self.values[mean_key] / 100, classes.pop(OTHERS), classes)

    def with_budget(self, budget: Budget, metric: Metric, prefix: str = "max") -> "Limits":
        mean_key, class_key = drop_keys(metric, prefix)
        classes = {name: 100 * drop for name, drop in {OTHERS: budget.each_class, **budget.classes}.items()}
        return replace(self, values={**self.values, mean_key: 100 * budget.overall, class_key: classes})

    def with_table(self, table: Mapping[str, Any], replaces_named: bool = False) -> "Limits":
        """A limit for every class replaces the defaults' named classes, and with `replaces_named` the file's too."""
        values = dict(self.values)
        asked = {*self.asked, *table}
        for key, value in table.items():
            if isinstance(value, dict):
                asked.update(f"{key}.{name}" for name in value)
                earlier = values.get(key, {})
                if OTHERS in value:
                    kept = () if replaces_named else self.asked
                    earlier = {name: limit for name, limit in earlier.items() if f"{key}.{name}" in kept}
                value = earlier | value
            values[key] = value
        return Limits(values, frozenset(asked))


def default_limits(scoring: Scoring, budget: Budget | None = None, stray: Stray | None = None) -> Limits:
    """Without `stray`, each tolerance is at its ceiling. A budget above the usual one raises the ceilings in step."""
    budget = budget or Budget()
    parity = scoring.parity_limits
    values: dict[str, Any] = {
        "min_agreement": parity.overall,
        "min_frame_agreement": parity.frame,
        "min_class_agreement": {OTHERS: parity.each_class},
        "forgive_near_ties": True,
        "max_emptied_frames": 0,
        **dict.fromkeys(OBJECT_KEYS.values(), 0),
    }
    budgets = {"max": budget, BASELINE: Budget(), STAND_IN: budget}
    widening = max(1.0, budget.overall / Budget.overall)

    def tolerance(span: Span, measured: float | None, room: float) -> float:
        ceiling = span.ceiling * widening
        return ceiling if measured is None else min(max(room * measured, span.least), ceiling)

    for figure, span in scoring.tolerances.items():
        if figure in _TOLERANCES:
            key, room = _TOLERANCES[figure]
            allowed = tolerance(span, stray.figures.get(figure) if stray else None, room)
            values[key] = max(1 - allowed, 0.0) if key.endswith("agreement") else allowed
        elif figure == "sure_class_changed":
            measured = {OTHERS: None, **(stray.classes if stray else {})}
            table = {name: max(1 - tolerance(span, share, _CLASS_ROOM), 0.0) for name, share in measured.items()}
            values["min_sure_class_agreement"] = table
        elif figure == "stand_in_drop":
            allowed = tolerance(span, stray.figures.get(figure) if stray else None, _STAND_IN_ROOM)
            budgets[STAND_IN] = Budget(allowed, _STAND_IN_CLASS_FACTOR * allowed)
    values["min_class_agreement"] = {OTHERS: parity.each_class / widening}
    limits = Limits(values)
    for prefix, each in budgets.items():
        limits = limits.with_budget(each, scoring.metric, prefix)
    return limits


def stray_of(figures: HeadFigures, scoring: Scoring, margin: float | None) -> Stray:
    """Return what the card keeps of a sound file's figures, which were measured with the least area allowed."""
    found = {} if margin is None else {"margin": margin}
    classes = {}
    parity = figures.parity_beyond_ties or figures.parity
    if parity is not None:
        found |= {"changed": 1 - parity.agreement, "frame_changed": 1 - parity.worst_frame_agreement}
    if figures.sure_parity is not None:
        sure = figures.sure_parity
        found |= {"sure_changed": 1 - sure.agreement, "sure_frame_changed": 1 - sure.worst_frame_agreement}
        for name, iou in sure.class_iou.items():
            if iou is not None and sure.class_pixels[name] >= scoring.metric.min_labels:
                classes[name] = round(1 - float(iou), 6)
    if figures.stand_in_drop is not None:
        found["stand_in_drop"] = figures.stand_in_drop.overall
    if figures.objects is not None:
        found["area"] = max((each.area for each in figures.objects.listed if each.is_sure), default=0.0)
    for name, _, offset in judged_offsets(figures.offsets, scoring.min_offsets_of_a_class):
        figure = "shift" if name in ("across", "down") else name
        found[figure] = max(abs(offset.mean), found.get(figure, 0.0))
    if figures.motion is not None and figures.motion.flicker is not None:
        found["flicker"] = max(figures.motion.flicker, 0.0)
    return Stray({name: round(float(value), 6) for name, value in found.items() if name in scoring.tolerances}, classes)


def without_figures_of(stray: Stray, failed_keys: Collection[str]) -> Stray:
    """Where a sound file fails a limit that its own figure set, leave that figure out, so that the ceiling holds."""
    keys = set(failed_keys)
    if any(key.startswith((*SURE_KEYS, *SURENESS_KEYS)) for key in keys):
        keys.update(SURENESS_KEYS)
    left_out = {figure for figure, (key, _) in _TOLERANCES.items() if key in keys}
    return replace(stray, figures={name: each for name, each in stray.figures.items() if name not in left_out})


def worst_stray(strays: Sequence[Stray]) -> Stray:
    """Join those of several runtimes."""

    def largest(tables: Sequence[Mapping[str, float]]) -> dict[str, float]:
        names = dict.fromkeys(name for table in tables for name in table)
        return {name: max(table.get(name, 0.0) for table in tables) for name in names}

    return Stray(largest([stray.figures for stray in strays]), largest([stray.classes for stray in strays]))
