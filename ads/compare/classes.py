"""Matches each model's classes to the dataset's."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ads.base.errors import InputError
from ads.base.settings_file import read_toml, with_known_keys
from ads.datasets.class_map import ClassMap, read_class_map
from ads.datasets.schemes import VOID
from ads.imaging.images import IGNORE
from ads.spec.labels import Labels

Table = Mapping[str, Any]


def read_tables(path: Path | None, classes: Mapping[str, Collection[str]]) -> dict[str, Table]:
    """Read a class map for each head that has one. `classes` has those of all the models, since one file serves all."""
    if path is None:
        return {}
    table = read_toml(path)
    if [key.lower() for key in table] == ["heads"]:
        by_head = with_known_keys(next(iter(table.values())), classes, "head of the models", path)
    elif len(classes) == 1:
        by_head = dict.fromkeys(classes, table)
    else:
        raise InputError(f"{path} must say which head each line is for. Put them under [heads.{next(iter(classes))}].")
    return {name: with_known_keys(each, classes[name], "class of the models", path) for name, each in by_head.items()}


def namesakes(model: Labels, dataset: Labels) -> dict[str, str]:
    """Return the dataset's name for each class of the model that it has, however the two spell it."""
    theirs = _one_by_one(dataset)
    found = {}
    for name, ours in _one_by_one(model).items():
        alike = [each for each, labels in theirs.items() if labels.means_the_same(ours)]
        if alike:
            found[name] = name if name in alike else alike[0]
    return found


def by_name(model: Labels, dataset: Labels) -> ClassMap:
    """Score the classes that both have. As in a class map, labels of the dataset's other classes are left out."""
    targets = namesakes(model, dataset)
    names = tuple(name for name in dataset.names if name in targets.values())
    return ClassMap(
        names,
        tuple(names.index(targets[name]) if name in targets else len(names) for name in model.names),
        tuple(names.index(name) if name in names else IGNORE for name in dataset.names),
    )


def by_table(model: Labels, dataset: Labels, table: Table, path: Path) -> ClassMap:
    """Take the table's lines for this model's classes, and match the rest by name."""
    targets = namesakes(model, dataset)
    lines = {name: table.get(name, targets.get(name, VOID)) for name in model.names}
    return read_class_map(lines, path, model, dataset)


def keeps_ids(class_map: ClassMap) -> bool:
    """Tell whether the model and the dataset give each class the same id."""
    return class_map.of_model == class_map.of_dataset == tuple(range(len(class_map.names)))


def _one_by_one(labels: Labels) -> dict[str, Labels]:
    return {name: Labels((name,), (colour,)) for name, colour in zip(labels.names, labels.colours_rgb, strict=True)}
