"""The gate's limits: the defaults, and the TOML file that changes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ads.artifact.model_file import VARIANTS
from ads.base.arguments import POINTS, Bounds, option
from ads.base.errors import InputError
from ads.base.settings_file import read_toml, with_known_keys
from ads.base.text import plain_name
from ads.heads.accuracy import Metric
from ads.measure.budget import OTHERS, class_table, drop_keys
from ads.measure.checks import frame_limit_for
from ads.spec.kinds import task_of
from ads.spec.origin import Budget
from ads.spec.precision import ParityLimits

BASELINE = "max_baseline"
BASELINE_LATENCY = "max_baseline_latency_ratio"
PARITY_KEYS = ("min_agreement", "min_frame_agreement", "min_class_agreement")

RUN_KEYS = (
    "max_p50_ms",
    "max_p90_ms",
    "max_p99_ms",
    "max_p999_ms",
    "max_latency_ms",
    "max_first_frame_ms",
    "max_load_ms",
    "max_cpu_ms",
    "max_memory_mb",
    "max_missed_deadlines",
    BASELINE_LATENCY,
)
"""These bound the whole run of the network, and so belong to no head."""

_DEFAULT_LATENCY_RATIO = 1.25
_FRACTION = Bounds("a fraction from 0 to 1, such as 0.95", 0, 1)
_AMOUNT = Bounds("a number from 0 up, with no quotes or unit", 0)
_FRAMES = Bounds("a whole number of frames", 0, whole=True)

_Table = dict[str, Any]


@dataclass(frozen=True)
class Limits:
    """The limits of the run or of one head, by the keys of the gate file."""

    values: Mapping[str, Any]
    asked: frozenset[str] = frozenset()
    """The file's keys, and `key.class` for its classes. These must be checked, where a default may go unchecked."""

    def for_class(self, key: str, name: str) -> float | None:
        table = self.values.get(key, {})
        return table.get(name, table.get(OTHERS))

    def budget(self, metric: Metric, prefix: str = "max") -> Budget:
        mean_key, class_key = drop_keys(metric, prefix)
        classes = {name: points / 100 for name, points in self.values[class_key].items()}
        return Budget(self.values[mean_key] / 100, classes.pop(OTHERS), classes)

    def with_table(self, table: _Table, is_heads: bool = False) -> "Limits":
        """A limit for every class replaces the export's budgets. Only a head's also replaces those named above it."""
        values = dict(self.values)
        asked = {*self.asked, *table}
        for key, value in table.items():
            if isinstance(value, dict):
                asked.update(f"{key}.{name}" for name in value)
                earlier = values.get(key, {})
                if OTHERS in value:
                    kept = () if is_heads else self.asked
                    earlier = {name: limit for name, limit in earlier.items() if f"{key}.{name}" in kept}
                value = earlier | value
            values[key] = value
        return Limits(values, frozenset(asked))


@dataclass(frozen=True)
class GatedHead:
    """What a gate file may say about one head."""

    kind: str
    metric: Metric
    model_classes: Sequence[str]
    scored_classes: Sequence[str]
    """These differ from the model's under a class map."""

    @property
    def keys(self) -> list[str]:
        floors = [f"min_{member}" for member in (*self.metric.floors, *self.metric.class_floors)]
        return [*PARITY_KEYS, "forgive_near_ties", *floors, *drop_keys(self.metric), *drop_keys(self.metric, BASELINE)]

    def classes_for(self, key: str) -> Sequence[str]:
        return self.model_classes if key in PARITY_KEYS else self.scored_classes

    def own_part(self, table: _Table) -> _Table:
        """Drop the keys and the classes that are meant for other heads."""
        own = {}
        for key, value in table.items():
            if isinstance(value, dict):
                value = {name: limit for name, limit in value.items() if name in (*self.classes_for(key), OTHERS)}
            if key in self.keys and value != {}:
                own[key] = value
        return own


@dataclass(frozen=True)
class _Section:
    """The top of the file, or what stands under a head."""

    shared: _Table = field(default_factory=dict)
    by_variant: dict[str, _Table] = field(default_factory=dict)

    def tables(self, variant: str) -> list[_Table]:
        return [self.shared, self.by_variant.get(variant, {})]


