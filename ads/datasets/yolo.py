"""YOLO text files: for each frame, a line of `class x y width height` for each box, in fractions of the frame."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ads.base import files
from ads.base.arguments import option
from ads.base.errors import InputError, UnavailableError, first_line
from ads.datasets.class_file import find_class_file, read_model_classes
from ads.datasets.dataset import Dataset, Frames, frames_with_boxes
from ads.datasets.folders import find_lists, images_of, listed_frames, splits_of
from ads.datasets.label_choice import LabelChoice, find_scheme
from ads.datasets.label_types import BOX_LABELS
from ads.datasets.layout import WHOLE, named_folders, split_named
from ads.datasets.pairing import keyed
from ads.datasets.schemes import Row, Scheme
from ads.imaging.boxes import Boxes
from ads.imaging.images import list_images, subfolders
from ads.spec.frame import Size
from ads.spec.labels import MAX_CLASSES
from ads.system.installation import install_hint

_MAX_BYTES = 10_000_000
_SLACK = 1.01


def recognise(root: Path, choice: LabelChoice) -> Dataset | None:
    folders = {(split, role): path for split, role, path in named_folders(root)}
    frames = {split: path for (split, role), path in folders.items() if role == "frames"}
    if not frames:  # As Darknet has it: each frame beside its text file.
        darknet_folders = [each for each in subfolders(root) if each.name.lower() in ("obj", "obj_train_data")]
        frames = {WHOLE: darknet_folders[0] if darknet_folders else root}
    labels = {split: folders.get((split, "masks"), path) for split, path in frames.items()}
    if not any(_has_labels(frames[split], labels[split], root) for split in frames):
        return None
    lists = find_lists(root) if list(frames) == [WHOLE] else {}
    scheme = _scheme(root, list(labels.values()), choice, is_divided=list(frames) != [WHOLE] or bool(lists))
    openers = {name: partial(_open, root, scheme, frames[name], labels[name]) for name in frames}
    used = (*frames.values(), *labels.values())
    return Dataset(root, "YOLO text files", scheme, splits_of(openers, lists), folders=used, label_type=BOX_LABELS)


def _has_labels(frames: Path, labels: Path, root: Path) -> bool:
    images = list_images(root) if frames == root else images_of(frames)
    return bool(images) and not _texts(labels).keys().isdisjoint(keyed(images, frames).values())


def _texts(folder: Path) -> dict[str, Path]:
    paths = (*folder.glob("*"), *folder.glob("*/*"), *folder.glob("*/*/*"))
    found = [path for path in paths if path.suffix.lower() == ".txt"]
    return {key: path for path, key in keyed(found, folder).items()}


def _scheme(root: Path, label_folders: list[Path], choice: LabelChoice, is_divided: bool) -> Scheme:
    listed = sorted(path for path in root.iterdir() if path.suffix.lower() in (".yaml", ".yml", ".names"))
    if choice.asked is None and len(listed) > 1:
        raise InputError(f"Both {listed[0]} and {listed[1]} may list the classes. Name one with {option('labels')}.")
    found = (*listed, *filter(None, map(find_class_file, (root, *label_folders))))
    given = choice.asked or next(iter(found), None) or choice.otherwise
    if not given:
        raise InputError(
            f"{root} has no list of classes. Add classes.txt with one a line, or name one with {option('labels')}."
        )
    if isinstance(given, tuple):
        return find_scheme(given)
    is_yaml = Path(given).suffix.lower() in (".yaml", ".yml")
    names = _names_in_yaml(Path(given), is_divided) if is_yaml else read_model_classes(Path(given), fewest=1).names
    return Scheme.of(str(given), map(Row, names), void=None)


def _names_in_yaml(path: Path, is_divided: bool) -> list[str]:
    try:
        import yaml
    except ImportError as error:
        raise UnavailableError(f"Reading {path} needs PyYAML. {install_hint('detect')}") from error
    try:  # With every value as text, or a class called "no" would be False.
        stored: Any = yaml.load(files.read_text(path, _MAX_BYTES), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML ({first_line(error)}). Correct it.") from error
    names = stored.get("names") if isinstance(stored, dict) else None
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    is_sound = isinstance(names, list) and all(isinstance(name, str) for name in names)
    if not (is_sound and names and len(set(names)) == len(names) <= MAX_CLASSES):
        raise InputError(f"{path} must list up to {MAX_CLASSES} classes under `names`, each once, numbered from 0.")
    places = {split: place for split, place in stored.items() if split_named(split) and place}
    if len(set(map(str, places.values()))) > 1 and not is_divided:
        raise InputError(
            f"{path} has splits that would be read as one. "
            "Name their folders train and val, or their lists train.txt and val.txt."
        )
    for split, place in places.items():
        if isinstance(place, str) and not _is_where_we_look(split, place):
            raise InputError(f"{path} puts {split} in {place}. Name that folder or list after its split.")
    return names


def _is_where_we_look(split: str, place: str) -> bool:
    """Tell whether `place` agrees with our finding splits by name. Its path is often another machine's."""
    named = set(filter(None, map(split_named, re.split(r"[\\/._-]", place))))
    return not named or split_named(split) in named or split_named(split) != "train"


