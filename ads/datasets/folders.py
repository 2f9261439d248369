"""Folders of frames and masks: CamVid in its several forms, Pascal VOC, and a user's own."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PureWindowsPath

from ads.base import files
from ads.base.errors import InputError
from ads.datasets import known
from ads.datasets.dataset import Dataset, Frames, LabelledFiles
from ads.datasets.label_choice import LabelChoice
from ads.datasets.layout import WHOLE, Place, find_places, split_named
from ads.datasets.pairing import Pairing, keyed, pair, separate
from ads.datasets.schemes import Scheme
from ads.imaging.images import is_image, subfolders, walk_images

_CAMVID_CREDIT = (
    "CamVid, labelled by Brostow, Fauqueur and Cipolla, and reduced to 11 classes by the SegNet authors. "
    "CC BY-NC 4.0: no commercial use."
)
_VOC_CREDIT = "Pascal VOC, labelled by its organisers. Its photos are under Flickr's terms."
_CAMVID_FRAME = re.compile(r"(0001TP|0006R0|0016E5|Seq05VD)_", re.IGNORECASE)
_VOC_YEAR = re.compile(r"voc20\d\d", re.IGNORECASE)
_LIST_FOLDERS = ("imagesets", "splits", "")
_LISTS = ["train", "val", "trainval", "test"]
_MAX_LIST_BYTES = 100_000_000


def recognise(root: Path, choice: LabelChoice) -> Dataset | None:
    if not (places := find_places(root := inside_devkit(root))):
        return None
    kind, built_in, credit = _identify(root, list(places.values()))
    scheme = choice.choose(root, built_in)
    splits: dict[str, Callable[[], Frames]]
    if WHOLE in places and (lists := find_lists(root)):
        splits = {name: partial(_open, root, name, scheme, places[WHOLE], path) for name, path in lists.items()}
    else:
        splits = {name or "train": partial(_open, root, name or "train", scheme, places[name]) for name in places}
    used = {folder for place in places.values() for folder in (place.frames, place.masks) if folder}
    return Dataset(root, kind, scheme, splits, credit, tuple(used))


def inside_devkit(root: Path) -> Path:
    root = _descend(root, "vocdevkit") or root
    return (
        years[0] if len(years := [each for each in subfolders(root) if _VOC_YEAR.fullmatch(each.name)]) == 1 else root
    )


def _identify(root: Path, places: Sequence[Place]) -> tuple[str, list[Scheme], str | None]:
    """The kind of dataset, the schemes that it needs no class file for, and its credit."""
    mask_folders = [place.masks.name.lower() for place in places if place.masks]
    first = next((path.name for place in places if place.frames for path in walk_images(place.frames)), "")
    if _CAMVID_FRAME.match(first):
        return "CamVid", [known.CAMVID], _CAMVID_CREDIT
    if {"trainannot", "valannot", "testannot"} & set(mask_folders):
        return "frames and masks in CamVid's layout", [known.CAMVID], None
    if "segmentationclass" in mask_folders and re.match(r"20\d\d_\d{6}\.jpg", first):
        return "Pascal VOC", [known.VOC], _VOC_CREDIT
    if "segmentationclass" in mask_folders and _VOC_YEAR.fullmatch(root.resolve().name):
        return "frames and masks in Pascal VOC's layout", [known.VOC], None
    return "frames and masks", [], None


def _descend(folder: Path | None, path: str) -> Path | None:
    """In any letter case."""
    for name in filter(None, path.split("/")):
        folder = folder and next((each for each in subfolders(folder) if each.name.lower() == name), None)
    return folder


def find_lists(root: Path, voc_folder: str = "imagesets/segmentation") -> dict[str, Path]:
    for folder in filter(None, (_descend(root, path) for path in (voc_folder, *_LIST_FOLDERS))):
        texts = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".txt")
        named = {split_named(path.stem) or path.stem.lower(): path for path in texts}
        if lists := {name: named[name] for name in _LISTS if name in named}:
            return lists
    return {}


def _open(root: Path, split: str, scheme: Scheme, place: Place, listing: Path | None = None) -> Frames:
    if place.frames is None or place.masks is None:
        present, lacks = (place.frames, "masks") if place.frames else (place.masks, "frames")
        raise InputError(f"The folder of {lacks} for {present} is missing. Add it, named like those of other splits.")
    frames = images_of(place.frames)
    if place.masks == place.frames:
        frames, masks = separate(frames)
    else:
        masks = images_of(place.masks)
        frames = [path for path in frames if place.masks not in path.parents]
    if not frames:
        raise InputError(f"{place.frames} holds no images. Copy the dataset again.")
    pairing = pair(keyed(frames, place.frames), keyed(masks, place.masks), place.frames, place.masks)
    if listing is not None:
        pairing = _listed(listing, pairing, keyed(frames, place.frames), place)
    return LabelledFiles(f"{root} ({split})", scheme.labels, pairing.pairs, scheme.read_mask, pairing.problems)


def images_of(folder: Path) -> list[Path]:
    """Without those of a split inside it."""
    return [
        path for path in walk_images(folder) if not any(map(split_named, path.parent.relative_to(folder).parts[:1]))
    ]


def _listed(listing: Path, whole: Pairing, frames: dict[Path, str], place: Place) -> Pairing:
    """Frames that the list does not name need no mask: most of VOC's have none."""
    assert place.frames is not None
    (chosen, problems), masks = listed_frames(listing, frames, place.frames), dict(whole.pairs)
    fix = f"has no one mask in {place.masks}. Give it exactly one."
    problems += [f"{frame}, which {listing} lists, {fix}" for frame in chosen if frame not in masks]
    return Pairing([(frame, masks[frame]) for frame in chosen if frame in masks], problems)


def listed_frames(listing: Path, frames: dict[Path, str], folder: Path) -> tuple[list[Path], list[str]]:
    """Those that a list names, and a message for each line that names none."""
    by_key, chosen, problems = {key: path for path, key in frames.items()}, set(), []
    for number, line in enumerate(files.read_text(listing, _MAX_LIST_BYTES).splitlines(), start=1):
        if not (line := line.strip(" \t,;")) or line.startswith("#"):
            continue
        entries = (line, re.split(r"[\s,;]", line)[0])  # A name may hold spaces, or a mask's name may follow it.
        frame = next((by_key[key] for entry in entries for key in _keys(entry) if key in by_key), None)
        if frame is None:
            problems.append(f"{listing}, line {number}: {folder} has no {line!r}. Add it, or remove the line.")
        else:
            chosen.add(frame)
    if not (chosen or problems):
        problems.append(f"{listing} lists no frames. List one name a line, or remove the file.")
    return sorted(chosen), problems


def _keys(entry: str) -> list[str]:
    """Longest first, since a list may give paths from anywhere above the folder of frames."""
    path = PureWindowsPath(entry.strip("\"'").lower())
    parts = (path.with_suffix("") if is_image(Path(path.name)) else path).parts
    return ["/".join(parts[start:]) for start in range(len(parts))]
