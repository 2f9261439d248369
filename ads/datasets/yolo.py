"""YOLO text files: for each frame, a line of `class x y width height` for each box, in fractions of the frame."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ads.base import files
from ads.base.errors import InputError, UnavailableError, first_line
from ads.datasets.class_file import find_class_file, read_model_classes
from ads.datasets.dataset import BoxedFiles, Dataset, Frames
from ads.datasets.folders import find_lists, images_of, listed_frames
from ads.datasets.label_choice import LabelChoice
from ads.datasets.layout import WHOLE, named_folders, split_named
from ads.datasets.pairing import keyed
from ads.datasets.schemes import Row, Scheme
from ads.imaging.boxes import Boxes
from ads.imaging.images import list_images, subfolders
from ads.spec.card import MAX_CLASSES, Size

_MAX_BYTES = 10_000_000
_SLACK = 1.01


def recognise(root: Path, choice: LabelChoice) -> Dataset | None:
    folders = {(split, role): path for split, role, path in named_folders(root)}
    frames = {split: path for (split, role), path in folders.items() if role == "frames"}
    if not frames:  # As Darknet has it: each frame beside its text file.
        frames = {
            WHOLE: next((each for each in subfolders(root) if each.name.lower() in ("obj", "obj_train_data")), root)
        }
    labels = {split: folders.get((split, "masks"), path) for split, path in frames.items()}
    if not any(_has_labels(frames[split], labels[split], root) for split in frames):
        return None
    lists = find_lists(root) if list(frames) == [WHOLE] else {}
    scheme = _scheme(root, list(labels.values()), choice, is_divided=list(frames) != [WHOLE] or bool(lists))
    if lists:
        splits = {
            name: partial(_open, root, name, scheme, frames[WHOLE], labels[WHOLE], path) for name, path in lists.items()
        }
    else:
        splits = {
            name or "train": partial(_open, root, name or "train", scheme, frames[name], labels[name])
            for name in frames
        }
    return Dataset(root, "YOLO text files", scheme, splits, None, (*frames.values(), *labels.values()), "detection")


def _has_labels(frames: Path, labels: Path, root: Path) -> bool:
    images = list_images(root) if frames == root else images_of(frames)
    return bool(images) and not _texts(labels).keys().isdisjoint(keyed(images, frames).values())


def _texts(folder: Path) -> dict[str, Path]:
    found = (
        path for pattern in ("*", "*/*", "*/*/*") for path in folder.glob(pattern) if path.suffix.lower() == ".txt"
    )
    return {key: path for path, key in keyed(found, folder).items()}


def _scheme(root: Path, label_folders: list[Path], choice: LabelChoice, is_divided: bool) -> Scheme:
    listed = sorted(path for path in root.iterdir() if path.suffix.lower() in (".yaml", ".yml", ".names"))
    if choice.asked is None and len(listed) > 1:
        raise InputError(f"Both {listed[0]} and {listed[1]} may list the classes. Name one with --labels.")
    found = (*listed, *filter(None, map(find_class_file, (root, *label_folders))))
    if not (given := choice.asked or next(iter(found), None) or choice.otherwise):
        raise InputError(f"{root} has no list of classes. Add classes.txt with one a line, or name one with --labels.")
    is_yaml = Path(given).suffix.lower() in (".yaml", ".yml")
    names = _names_in_yaml(Path(given), is_divided) if is_yaml else read_model_classes(Path(given), fewest=1).names
    return Scheme.of(str(given), map(Row, names), void=None)


def _names_in_yaml(path: Path, is_divided: bool) -> list[str]:
    try:
        import yaml
    except ImportError as error:
        raise UnavailableError(
            f"Reading {path} needs PyYAML. In a clone of ads, run: pip install '.[detect]'"
        ) from error
    try:  # With every value as text, or a class called "no" would be False.
        stored: Any = yaml.load(files.read_text(path, _MAX_BYTES), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML ({first_line(error)}). Correct it.") from error
    names = stored.get("names") if isinstance(stored, dict) else None
    names = [names.get(str(index)) for index in range(len(names))] if isinstance(names, dict) else names
    is_sound = isinstance(names, list) and all(isinstance(name, str) for name in names)
    if not (is_sound and names and len(set(names)) == len(names) <= MAX_CLASSES):
        raise InputError(f"{path} must list up to {MAX_CLASSES} classes under `names`, each once, numbered from 0.")
    places = {str(stored[split]) for split in filter(split_named, stored) if stored[split]}
    if len(places) > 1 and not is_divided:
        raise InputError(
            f"{path} has splits that would be read as one. "
            "Name their folders train and val, or their lists train.txt and val.txt."
        )
    for split in filter(split_named, stored):
        if isinstance(place := stored[split], str) and place and not _is_where_we_look(split, place):
            raise InputError(f"{path} puts {split} in {place}. Name that folder or list after its split.")
    return names


def _is_where_we_look(split: str, place: str) -> bool:
    """Splits are found by their folders' names, since the paths in such a file are often another machine's."""
    named = set(filter(None, map(split_named, re.split(r"[\\/._-]", place))))
    return not named or split_named(split) in named or split_named(split) != "train"


def _open(root: Path, split: str, scheme: Scheme, frames: Path, labels: Path, listing: Path | None = None) -> Frames:
    """A frame with no text file has no objects, as in Darknet's and Ultralytics' own readers."""
    keys, texts = keyed(images_of(frames), frames), _texts(labels)
    chosen, problems = (list(keys), []) if listing is None else listed_frames(listing, keys, frames)
    if not any(keys[path] in texts for path in chosen):
        raise InputError(f"No frame of {split} in {frames} has a text file of its name in {labels}. Add them.")
    strays = {Path(key).name: texts[key] for key in texts.keys() - keys.values()}
    problems += [
        f"{stray} may be meant for {path}, but is in another subfolder. Move it, or remove it."
        for path in chosen
        if keys[path] not in texts and (stray := strays.get(Path(keys[path]).name))
    ]

    def read_boxes(frame: Path, size: Size) -> Boxes:
        return _read(texts[keys[frame]], scheme).scaled(*size) if keys[frame] in texts else Boxes.of([], [])

    return BoxedFiles(f"{root} ({split})", scheme.labels, chosen, read_boxes, problems)


def _read(path: Path, scheme: Scheme) -> Boxes:
    rows = {}
    for number, line in enumerate(files.read_text(path, _MAX_BYTES).splitlines(), start=1):
        if not (words := re.split(r"[\s,;]+", line.strip(" \t,;")))[0] or words[0].startswith("#"):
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
        points = np.reshape(values, (-1, 2))  # Over two of them are an outline.
        corners = (
            (points[0] - points[1] / 2, points[0] + points[1] / 2)
            if len(points) == 2
            else (points.min(0), points.max(0))
        )
        rows[(class_id, *values)] = np.concatenate(corners), class_id  # A repeated line counts once.
    return Boxes.of([row[0] for row in rows.values()], [row[1] for row in rows.values()])
