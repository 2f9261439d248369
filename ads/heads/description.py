"""What a user says about their own model: in a TOML file, in options, or in both."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from ads.base.arguments import POINTS, Bounds, as_list, one_of, option
from ads.base.errors import InputError
from ads.base.settings_file import as_table, read_toml, with_known_keys
from ads.base.text import plain_name
from ads.datasets.known import SCHEMES
from ads.datasets.label_choice import GivenLabels, model_labels
from ads.datasets.schemes import spare_colour
from ads.heads.registry import find_kind, kind_for, kind_names
from ads.spec.card import HEAD_NAME, HeadCard
from ads.spec.frame import optional_channels, optional_size, require_unit_scale
from ads.spec.kinds import MASK_KIND, task_of
from ads.spec.labels import Colour, Labels
from ads.spec.stated_input import CHANNEL_ORDERS, NORMALISATIONS, StatedInput

_INPUT_KEYS = ("size", "channels", "normalisation", "mean", "std", "resize", "placement", "fill")
_GREY = Bounds("a whole number from 0 to 255", 0, 255, whole=True)
_HEAD_KEYS = ("kind", "output", "labels", "data", "max_class_drop")
_MAX_HEADS = 64


@dataclass(frozen=True)
class HeadDescription:
    kind: str = MASK_KIND
    given_labels: GivenLabels | None = None
    outputs: tuple[str, ...] = ()
    """If there are none, export looks for the one output that fits."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The keys that belong to the kind, as they were written."""
    data: Path | None = None
    """A dataset that has this head's labels."""
    max_drop: float | None = None
    """What INT8 may cost, in points."""
    max_class_drop: float | Mapping[str, float] | None = None


@dataclass(frozen=True)
class Description:
    path: Path | None = None
    input: StatedInput = field(default_factory=StatedInput)
    heads: Mapping[str, HeadDescription] = field(default_factory=lambda: {MASK_KIND: HeadDescription()})

    def of_head(self, name: str) -> HeadDescription:
        """Options describe a model's only head, whatever its name."""
        if self.path is None:
            return next(iter(self.heads.values()))
        return self.heads.get(name, HeadDescription())

    def head_cards(self) -> dict[str, HeadCard]:
        """Return the heads as far as the user has described them. No two classes of the model share a colour."""
        cards: dict[str, HeadCard] = {}
        taken: set[Colour] = set()
        for name, head in self.heads.items():
            if head.given_labels is None:
                where = option("labels") if self.path is None else f"`labels` under [heads.{name}] in {self.path}"
                raise InputError(
                    f"Name the model's classes with {where}: a file with one a line, or a scheme such as voc or coco."
                )
            try:
                labels = _recoloured(model_labels(head.given_labels), taken)
                cards[name] = find_kind(head.kind).configure(HeadCard(head.kind, labels, head.outputs), head.settings)
            except InputError as error:
                if self.path is None:
                    raise
                raise InputError(f"{self.path}, [heads.{name}]: {error}") from error
            taken.update(labels.colours_rgb)
        return cards


def read_description(path: Path | None) -> Description:
    """Read a description's file. With no file, return that of one mask about which nothing is known."""
    if path is None:
        return Description()
    stored = read_toml(path)
    for key in stored:
        if plain_name(key) in _INPUT_KEYS:
            raise InputError(f"{path}: {key} stands under no heading. Put [input] above it.")
    top = with_known_keys(stored, ("input", "heads"), "heading of a description", path)
    if not top:
        raise InputError(f"{path} describes nothing. Add [input], and a heading such as [heads.lanes] for each head.")
    description = Description(path, _read_input(top.get("input", {}), f"{path}, [input]"))
    if "heads" not in top:
        return description
    return replace(description, heads=_read_heads(as_table(top["heads"], f"{path}, [heads]"), path))


