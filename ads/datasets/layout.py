"""Finds the folders of frames and of masks by their names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ads.base.errors import InputError
from ads.datasets.pairing import separate
from ads.imaging.images import list_images, subfolders, walk_images

WHOLE = ""
"""In place of a split's name, for folders that are not divided."""

_SPLITS = {
    "train": r"(train(ing)?)(set|20\d\d)?|default",  # CVAT calls a subset that has no name "default".
    "val": r"(e?val(id(ation)?)?)(set|20\d\d)?",
    "test": r"(test(ing)?)(set|20\d\d)?",
}
_ROLES = {
    "frames": "im(age|g)s?(dir)?|frames?|jpegimages|photos?|pictures?|rgb|inputs?|(701)?stillsrawfull",
    "masks": "masks?|labels?|ann(s|ots?|otations?|dir)?|gts?|groundtruths?|seg(s|mentations?|mentationclass)?|"
    "targets?|labeledapprovedfull",
}


@dataclass(frozen=True)
class Place:
    """Frames and masks may share a folder."""

    frames: Path | None
    masks: Path | None


def split_named(name: str) -> str | None:
    return next((split for split, pattern in _SPLITS.items() if re.fullmatch(pattern, name.lower())), None)


def names_a_part(name: str) -> bool:
    """Tell whether a folder is named for a split, for frames or for masks."""
    return any(_read_name(name))


def descend(folder: Path, path: str) -> Path | None:
    """Follow a path of subfolders in any letter case. Return None if one is missing."""
    for name in filter(None, path.split("/")):
        if (folder / name).is_dir():  # This spares listing a folder that may hold thousands of drives.
            folder = folder / name
            continue
        matches = [each for each in subfolders(folder) if each.name.lower() == name.lower()]
        if not matches:
            return None
        folder = matches[0]
    return folder


def split_of(relative: Path) -> str:
    """Return the split that a folder of this path is named for. By default it is `train`."""
    return next(filter(None, map(split_named, relative.parts)), "train")


def split_folders(root: Path) -> list[tuple[str, Path]]:
    """Return the subfolders that are named for splits, each with its split; or else the root, as `train`."""
    named = [(split_named(folder.name), folder) for folder in subfolders(root)]
    return [(split, folder) for split, folder in named if split] or [("train", root)]


def label_folder_of(frames: Path) -> Path:
    """Return `labels/val` for `images/val`, and the like. Where there is no such folder, labels lie beside frames."""
    for folder in (frames, *frames.parents):
        split, role = _read_name(folder.name)
        if role == "frames":
            siblings = [each for each in subfolders(folder.parent) if _read_name(each.name) == (split, "masks")]
            siblings.sort(key=lambda each: each.name.lower() != "labels")
            inner = "/".join(frames.relative_to(folder).parts)
            found = (descend(each, inner) for each in siblings)
            return next(filter(None, found), frames)
    return frames


def find_places(root: Path) -> dict[str, Place]:
    """Return the folders of each split. The result is empty unless there are both frames and masks."""
    found: dict[tuple[str, str], list[Path]] = {}
    for split, role, folder in named_folders(root):
        found.setdefault((split, role), []).append(folder)
    mask_folders = [folder for (_, role), folders in found.items() if role == "masks" for folder in folders]
    frame_folders = {split: folders[0] for (split, role), folders in found.items() if role == "frames"}
    if not any(map(_has_images, mask_folders)):
        shared = frame_folders or {WHOLE: root}
        if not any(map(_holds_frames_and_masks, shared.values())):
            return {}
        return {split: Place(folder, folder) for split, folder in shared.items()}
    if not frame_folders:
        return {}
    named_splits = {split for split, _ in found}
    splits = [split for split in _SPLITS if split in named_splits]
    if "train" not in splits and all((WHOLE, role) in found for role in _ROLES):
        splits.insert(0, WHOLE)
    places = {}
    for split in splits:
        frames = _only(found.get((split, "frames"), []), "frames")
        masks = _only(found.get((split, "masks"), []), "masks")
        places[split] = Place(frames, masks)
    return places


def named_folders(root: Path) -> Iterator[tuple[str, str, Path]]:
    """Yield the split, role and path of folders such as train/images, images/train, train_images or trainannot."""
    found = list(_folders_by_name(root))
    data = descend(root, "data")
    if data is not None and all(role != "frames" for _, role, _ in found) and list_images(data):
        found.append((WHOLE, "frames", data))  # As FiftyOne calls the folder of frames in all its exports.
    return iter(found)


def _folders_by_name(root: Path) -> Iterator[tuple[str, str, Path]]:
    for folder in subfolders(root):
        split, role = _read_name(folder.name)
        if split and role:
            yield split, role, folder
        elif split or role:
            is_divided = False
            for path in subfolders(folder):  # Its name may give the half that is missing.
                inner_split, inner_role = _read_name(path.name)
                if (split or inner_split) and (role or inner_role):
                    yield split or inner_split, role or inner_role, path
                    if role or inner_role == "frames":
                        is_divided = True
            if not is_divided or (role and list_images(folder)):
                yield split, role or "frames", folder


def _read_name(name: str) -> tuple[str, str]:
    """Return the split and the role that a folder's name gives. Either may be empty."""
    plain = re.sub(r"[-_. ]", "", name.lower())
    for split, split_pattern in (*_SPLITS.items(), (WHOLE, "")):
        for role, role_pattern in (*_ROLES.items(), ("", "")):
            if re.fullmatch(f"({split_pattern})({role_pattern})|({role_pattern})({split_pattern})", plain):
                return split, role
    return WHOLE, ""


def _has_images(folder: Path) -> bool:
    return any(walk_images(folder))


def _holds_frames_and_masks(folder: Path) -> bool:
    _, masks = separate(list_images(folder))
    return bool(masks)


def _only(folders: list[Path], role: str) -> Path | None:
    filled = list(filter(_has_images, folders)) if len(folders) > 1 else folders
    if len(filled) > 1:
        raise InputError(f"Both {filled[0]} and {filled[1]} may hold the {role}. Rename the one that does not.")
    return next(iter(filled or folders), None)