@dataclass(frozen=True)
class GateFile:
    heads: Mapping[str, GatedHead]
    top: _Section = field(default_factory=_Section)
    by_head: Mapping[str, _Section] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, heads: Mapping[str, GatedHead]) -> "GateFile":
        table = read_toml(path)
        if not table:
            raise InputError(f"{path} sets no limit. Copy it again, or leave out {option('gate')} for the defaults.")
        by_head = {}
        for heading in [key for key in table if plain_name(key) == "heads"]:
            for name, section in with_known_keys(table.pop(heading), heads, "head of the model", path).items():
                by_head[name] = _read_section(section, [heads[name]], (), f"{path}, [heads.{name}]")
        return cls(heads, _read_section(table, list(heads.values()), RUN_KEYS, str(path)), by_head)

    @property
    def variants(self) -> set[str]:
        """Those that have a heading."""
        return {variant for section in (self.top, *self.by_head.values()) for variant in section.by_variant}

    def run_limits(self, variant: str) -> Limits:
        limits = Limits({BASELINE_LATENCY: _DEFAULT_LATENCY_RATIO})
        for table in self.top.tables(variant):
            limits = limits.with_table({key: value for key, value in table.items() if key in RUN_KEYS})
        return limits

    def head_limits(self, name: str, variant: str, parity: ParityLimits, budget: Budget | None = None) -> Limits:
        """`parity` and the export's `budget` are the defaults. A head's limit wins over a variant's and the top's."""
        head = self.heads[name]
        limits = Limits(_defaults(head.metric, parity, budget or Budget()))
        for table in self.top.tables(variant):
            limits = limits.with_table(head.own_part(table))
        shared, of_variant = self.by_head.get(name, _Section()).tables(variant)
        limits = limits.with_table(shared, is_heads=True).with_table(of_variant)
        if "min_frame_agreement" in limits.asked:
            return limits
        # A looser limit for the whole loosens that for a frame, and a stricter one does not tighten it.
        loosened = min(parity.frame, frame_limit_for(limits.values["min_agreement"]))
        return replace(limits, values={**limits.values, "min_frame_agreement": loosened})


def _defaults(metric: Metric, parity: ParityLimits, budget: Budget) -> _Table:
    values: _Table = {
        "min_agreement": parity.overall,
        "min_frame_agreement": parity.frame,
        "min_class_agreement": {OTHERS: parity.each_class},
        "forgive_near_ties": True,
    }
    for prefix, each in (("max", budget), (BASELINE, Budget())):
        mean_key, class_key = drop_keys(metric, prefix)
        values[mean_key] = 100 * each.overall
        values[class_key] = {name: 100 * drop for name, drop in {OTHERS: each.each_class, **each.classes}.items()}
    return values


def _read_section(table: object, heads: Sequence[GatedHead], run_keys: Sequence[str], place: str) -> _Section:
    keys = list(dict.fromkeys([*(key for head in heads for key in head.keys), *run_keys]))
    tasks = " or ".join(dict.fromkeys(task_of(head.kind) for head in heads))
    what = f"limit for {tasks}" if run_keys else f"limit of one head for {tasks}"

    def checked(given: _Table) -> _Table:
        return {key: _value(key, value, heads, place) for key, value in given.items()}

    shared = with_known_keys(table, [*keys, *VARIANTS], f"variant, or {what}", place)
    by_variant = {}
    for variant in [variant for variant in VARIANTS if variant in shared]:
        limits = shared.pop(variant)
        if not isinstance(limits, dict):
            raise InputError(f"{place}: write a variant as a heading, such as [int8], with its limits below it.")
        if "heads" in limits:
            raise InputError(f"{place}: the head comes before the variant. Write [heads.NAME.{variant}].")
        by_variant[variant] = checked(with_known_keys(limits, keys, what, place))
    return _Section(checked(shared), by_variant)


def _value(key: str, value: Any, heads: Sequence[GatedHead], place: str) -> Any:
    if key == "forgive_near_ties":
        if not isinstance(value, bool):
            raise InputError(f"{place}: {key} is {value!r}. Write true or false.")
        return value
    bounds = _bounds(key, value)
    if "_class_" in key:
        classes = dict.fromkeys(name for head in heads if key in head.keys for name in head.classes_for(key))
        return class_table(value, classes, bounds, place, key)
    bounds.require(f"{place}: {key}", value)
    return float(value)


def _bounds(key: str, value: Any) -> Bounds:
    if key.startswith("min_"):
        return _FRACTION
    if key.endswith("_points"):
        return POINTS
    is_whole_float = isinstance(value, float) and value.is_integer()
    return _FRAMES if key == "max_missed_deadlines" and not is_whole_float else _AMOUNT