def _read_input(table: object, place: str) -> StatedInput:
    given = with_known_keys(table, _INPUT_KEYS, "key of the input", place)
    try:
        size = optional_size(given.get("size"))
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
    _GREY.require(f"{place}: fill", given.get("fill", 0))
    stated = StatedInput(
        size,
        one_of(f"{place}: channels", given.get("channels"), CHANNEL_ORDERS),
        optional_channels(f"{place}: mean", given.get("mean")),
        optional_channels(f"{place}: std", given.get("std")),
        one_of(f"{place}: resize", given.get("resize"), ["stretch", "letterbox"]),
        one_of(f"{place}: placement", given.get("placement"), ["centre", "corner"]),
        given.get("fill"),
    )
    name = one_of(f"{place}: normalisation", given.get("normalisation"), NORMALISATIONS)
    return with_normalisation(stated, name, f"{place}: ")


def with_normalisation(stated: StatedInput, name: str | None, place: str = "") -> StatedInput:
    """Put in the mean and the std of a usual set, or else check those that were given."""
    require_unit_scale(stated.mean, stated.std, place)
    if name is None:
        return stated
    if stated.mean or stated.std:
        raise InputError(f"{place}The normalisation {name} sets the mean and the std. Give either it or those.")
    return stated.over(NORMALISATIONS[name])


def _read_heads(tables: Mapping[str, Any], path: Path) -> dict[str, HeadDescription]:
    if not 1 <= len(tables) <= _MAX_HEADS or not all(isinstance(table, dict) for table in tables.values()):
        raise InputError(f"{path} must have 1 to {_MAX_HEADS} heads, each under a heading such as [heads.lanes].")
    for name in tables:
        if not HEAD_NAME.fullmatch(name):
            raise InputError(f"{path}: {name!r} cannot name a head. Use up to 64 letters, digits, _ and -.")
    if len(set(map(plain_name, tables))) < len(tables):
        raise InputError(f"{path} has heads whose names differ only in letter case or separators. Rename one.")
    return {name: _read_head(table, path.parent, f"{path}, [heads.{name}]") for name, table in tables.items()}


def _read_head(table: Mapping[str, Any], folder: Path, place: str) -> HeadDescription:
    spelt = {plain_name(key).replace(" ", "_"): value for key, value in table.items()}
    kind = find_kind(one_of(f"{place}: kind", spelt.get("kind"), kind_names()) or kind_for(spelt))
    max_drop_key = kind.accuracy_type.metric.drop_option
    given = with_known_keys(table, [*_HEAD_KEYS, max_drop_key, *kind.keys], f"key for {task_of(kind.kind)}", place)
    POINTS.require(f"{place}: {max_drop_key}", given.get(max_drop_key, 0))
    outputs = as_list(given.get("output"))
    if not all(isinstance(name, str | int) for name in outputs):
        raise InputError(f"{place}: output is {given['output']!r}. Give a name in quotes, or a tuple's index.")
    if not isinstance(given.get("data", ""), str):
        raise InputError(f"{place}: data is {given['data']!r}. Give a path in quotes.")
    return HeadDescription(
        kind.kind,
        _given_labels(given.get("labels"), folder, place),
        tuple(map(str, outputs)),
        {key: given[key] for key in kind.keys if key in given},
        folder / Path(given["data"]).expanduser() if "data" in given else None,
        given.get(max_drop_key),
        given.get("max_class_drop"),
    )


def _given_labels(value: object, folder: Path, place: str) -> GivenLabels | None:
    if isinstance(value, list):
        return tuple(value)
    if isinstance(value, str):
        return value if value.lower() in SCHEMES else str(folder / Path(value).expanduser())
    if value is not None:
        raise InputError(f"{place}: labels is {value!r}. Give a list of names, a scheme or a file.")
    return None


def _recoloured(labels: Labels, taken: Collection[Colour]) -> Labels:
    """Give another colour to each class whose own belongs to an earlier head, since heads are drawn together."""
    used = {*taken, *labels.colours_rgb}
    spare = (colour for colour in map(spare_colour, count()) if colour not in used)
    colours = [next(spare) if colour in taken else colour for colour in labels.colours_rgb]
    return Labels(labels.names, tuple(colours))
