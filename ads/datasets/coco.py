"""COCO JSON: `annotations/instances_val2017.json` beside `val2017/`, or a split's folder with its own JSON."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import msgspec

from ads.base import files
from ads.base.errors import InputError
from ads.datasets.dataset import BoxedFiles, Dataset, Frames
from ads.datasets.label_choice import LabelChoice
from ads.datasets.layout import split_named
from ads.datasets.schemes import Row, Scheme
from ads.imaging.boxes import Boxes
from ads.imaging.images import subfolders
from ads.spec.card import MAX_CLASSES, Size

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
        """In the order of their ids. Roboflow adds a parent of all the others, which no box has."""
        used = {each.category_id for each in self.annotations}
        parents = {each.supercategory for each in self.categories if each.supercategory != "none"}
        unused_roots = [each for each in self.categories if each.supercategory == "none" and each.id not in used]
        dropped = [each for each in unused_roots if each.name in parents]
        return sorted((each for each in self.categories if each not in dropped), key=lambda each: each.id)


def recognise(root: Path, choice: LabelChoice) -> Dataset | None:
    if not (found := _find(root)):
        return None
    smallest = min(found.values(), key=lambda path: path.stat().st_size)
    categories = _read(smallest).classes()
    if not 1 <= len({each.name for each in categories}) == len(categories) <= MAX_CLASSES:
        raise InputError(f"{smallest} must have 1 to {MAX_CLASSES} categories, each with a name of its own.")
    scheme = Scheme.of(str(smallest), (Row(each.name) for each in categories), void=None)
    splits = {name: partial(_open, root, name, path, scheme) for name, path in found.items()}
    is_coco = len(categories) == 80 and categories[-1].id == 90
    return Dataset(root, "COCO JSON", scheme, splits, _CREDIT if is_coco else None, task="detection")


def _find(root: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for folder in (
        root,
        *(each for each in subfolders(root) if each.name.lower() == "annotations" or split_named(each.name)),
    ):
        for path in sorted(folder.glob("*.[jJ][sS][oO][nN]")):
            if not (match := _NAME.fullmatch(path.name.lower())):
                continue
            split = split_named(match["split"] or "")
            if split or (match[1] and match["split"] in (None, "default")):
                split = split or (split_named(folder.name) if folder != root else None) or "train"
                if (twin := found.setdefault(split, path)) != path:
                    raise InputError(f"Both {twin} and {path} may label {split}. Move one of them away.")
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
    stored, names = _read(path), scheme.labels.names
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
    return BoxedFiles(f"{root} ({split})", scheme.labels, sorted(filter(Path.is_file, images)), read_boxes, missing)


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
