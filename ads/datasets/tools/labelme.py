"""labelme: a JSON file for each frame, beside it or in a folder of their own. It may hold the frame too."""

import io
from collections.abc import Mapping, Sequence
from functools import cache, partial
from math import dist
from pathlib import Path, PureWindowsPath

import msgspec
import numpy as np
from numpy.typing import NDArray

from ads.base import files
from ads.datasets.dataset import Dataset
from ads.datasets.frame_finder import FrameFinder
from ads.datasets.label_choice import LabelChoice
from ads.datasets.label_files import files_in, read_json, start_mentions
from ads.datasets.layout import split_of
from ads.datasets.tools.drawings import Drawing, Export, dataset_of, reading
from ads.datasets.tools.shapes import Point, Shape, placed
from ads.imaging.images import Frame, is_image, list_images, read_frame, subfolders
from ads.spec.frame import Size


class _Shape(msgspec.Struct):
    label: str
    points: list[Point]
    shape_type: str | None = None
    mask: bytes | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_width: int | None = None
    image_height: int | None = None


class _StoredImage(msgspec.Struct, rename="camel"):
    image_data: bytes | None = None


def recognise(root: Path, choice: LabelChoice) -> Dataset | None:
    """Return the dataset of labelme's files in a folder and two levels of its subfolders, or None."""
    children = subfolders(root)
    grandchildren = [inner for child in children for inner in subfolders(child)]
    finder_for = cache(partial(FrameFinder, root))
    splits: dict[str, list[Drawing]] = {}
    for folder in (root, *children, *grandchildren):
        split = split_of(folder.relative_to(root))
        for path in files_in(folder, ".json"):
            if start_mentions(path, '"shapes"'):
                splits.setdefault(split, []).append(_read(path, finder_for(split)))
    if not splits:
        return None
    export = Export("labelme's JSON", splits, unlabelled=_unlabelled(splits), read_picture=_read_picture)
    return dataset_of(root, export, choice)


def _unlabelled(splits: Mapping[str, Sequence[Drawing]]) -> dict[str, list[Path]]:
    """Return, for each split, the images that lie beside its frames and that no file labels."""
    labelled = {drawing.frame for drawings in splits.values() for drawing in drawings}
    unlabelled = {}
    for split, drawings in splits.items():
        folders = {drawing.frame.parent for drawing in drawings if files.exists(drawing.frame)}
        unlabelled[split] = [path for folder in sorted(folders) for path in list_images(folder) if path not in labelled]
    return unlabelled


def _read(path: Path, finder: FrameFinder) -> Drawing:
    stored: _File = read_json(path, _File, "file of labelme's")
    name = stored.image_path or path.stem
    # Files are often renamed in pairs, which leaves the old name inside.
    namesake = path.parent / (path.stem + PureWindowsPath(name).suffix)
    frame = namesake if is_image(namesake) and files.exists(namesake) else finder.find(name, path.parent)
    if not files.exists(frame) and _stored_image(path):
        frame = path
    size = Size(stored.image_width, stored.image_height) if stored.image_width and stored.image_height else None
    with reading(path):
        return Drawing(frame, path, [_shape(each, path) for each in stored.shapes], size)


def _stored_image(path: Path) -> bytes | None:
    """Return the copy of the image's file that labelme puts into its JSON by default."""
    stored: _StoredImage = read_json(path, _StoredImage, "file of labelme's")
    return stored.image_data


def _read_picture(path: Path) -> Frame:
    if path.suffix.lower() == ".json":
        return read_frame(io.BytesIO(_stored_image(path) or b""), f"in {path}")
    return read_frame(path)


def _shape(stored: _Shape, path: Path) -> Shape:
    label = stored.label.strip()
    match stored.shape_type:
        case None | "polygon" | "oriented_rectangle":
            return Shape(label, "polygon", stored.points)
        case "rectangle":
            return Shape(label, "box", stored.points)
        case "circle":
            (x, y), on_edge = stored.points
            radius = dist((x, y), on_edge)
            return Shape(label, "ellipse", [(x - radius, y - radius), (x + radius, y + radius)])
        case "line" | "linestrip":
            return Shape(label, "line", stored.points)
        case "point" | "points":
            return Shape(label, "points", stored.points)
        case "mask" if stored.mask and stored.points:
            return Shape(label, "pixels", stored.points, pixels=partial(_pixels, stored.mask, stored.points[0], path))
    raise ValueError(f"labelme has no shape of the type {stored.shape_type!r}")


def _pixels(png: bytes, corner: Point, path: Path, size: Size) -> NDArray[np.bool_]:
    patch = read_frame(io.BytesIO(png), f"in {path}")[..., 0] > 0
    return placed(patch, int(corner[0]), int(corner[1]), size)
