"""The YAML file of a YOLO dataset: its classes, the frames of each split, and the shape of any keypoints."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from ads.base import files
from ads.base.errors import InputError, UnavailableError, first_line
from ads.datasets.layout import descend, split_named
from ads.imaging.images import is_image, walk_images
from ads.spec.labels import MAX_CLASSES
from ads.system.installation import install_hint

_MAX_BYTES = 1_000_000
_MAX_LIST_BYTES = 100_000_000
_NO_VALUES: tuple[object, ...] = ("", "null", "~", "None", [])
"""The ways in which a YAML leaves a split empty."""


@dataclass(frozen=True)
class YoloYaml:
    path: Path
    names: list[str]
    places: dict[str, list[str]]
    """By split, its folders and its lists as they are written."""
    base: str
    """What the YAML says that those are relative to."""
    keypoint_values: int
    """How many numbers follow each box."""

    def locate(self, written: str) -> Path | None:
        """Return the folder or the list that the YAML names, or None. A folder may be in another letter case."""
        found = self._first_existing(written)
        if found is not None:
            return found
        parts = [part for part in PureWindowsPath(written).parts if part != ".."]
        return descend(self.path.parent, "/".join(parts)) if parts else None

    def _first_existing(self, written: str, *first_starts: Path) -> Path | None:
        return next(filter(files.exists, self._candidates(written, *first_starts)), None)

    def _candidates(self, written: str, *first_starts: Path) -> Iterator[Path]:
        """Yield the paths that a written one may mean, the likeliest first."""
        folder = self.path.parent
        starts = [*first_starts, folder / self.base.replace("\\", "/"), folder]
        parts = PureWindowsPath(written).parts
        # Roboflow writes "../train/images" for the folder beside the YAML, which a neighbouring dataset may match too.
        if ".." in parts:
            yield folder.joinpath(*(part for part in parts if part != ".."))
        for start in starts:
            yield start / written.replace("\\", "/")
        # The path may be another machine's, so its first folders are dropped one by one. A split's name never is.
        leads_outside = bool(PureWindowsPath(written).anchor) or written.startswith(("/", "..", "~"))
        for first in range(1, len(parts)):
            dropped = parts[first - 1].lower()
            if split_named(dropped):
                return
            if leads_outside or dropped in (folder.resolve().name.lower(), "data", "dataset", "datasets"):
                yield from (start.joinpath(*parts[first:]) for start in starts)

    def frames_of(self, split: str) -> tuple[list[Path], list[str]]:
        """Return a split's frames, and a message for each line of its lists that names none."""
        frames: list[Path] = []
        problems = []
        for written in self.places[split]:
            place = self.locate(written)
            if place is None:
                raise InputError(f"{self.path} puts {split} in {written}, which is missing. Correct that path.")
            if place.is_dir():
                frames += walk_images(place)
                continue
            for number, line in enumerate(files.read_text(place, _MAX_LIST_BYTES).splitlines(), start=1):
                line = line.strip(" \t,;\"'")
                if not line or line.startswith("#"):
                    continue
                frame = self._first_existing(line, place.parent)
                if frame is None or not is_image(frame):
                    problems.append(f"{place}, line {number}: there is no image {line!r}. Add it, or remove the line.")
                else:
                    frames.append(frame)
        return sorted(set(frames)), problems


def read_yaml(path: Path) -> YoloYaml:
    """Read the YAML of a dataset. Raises `InputError` if it is wrong, and `UnavailableError` without PyYAML."""
    stored = _load(path)
    names = _class_names(stored.get("names"), path)
    places = {}
    for key, value in stored.items():
        split = split_named(key)
        if split is not None and value not in _NO_VALUES:
            places[split] = [value] if isinstance(value, str) else value
    base = stored.get("path", "")
    if not isinstance(base, str) or not all(map(_is_texts, places.values())):
        raise InputError(f"{path} must give `path` and each split as a path, or a split as a list of paths.")
    keypoint_values = _keypoint_values(stored["kpt_shape"], path) if "kpt_shape" in stored else 0
    return YoloYaml(path, names, places, base, keypoint_values)


def _load(path: Path) -> dict[str, Any]:
    """Return the YAML's values by their keys in lower case."""
    try:
        import yaml
    except ImportError as error:
        raise UnavailableError(f"Reading {path} needs PyYAML. {install_hint('detect')}") from error
    try:  # With every value as text, or a class called "no" would be False.
        stored: Any = yaml.load(files.read_text(path, _MAX_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path} is not YAML ({first_line(error)}). Correct it.") from error
    if not isinstance(stored, dict):
        return {}
    return {key.lower(): value for key, value in stored.items()}


def _class_names(names: Any, path: Path) -> list[str]:
    """Read `names`, which is a list or a table by index."""
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not _is_texts(names) or not 1 <= len(names) <= MAX_CLASSES or len(set(names)) < len(names):
        raise InputError(f"{path} must list up to {MAX_CLASSES} classes under `names`, each once, numbered from 0.")
    return names


def _is_texts(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, str) for value in values)


def _keypoint_values(shape: Any, path: Path) -> int:
    if not (_is_texts(shape) and len(shape) == 2 and all(side.isdecimal() and len(side) < 5 for side in shape)):
        raise InputError(f"{path}: kpt_shape must be the number of keypoints, and 2 or 3. Write, for example, [17, 3].")
    return int(shape[0]) * int(shape[1])
