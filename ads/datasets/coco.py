"""COCO JSON: `annotations/instances_val2017.json` beside `val2017/`, or a split's folder with its own JSON."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import msgspec

from ads.base import files
from ads.base.errors import InputError
from ads.datasets.dataset import Dataset, Frames, frames_with_boxes
from ads.datasets.label_choice import LabelChoice
from ads.datasets.label_types import BOX_LABELS
from ads.datasets.layout import split_named
from ads.datasets.schemes import Row, Scheme
from ads.imaging.boxes import Boxes
from ads.imaging.images import subfolders
from ads.spec.frame import Size
from ads.spec.labels import MAX_CLASSES

_CREDIT = "COCO, labelled by the COCO Consortium. Each photo has its own Flickr licence."
_NAME = re.compile(
    r"(instances|_?annotations?)?[-_.]?(?P<split>(?!coco)[a-z]+(20\d\d)?)??([-_.](coco|annotations))?\.json"
)
_Id = int | str


@dataclass(frozen=True)
class _Image:
    id: _Id
    file_name: str
    width: int | None = None
    height: int | None = None


@dataclass(frozen=True)
class _Category:
    id: int
    name: str
    supercategory: str | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: int | bool = 0
    area: float | None = None


@dataclass(frozen=True)
class _File:
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]

    def classes(self) -> list[_Category]:
        """Return the categories by id, without the parent of all others that Roboflow adds and no box has."""
        used = {each.category_id for each in self.annotations}
        parents = {each.supercategory for each in self.categories if each.supercategory != "none"}
        unused_roots = [each for each in self.categories if each.supercategory == "none" and each.id not in used]
        dropped = [each for each in unused_roots if each.name in parents]
        return sorted((each for each in self.categories if each not in dropped), key=lambda each: each.id)


def recognise(root: Path, choice: LabelChoice) -> Dataset | None:
    found = _find(root)
    if not found:
        return None
    smallest = min(found.values(), key=lambda path: path.stat().st_size)
    categories = _read(smallest).classes()
    names = [each.name for each in categories]
    if not 1 <= len(names) <= MAX_CLASSES or len(set(names)) < len(names):
        raise InputError(f"{smallest} must have 1 to {MAX_CLASSES} categories, each with a name of its own.")
    scheme = Scheme.of(str(smallest), map(Row, names), void=None)
    splits = {name: partial(_open, root, name, path, scheme) for name, path in found.items()}
    is_coco = len(categories) == 80 and categories[-1].id == 90
    return Dataset(root, "COCO JSON", scheme, splits, _CREDIT if is_coco else None, label_type=BOX_LABELS)


def _find(root: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    inner = [each for each in subfolders(root) if each.name.lower() == "annotations" or split_named(each.name)]
    for folder in (root, *inner):
        folder_split = None if folder == root else split_named(folder.name)
        for path in sorted(folder.glob("*.[jJ][sS][oO][nN]")):
            match = _NAME.fullmatch(path.name.lower())
            if not match:
                continue
            split = split_named(match["split"] or "")
            if not split and match[1] and match["split"] in (None, "default"):  # As in "annotations.json".
                split = folder_split or "train"
            if not split:
                continue
            if split in found:
                raise InputError(f"Both {found[split]} and {path} may label {split}. Move one of them away.")
            found[split] = path
    return found


def _read(path: Path) -> _File:
    return _read_version(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _read_version(path: Path, modified_ns: int) -> _File:
    try:
        return msgspec.json.decode(files.read_bytes(path).removeprefix(b"\xef\xbb\xbf"), type=_File, strict=False)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is no COCO file of boxes ({error}). Correct it, or move it away.") from error


def _open(root: Path, split: str, path: Path, scheme: Scheme) -> Frames:
    stored = _read(path)
    names = scheme.labels.names
    categories = stored.classes()
    if unknown := [each.name for each in categories if each.name not in names]:
        raise InputError(f"{path} has the category {unknown[0]!r}, and {scheme.name} has not. Give both the same ones.")
    if not stored.images:
        raise InputError(f"{path} lists no images. Copy it again.")
    class_of = {each.id: names.index(each.name) for each in categories}
    by_image = defaultdict(list)
    for each in stored.annotations:
        if each.category_id not in class_of or min(each.bbox[2:]) < 0:
            raise InputError(f"{path}: a box of image {each.image_id} has no listed category, or a negative size.")
        by_image[str(each.image_id)].append(each)
    folder = _frame_folder(root, split, path, stored.images[0].file_name)
    images = {folder / each.file_name.replace("\\", "/"): each for each in stored.images}

    def read_boxes(frame: Path, size: Size) -> Boxes:
        image = images[frame]
        if (image.width or size.width, image.height or size.height) != size:
            raise InputError(
                f"{frame} is {size}, and {path} says {image.width}x{image.height}. Was it resized or turned?"
            )
        boxes = by_image.get(str(image.id), [])
        return Boxes.of(
            [(x, y, x + width, y + height) for x, y, width, height in (each.bbox for each in boxes)],
            [class_of[each.category_id] for each in boxes],
            ignored=[each.iscrowd for each in boxes],
            areas=[each.bbox[2] * each.bbox[3] if each.area is None else each.area for each in boxes],
        )

    missing = [f"{frame}, which {path} lists, is missing. Add it." for frame in images if not frame.is_file()]
    present = sorted(filter(Path.is_file, images))
    return frames_with_boxes(f"{root} ({split})", scheme.labels, present, read_boxes, missing)


def _frame_folder(root: Path, split: str, path: Path, first: str) -> Path:
    holders = [root, *(each for each in subfolders(root) if each.name.lower() in ("images", "data"))]
    named = [each for holder in holders for each in subfolders(holder) if split_named(each.name) == split]
    candidates = [
        *named,
        *(each / "images" for each in named),
        *holders,
        *(each / "default" for each in holders),
        path.parent,
    ]
    return next((each for each in candidates if (each / first.replace("\\", "/")).is_file()), candidates[0])
