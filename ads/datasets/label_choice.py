"""Decides which scheme a dataset is read in."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ads.base.errors import InputError
from ads.datasets.class_file import find_class_file, read_class_file
from ads.datasets.known import SCHEMES
from ads.datasets.schemes import Scheme
from ads.spec.card import Labels, Task


def find_scheme(name_or_file: str) -> Scheme:
    if name_or_file.lower() in SCHEMES:
        return SCHEMES[name_or_file.lower()]
    if not Path(name_or_file).is_file():
        raise InputError(f"--labels {name_or_file} is neither a class file nor one of: {', '.join(SCHEMES)}.")
    return read_class_file(Path(name_or_file))


@dataclass(frozen=True)
class LabelChoice:
    asked: str | None = None
    """A scheme's name or a class file. It always wins."""
    model: Labels | None = None
    """Of the schemes that a dataset offers, the one with these classes is taken."""
    otherwise: str | None = None
    """Like `asked`, for a dataset that offers none."""
    task: Task | None = None
    """Of a dataset with masks and boxes, which are read. By default, the masks."""

    def choose(self, root: Path, built_in: Sequence[Scheme] = ()) -> Scheme:
        if self.asked is not None:
            return find_scheme(self.asked)
        offered = [*([read_class_file(file)] if (file := find_class_file(root)) else []), *built_in]
        if not offered and self.otherwise is not None:
            return find_scheme(self.otherwise)
        if not offered:
            raise InputError(
                f"{root} has frames and masks, but no class file. Write {root / 'classes.txt'} with one class a line, "
                "as `road`, `road 7` or `road #804080`; or name a file or a scheme with --labels."
            )
        return next((each for each in offered if self.model and each.labels.names == self.model.names), offered[0])


DEFAULT = LabelChoice()
