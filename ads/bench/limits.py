"""The gate's limits: the defaults, and the TOML file that changes them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from ads.artifact.model_file import VARIANTS
from ads.base.errors import InputError
from ads.base.settings_file import read_toml, with_known_keys
from ads.heads.parity import MIN_AGREEMENT, MIN_FP16_AGREEMENT, frame_limit_for
from ads.spec.card import Budget, Task

OTHERS = "*"
"""In a table of classes, each class that it does not name."""

PerClass = Mapping[str, float]

# Overall, in the worst frame, and for each class. Sound INT8 graphs agree on 87 to 99% of pixels, so there parity only
# tells a broken file. A frame may have one box, so at a lower precision none is judged by itself.
_PARITY = {
    "segmentation": {
        "fp32": (MIN_AGREEMENT, frame_limit_for(MIN_AGREEMENT), 0.98),
        "fp16": (MIN_FP16_AGREEMENT, frame_limit_for(MIN_FP16_AGREEMENT), 0.8),
        "int8": (0.8, 0.5, 0.25),
    },
    "detection": {"fp32": (MIN_AGREEMENT, 0.99, 0.98), "fp16": (0.95, 0.0, 0.8), "int8": (0.7, 0.0, 0.25)},
}
_OF_THE_OTHER_TASK = {"segmentation": r".*_ap(50)?(_.*)?|.*precision", "detection": r".*(iou|pixel).*"}


@dataclass(frozen=True)
class Limits:
    """Each field but `asked` is a key of the gate file."""

    min_agreement: float
    min_frame_agreement: float
    min_class_agreement: PerClass
    max_miou_drop_points: float
    max_ap_drop_points: float
    max_class_drop_points: PerClass
    forgive_near_ties: bool = True
    min_miou: float | None = None
    min_pixel_accuracy: float | None = None
    min_class_iou: PerClass = field(default_factory=dict)
    min_ap: float | None = None
    min_ap50: float | None = None
    min_class_ap: PerClass = field(default_factory=dict)
    min_class_precision: PerClass = field(default_factory=dict)
    max_p50_ms: float | None = None
    max_p90_ms: float | None = None
    max_p99_ms: float | None = None
    max_p999_ms: float | None = None
    max_latency_ms: float | None = None
    max_first_frame_ms: float | None = None
    max_load_ms: float | None = None
    max_cpu_ms: float | None = None
    max_memory_mb: float | None = None
    max_missed_deadlines: float | None = None
    max_baseline_miou_drop_points: float = 100 * Budget.overall
    max_baseline_ap_drop_points: float = 100 * Budget.overall
    max_baseline_class_drop_points: PerClass = field(default_factory=lambda: {OTHERS: 100 * Budget.each_class})
    max_baseline_latency_ratio: float = 1.25
    asked: frozenset[str] = frozenset()
    """The file's keys, and `key.class` for its classes. These must be checked, where a default may go unchecked."""


_KEYS = {each.name: each.type for each in fields(Limits) if each.name != "asked"}


def defaults(precision: str, budget: Budget | None = None, task: Task = "segmentation") -> Limits:
    (overall, frame, per_class), budget = _PARITY[task][precision], budget or Budget()
    drops = {name: 100 * drop for name, drop in {OTHERS: budget.each_class, **budget.classes}.items()}
    return Limits(overall, frame, {OTHERS: per_class}, 100 * budget.overall, 100 * budget.overall, drops)


@dataclass(frozen=True)
class GateFile:
    shared: Mapping[str, Any] = field(default_factory=dict)
    by_variant: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def read(
        cls, path: Path, model_classes: Sequence[str], scored_classes: Sequence[str], task: Task = "segmentation"
    ) -> "GateFile":
        keys = [key for key in _KEYS if not re.fullmatch(_OF_THE_OTHER_TASK[task], key)]

        def checked(table: Mapping[str, Any]) -> dict[str, Any]:
            return {
                key: _value(key, value, model_classes if "agreement" in key else scored_classes, path)
                for key, value in with_known_keys(table, keys, f"limit for {task}", path).items()
            }

        top = with_known_keys(read_toml(path), [*keys, *VARIANTS], f"variant, or limit for {task}", path)
        if not top:
            raise InputError(f"{path} sets no limit. Copy it again, or leave out --gate for the defaults.")
        tables = {variant: top.pop(variant) for variant in VARIANTS if variant in top}
        if not all(isinstance(table, dict) for table in tables.values()):
            raise InputError(f"{path}: write a variant as a heading, such as [int8], with its limits below it.")
        return cls(checked(top), {variant: checked(table) for variant, table in tables.items()})

    def limits(self, variant: str, precision: str, budget: Budget | None, task: Task = "segmentation") -> Limits:
        """`precision` is the lower of the variant's and the runtime's, and decides the defaults."""
        limits = defaults(precision, budget, task)
        tables = (self.shared, self.by_variant.get(variant, {}))
        for key, value in (item for table in tables for item in table.items()):
            named = {f"{key}.{name}" for name in value} if isinstance(value, dict) else set()
            changed: dict[str, Any] = {key: value, "asked": limits.asked | {key} | named}
            if named:  # A limit for every class replaces the export's own budgets, but no class that this file named.
                before = getattr(limits, key).items()
                kept = {name: each for name, each in before if OTHERS not in value or f"{key}.{name}" in limits.asked}
                changed[key] = kept | value
            limits = replace(limits, **changed)
        # A looser limit for the whole loosens that for a frame, and a stricter one does not tighten it.
        if "min_frame_agreement" not in limits.asked:
            loosened = min(limits.min_frame_agreement, frame_limit_for(limits.min_agreement))
            limits = replace(limits, min_frame_agreement=loosened)
        return limits


def _value(key: str, value: Any, classes: Sequence[str], path: Path) -> Any:
    if _KEYS[key] is bool:
        if not isinstance(value, bool):
            raise InputError(f"{path}: {key} is {value!r}. Write true or false.")
        return value
    if _KEYS[key] != PerClass:
        return _number(key, value, path)
    table = value if value and isinstance(value, dict) else {OTHERS: value}
    named = with_known_keys(table, [*classes, OTHERS], f"class, as {key} needs", path)
    return {name: _number(key, each, path) for name, each in named.items()}


def _number(key: str, value: Any, path: Path) -> float:
    is_share = key.startswith("min_")
    top = 1 if is_share else 100 if key.endswith("_points") else math.inf
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not (0 <= value <= top and math.isfinite(value))
    ):
        wanted = "a fraction from 0 to 1, such as 0.95" if is_share else "a number from 0 up, with no quotes or unit"
        raise InputError(f"{path}: {key} is {value!r}. Write {wanted}.")
    if key == "max_missed_deadlines" and value != int(value):
        raise InputError(f"{path}: {key} is {value!r}. Write a whole number of frames.")
    return float(value)
