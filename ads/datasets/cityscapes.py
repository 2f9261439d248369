"""Cityscapes: `leftImg8bit` and `gtFine`, side by side or each in the folder that its archive made."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image, ImageDraw

from ads.base import files
from ads.base.errors import InputError
from ads.datasets import known
from ads.datasets.dataset import Dataset, Frames, ImageFiles, LabelledFiles
from ads.datasets.label_choice import LabelChoice
from ads.datasets.pairing import pair
from ads.datasets.schemes import Scheme
from ads.imaging.images import IGNORE, Mask, subfolders, walk_images
from ads.spec.card import MAX_SIDE

_CREDIT = "Cityscapes, labelled by Cordts and others. No commercial use."
_SPLITS = ("train", "val", "test")
_LABEL_FILE = re.compile(r"([^.].*)_gtfine_(labelids\.png|labeltrainids\.png|polygons\.json)")
_BEST_LAST = ("polygons.json", "labeltrainids.png", "labelids.png")
_UNDRAWN = "license plate"


def recognise(root: Path, choice: LabelChoice) -> Dataset | None:
    frames, labels = _find(root, "leftimg8bit"), _find(root, "gtfine")
    if frames is None and labels is None:
        return None
    if frames is None or labels is None:
        lacks = "leftImg8bit" if frames is None else "gtFine"
        raise InputError(f"{root} is half of Cityscapes. Unpack {lacks}_trainvaltest.zip into it too.")
    scheme = choice.choose(root, [known.CITYSCAPES, known.CITYSCAPES_34])
    if scheme is known.CITYSCAPES_TRAIN_IDS:  # Here each file's name says which ids it holds.
        scheme = known.CITYSCAPES
    folders = {path.name.lower(): path for path in subfolders(frames)}
    labelled = {path.name.lower(): path for path in subfolders(labels)}
    splits = {
        name: partial(_open, f"{root} ({name})", scheme, folders[name], labelled.get(name, labels / name))
        for name in _SPLITS
        if name in folders
    }
    if not splits:
        raise InputError(f"{frames} has no train, val or test folder. Keep the cities in those, as the archive does.")
    return Dataset(root, "Cityscapes", scheme, splits, _CREDIT)


def _find(root: Path, name: str) -> Path | None:
    for folder in subfolders(root):
        if folder.name.lower() == name:
            return folder
        if folder.name.lower() == f"{name}_trainvaltest":
            return _find(folder, name) or folder
    return None


def _open(description: str, scheme: Scheme, frame_folder: Path, label_folder: Path) -> Frames:
    frames = {path: path.stem.lower().removesuffix("_leftimg8bit") for path in walk_images(frame_folder)}
    if not frames:
        raise InputError(f"{frame_folder} holds no images. Unpack the archive again.")
    paths = (*label_folder.glob("*"), *label_folder.glob("*/*"))
    found = [(match, path) for path in paths if (match := _LABEL_FILE.fullmatch(path.name.lower()))]
    # Training ids have lost all but 19 classes, so for any other scheme they are the last resort.
    order = _BEST_LAST if scheme is known.CITYSCAPES else (_BEST_LAST[1], _BEST_LAST[0], _BEST_LAST[2])
    best = {match[1]: path for match, path in sorted(found, key=lambda each: order.index(each[0][2]))}
    if frame_folder.name.lower() == "test" and not (best and _is_labelled(min(best.values()))):
        return ImageFiles(f"{description}, whose labels are not public", list(frames))
    pairing = pair(frames, {path: key for key, path in best.items()}, frame_folder, label_folder)
    return LabelledFiles(description, scheme.labels, pairing.pairs, partial(_read, scheme), pairing.problems)


def _is_labelled(path: Path) -> bool:
    """The published `test` marks only the car itself and the frame's border."""
    return bool((_read(known.CITYSCAPES, path) != IGNORE).any())


def _read(scheme: Scheme, path: Path) -> Mask:
    if path.suffix.lower() == ".json":
        return scheme.from_ids(_draw_polygons(path), path)
    if not path.stem.lower().endswith("trainids"):
        return scheme.read_mask(path)
    if scheme is not known.CITYSCAPES:
        raise InputError(
            f"{path} holds the 19 training classes, and {scheme.name} needs all ids. "
            "Add the labelIds or polygon files, or use --labels cityscapes."
        )
    return known.CITYSCAPES_TRAIN_IDS.read_mask(path)


@dataclass(frozen=True)
class _Object:
    label: str
    polygon: list[tuple[float, float]]
    deleted: int | bool = 0


class _Polygons(msgspec.Struct, rename={"width": "imgWidth", "height": "imgHeight"}):
    width: int
    height: int
    objects: list[_Object]


def _draw_polygons(path: Path) -> Mask:
    """With Pillow and in the file's order, as the published masks were drawn."""
    try:
        drawing = msgspec.json.decode(files.read_bytes(path), type=_Polygons)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is no Cityscapes polygon file ({error}). Replace it with a whole copy.") from error
    if not 1 <= min(size := (drawing.width, drawing.height)) <= max(size) <= MAX_SIDE:
        raise InputError(f"{path} has the size {size[0]}x{size[1]}. Keep each side between 1 and {MAX_SIDE}.")
    ids = {name: id for id, name in enumerate(known.CITYSCAPES_34.labels.names)}
    pen = ImageDraw.Draw(image := Image.new("L", size, ids["unlabeled"]))
    for each in drawing.objects:
        name = each.label if each.label in ids else each.label.removesuffix("group")
        if each.deleted or name == _UNDRAWN:
            continue
        if name not in ids or len(each.polygon) < 2:
            raise InputError(f"{path} has a {each.label!r} that is no Cityscapes class, or has no outline. Correct it.")
        pen.polygon(each.polygon, fill=ids[name])
    return np.asarray(image)