def _open(root: Path, scheme: Scheme, frames: Path, labels: Path, split: str, listing: Path | None) -> Frames:
    """Open a split. A frame with no text file has no objects, as in Darknet's and Ultralytics' own readers."""
    keys = keyed(images_of(frames), frames)
    texts = _texts(labels)
    chosen, problems = (list(keys), []) if listing is None else listed_frames(listing, keys, frames)
    if not any(keys[path] in texts for path in chosen):
        raise InputError(f"No frame of {split} in {frames} has a text file of its name in {labels}. Add them.")
    strays = {Path(key).name: texts[key] for key in texts.keys() - keys.values()}
    for path in chosen:
        stray = strays.get(Path(keys[path]).name)
        if stray and keys[path] not in texts:
            problems.append(f"{stray} may be meant for {path}, but is in another subfolder. Move it, or remove it.")

    def read_boxes(frame: Path, size: Size) -> Boxes:
        return _read(texts[keys[frame]], scheme).scaled(*size) if keys[frame] in texts else Boxes.of([], [])

    return frames_with_boxes(f"{root} ({split})", scheme.labels, chosen, read_boxes, problems)


def _read(path: Path, scheme: Scheme) -> Boxes:
    rows = {}
    for number, line in enumerate(files.read_text(path, _MAX_BYTES).splitlines(), start=1):
        words = re.split(r"[\s,;]+", line.strip(" \t,;"))
        if not words[0] or words[0].startswith("#"):
            continue
        try:
            class_id, *values = map(float, words)
        except ValueError:
            class_id, values = 0, []
        if len(values) < 4 or len(values) % 2 or not all(-_SLACK + 1 <= each <= _SLACK for each in values):
            raise InputError(
                f"{path}, line {number}: {line.strip()[:80]!r} is no box. "
                "Write its class's index, then x, y, width and height as fractions of the frame."
            )
        if class_id not in range(len(scheme.labels)):
            raise InputError(
                f"{path}, line {number}: the index {class_id:g} is past the classes of {scheme.name}. "
                "Indices count from 0. If it was converted from COCO, a category id may have been taken for an index."
            )
        rows[(class_id, *values)] = _corners(values)  # A repeated line counts once.
    return Boxes.of(list(rows.values()), [row[0] for row in rows])


def _corners(values: list[float]) -> list[float]:
    """Return left, top, right and bottom, from a centre and a size or from the points of an outline."""
    if len(values) == 4:
        x, y, width, height = values
        return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    points = np.reshape(values, (-1, 2))
    return [*points.min(axis=0), *points.max(axis=0)]
