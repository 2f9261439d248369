"""Scores a model on a dataset that has other classes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ads.base.errors import InputError
from ads.base.settings_file import known_name, read_toml, with_known_keys
from ads.datasets.schemes import VOID
from ads.heads.confusion import Confusion, confusion
from ads.imaging.images import IGNORE, Mask
from ads.spec.card import Labels


@dataclass(frozen=True)
class ClassMap:
    names: tuple[str, ...]
    """The classes that are scored."""
    of_model: tuple[int, ...]
    """For each class of the model, its place in `names`. One past the end is no class, and so always wrong."""
    of_dataset: tuple[int, ...]
    """The same for the dataset, with `IGNORE` for a class that the model cannot give."""

    @classmethod
    def same(cls, labels: Labels) -> "ClassMap":
        return cls(labels.names, tuple(range(len(labels))), tuple(range(len(labels))))

    def confusion(self, truth: Mask, predicted: Mask) -> Confusion:
        """With one row and column more than `names`, for predictions of no class."""
        truths = np.full(IGNORE + 1, IGNORE, np.uint8)
        truths[: len(self.of_dataset)] = self.of_dataset
        matrix = confusion(truths.take(truth), np.array(self.of_model, np.uint8).take(predicted), len(self.names) + 1)
        matrix[-1] = 0  # With 255 classes, that row is void.
        return matrix


def read_class_map(path: Path, model: Labels, dataset: Labels) -> ClassMap:
    """Each key is a class of the model, and its value one or several of the dataset's, or "void"."""
    given = with_known_keys(read_toml(path), model.names, "class of the model", path)
    same = {name.lower(): name for name in dataset.names}
    if missing := [name for name in model.names if name not in given and name.lower() not in same]:
        raise InputError(
            f"{path} does not say what the model's {', '.join(missing)} stand for. Add a line for each, such as "
            f'"{missing[0]}" = "{dataset.names[0]}", or with "{VOID}" where the dataset has no such class.'
        )
    targets = {}
    for name in model.names:
        listed = given.get(name, same.get(name.lower()))
        listed = [listed] if isinstance(listed, str) else listed
        if not (isinstance(listed, list) and all(isinstance(each, str) for each in listed)):
            raise InputError(f'{path}: give {name!r} a class of the dataset in quotes, or a list such as ["a", "b"].')
        named = (known_name(each, [*dataset.names, VOID], "class of the dataset", path) for each in listed)
        targets[name] = {dataset.names.index(each) for each in named if each in dataset.names}
    groups: list[set[int]] = []
    for target in filter(None, targets.values()):  # Classes that the model cannot tell apart are scored as one.
        groups = [
            *(each for each in groups if not each & target),
            target.union(*(each for each in groups if each & target)),
        ]
    if len(groups) < 2:
        raise InputError(f"{path} leaves fewer than two classes to score. Map more of them.")
    groups.sort(key=min)
    places = {member: place for place, group in enumerate(groups) for member in group}
    return ClassMap(
        tuple("+".join(dataset.names[member] for member in sorted(group)) for group in groups),
        tuple(places[min(target)] if target else len(groups) for target in targets.values()),
        tuple(places.get(member, IGNORE) for member in range(len(dataset))),
    )
