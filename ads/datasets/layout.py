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
    split: rf"({names})(set|20\d\d)?"
    for split, names in {"train": "train(ing)?", "val": "e?val(id(ation)?)?", "test": "test(ing)?"}.items()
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


def find_places(root: Path) -> dict[str, Place]:
    """By split. Empty unless there are both frames and masks."""
    found: dict[tuple[str, str], list[Path]] = {}
    for split, role, folder in named_folders(root):
        found.setdefault((split, role), []).append(folder)
    if not any(role == "masks" and any(map(_has_images, found[split, role])) for split, role in found):
        shared = {split: folders[0] for (split, role), folders in found.items() if role == "frames"} or {WHOLE: root}
        mixed = any(separate(list_images(folder))[1] for folder in shared.values())
        return {split: Place(folder, folder) for split, folder in shared.items()} if mixed else {}
    if not any(role == "frames" for _, role in found):
        return {}
    splits = [split for split in _SPLITS if any(split == each for each, _ in found)]
    if "train" not in splits and all((WHOLE, role) in found for role in _ROLES):
        splits.insert(0, WHOLE)
    return {split: Place(*(_only(found.get((split, role), []), role) for role in _ROLES)) for split in splits}


def named_folders(root: Path) -> Iterator[tuple[str, str, Path]]:
    """As in train/images, images/train, train_images, or train beside trainannot."""
    for folder in subfolders(root):
        split, role = _read_name(folder.name)
        if not (split or role):
            continue
        inner = {path: _read_name(path.name) for path in ([] if split and role else subfolders(folder))}
        completing = {
            path: names for path, names in inner.items() if all(map(bool, (split or names[0], role or names[1])))
        }
        for path, (inner_split, inner_role) in completing.items():
            yield split or inner_split, role or inner_role, path
        has_frames_inside = any(role or inner_role == "frames" for _, inner_role in completing.values())
        if not has_frames_inside or (role and list_images(folder)):
            yield split, role or "frames", folder


def _read_name(name: str) -> tuple[str, str]:
    """The split and the role that it names. Either may be empty."""
    plain = re.sub(r"[-_. ]", "", name.lower())
    for split, split_pattern in (*_SPLITS.items(), (WHOLE, "")):
        for role, role_pattern in (*_ROLES.items(), ("", "")):
            if re.fullmatch(f"({split_pattern})({role_pattern})|({role_pattern})({split_pattern})", plain):
                return split, role
    return WHOLE, ""


def _has_images(folder: Path) -> bool:
    return any(walk_images(folder))


def _only(folders: list[Path], role: str) -> Path | None:
    filled = list(filter(_has_images, folders)) if len(folders) > 1 else folders
    if len(filled) > 1:
        raise InputError(f"Both {filled[0]} and {filled[1]} may hold the {role}. Rename the one that does not.")
    return next(iter(filled or folders), None)
