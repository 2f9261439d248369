"""Finds each frame's mask by its name."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ads.imaging.images import IMAGE_SUFFIXES

_FRAME_WORDS = "img|image|rgb|frame"
_MASK_WORDS = "masks?|labels?|lbl|gt|seg|segmentation|ann|annot|annotation|l"
_EXTENSIONS = "|".join(suffix[1:] for suffix in sorted(IMAGE_SUFFIXES))


@dataclass(frozen=True)
class Pairing:
    pairs: list[tuple[Path, Path]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def pair(frames: Mapping[Path, str], masks: Mapping[Path, str], frame_folder: Path, mask_folder: Path) -> Pairing:
    """Files come with their keys. Equal keys pair first; the rest pair without words such as "_mask"."""
    result = Pairing()
    lone_frames, lone_masks = _match(frames, masks, str, str, result)
    lone_frames, lone_masks = _match(lone_frames, lone_masks, _frame_core, _mask_core, result)
    for alone, lacks, folder in ((lone_frames, "mask", mask_folder), (lone_masks, "frame", frame_folder)):
        result.problems.extend(
            f"{path} has no {lacks} of the same name in {folder}. Add the {lacks}, or remove this file."
            for path in alone
        )
    result.pairs.sort()
    return result


def keyed(paths: Iterable[Path], folder: Path) -> dict[Path, str]:
    return {path: path.relative_to(folder).with_suffix("").as_posix().lower() for path in paths}


def separate(images: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The frames and the masks of a folder that holds both. There are no masks unless one has its frame."""
    frames: list[Path] = []
    masks: list[Path] = []
    for path in images:
        is_mask = path.suffix.lower() not in (".jpg", ".jpeg") and _without(_MASK_WORDS, path.stem) != path.stem
        # Alone, "_L" is as likely to mark a stereo pair's left frame.
        (masks if is_mask and not path.stem.lower().endswith("_l") else frames).append(path)
    if {_frame_core(path.stem.lower()) for path in frames} & {_mask_core(path.stem.lower()) for path in masks}:
        return frames, masks
    return list(images), []


def _match(
    frames: Mapping[Path, str],
    masks: Mapping[Path, str],
    frame_key: Callable[[str], str],
    mask_key: Callable[[str], str],
    result: Pairing,
) -> tuple[dict[Path, str], dict[Path, str]]:
    """Adds to `result`, and returns the files that are still alone."""
    groups: dict[str, tuple[list[Path], list[Path]]] = {}
    for side, (paths, key_of) in enumerate(((frames, frame_key), (masks, mask_key))):
        for path, key in paths.items():
            groups.setdefault(key_of(key), ([], []))[side].append(path)
    settled: set[Path] = set()
    for group in filter(all, groups.values()):
        settled.update(group[0], group[1])
        if twins := next((side for side in group if len(side) > 1), None):
            result.problems.append(f"{twins[0]} and {twins[1]} have the same name. Remove one of them.")
        else:
            result.pairs.append((group[0][0], group[1][0]))
    return (
        {path: key for path, key in frames.items() if path not in settled},
        {path: key for path, key in masks.items() if path not in settled},
    )


def _without(words: str, key: str) -> str:
    return re.sub(rf"(^|(?<=/))({words})([-_. ]|(?=\d))(?!.*/)|[-_. ]({words})$", "", key, flags=re.IGNORECASE)


def _frame_core(key: str) -> str:
    return _without(_FRAME_WORDS, key)


def _mask_core(key: str) -> str:
    return _frame_core(re.sub(rf"\.({_EXTENSIONS})$", "", _without(_MASK_WORDS, key)))
