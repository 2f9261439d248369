"""What every reader yields. Frames are read when asked for, so memory does not grow with a dataset."""

import hashlib
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ads.base.arguments import option
from ads.base.errors import InputError
from ads.datasets.label_types import BOX_LABELS, MASK_LABELS, LabelType
from ads.datasets.layout import names_a_part
from ads.datasets.schemes import Scheme
from ads.imaging.boxes import Boxes
from ads.imaging.images import Frame, Mask, read_frame, size_of, subfolders, walk_images
from ads.spec.card import HeadCard
from ads.spec.frame import Size
from ads.spec.kinds import task_of
from ads.spec.labels import Labels
from ads.system.parallel import in_parallel, ordered_map


@dataclass(frozen=True)
class Sample:
    name: str
    frame_bgr: Frame
    truth: Any = None
    """The frame's labels, in the form that their `LabelType` has."""

    folder: str | None = None
    """The subfolder of its split that the frame lies in, which makes a slice."""
    file_name: str | None = None
    """`name` differs from this where two frames have one file name."""
    time_s: float | None = None
    """That of a recording's frame."""

    @cached_property
    def pixels_sha256(self) -> bytes:
        digest = hashlib.sha256(str(self.frame_bgr.shape).encode())
        digest.update(np.ascontiguousarray(self.frame_bgr).data)
        return digest.digest()

    @property
    def printable_name(self) -> str:
        """A file's name need not be Unicode."""
        return self.name.encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class Labelling:
    """How some frames are labelled."""

    type: LabelType
    labels: Labels

    def why_not_for(self, head: HeadCard, description: str, is_mapped: bool = False) -> str | None:
        """Say why a head cannot be scored against these labels. With a class map, their classes may differ."""
        if self.type.kind != head.kind:
            return (
                f"{description} is labelled for {task_of(self.type.kind)}, and the model is for {task_of(head.kind)}. "
                "Give data for its task, or a folder of frames without labels."
            )
        if not is_mapped and not self.labels.means_the_same(head.labels):
            return (
                f"The model's classes ({', '.join(head.labels.names)}) differ from those of "
                f"{description} ({', '.join(self.labels.names)}). "
                f"Put a classes.txt into the dataset, or give {option('labels')}, "
                f"or to bench a {option('class_map')}; or use a folder of frames without labels."
            )
        return None


class Frames(Sequence[Sample]):
    """Samples in a fixed order. If there is a `labelling`, each has its truth."""

    description: str
    labelling: Labelling | None = None
    problems: Sequence[str] = ()
    """A message for each file that was left out, for want of its partner."""
    notes: Sequence[str] = ()
    """What a user should know about these frames, though it is no fault."""
    waived: Sequence[str] = ()
    """The checks that these frames have failed, and that the user has waived."""
    is_thread_safe: bool = False
    """Several threads may read at once, and in any order."""

    @abstractmethod
    def read(self, index: int) -> Sample: ...

    def read_all(self, indices: Sequence[int]) -> list[Sample]:
        return in_parallel(self.read, indices) if self.is_thread_safe else list(map(self.read, indices))

    def read_ahead(self) -> Iterator[Sample]:
        """Yield every sample, while other threads read the next ones."""
        return ordered_map(self.read, range(len(self))) if self.is_thread_safe else iter(self)

    def truth_bytes(self, sample: Sample) -> bytes:
        """Return what is hashed of a sample's labels."""
        return b"" if self.labelling is None else self.labelling.type.as_bytes(sample.truth)

    def path_of(self, index: int) -> Path | None:
        """Return the frame's file, if it has one of its own."""
        return None

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        return self.only(chosen) if isinstance(chosen, range) else self.read(chosen)

    def __iter__(self) -> Iterator[Sample]:
        return map(self.read, range(len(self)))

    def spread(self, count: int | None) -> "Frames":
        """Take at most `count` samples, evenly spaced, since neighbouring frames look alike."""
        if count is None or count >= len(self):
            return self
        return self.only(evenly_spaced(len(self), count))

    def only(self, indices: Sequence[int]) -> "Frames":
        return _Subset(self, indices)


def evenly_spaced(length: int, count: int) -> list[int]:
    """Return at most `count` of the places in a sequence of that length."""
    return np.linspace(0, length - 1, min(count, length)).round().astype(int).tolist()


class _Subset(Frames):
    def __init__(self, whole: Frames, indices: Sequence[int]) -> None:
        self.description = whole.description
        self.labelling = whole.labelling
        self.notes = whole.notes
        self.waived = whole.waived
        self.is_thread_safe = whole.is_thread_safe
        self._whole = whole
        self._indices = indices

    def __len__(self) -> int:
        return len(self._indices)

    def read(self, index: int) -> Sample:
        return self._whole.read(self._indices[index])

    def path_of(self, index: int) -> Path | None:
        return self._whole.path_of(self._indices[index])


class FrameFiles(Frames):
    """Files that each hold a frame. `read_truth` takes such a file and the frame's size, and returns its labels."""

    is_thread_safe = True

    def __init__(
        self,
        description: str,
        paths: Sequence[Path],
        labelling: Labelling | None = None,
        read_truth: Callable[[Path, Size], Any] = lambda path, size: None,
        problems: Sequence[str] = (),
        notes: Sequence[str] = (),
        read_picture: Callable[[Path], Frame] = read_frame,
    ) -> None:
        self.notes = notes
        self.description = description
        self.labelling = labelling
        self.problems = problems
        self._paths = paths
        self._read_truth = read_truth
        self._read_picture = read_picture
        self._has_twins = len({path.name.lower() for path in paths}) < len(paths)

    def __len__(self) -> int:
        return len(self._paths)

    def path_of(self, index: int) -> Path:
        return self._paths[index]

    def read(self, index: int) -> Sample:
        path = self._paths[index]
        frame_bgr = self._read_picture(path)
        # Names must differ, even where two folders hold a file of one name.
        name = f"{index}-{path.parent.name}-{path.name}" if self._has_twins else path.name
        folder = path.parts[self._split_depth] if len(path.parts) > self._split_depth + 1 else None
        return Sample(name, frame_bgr, self._read_truth(path, size_of(frame_bgr)), folder, path.name)

    @cached_property
    def _split_depth(self) -> int:
        """The number of parts in the path of the folder that holds all the frames, and any subfolders of them."""
        shared = Path(os.path.commonpath({path.parent for path in self._paths}))
        is_lone_subfolder = names_a_part(shared.parent.name) and not names_a_part(shared.name)
        return len(shared.parts) - 1 if is_lone_subfolder else len(shared.parts)


def frames_with_masks(
    description: str,
    labels: Labels,
    pairs: Sequence[tuple[Path, Path]],
    read_mask: Callable[[Path], Mask],
    problems: Sequence[str] = (),
) -> Frames:
    """Open pairs of a frame's file and a mask's file."""
    mask_paths = dict(pairs)

    def read_truth(frame_path: Path, size: Size) -> Mask:
        mask = read_mask(mask_paths[frame_path])
        if size_of(mask) != size:
            raise InputError(
                f"The mask {mask_paths[frame_path]} is {size_of(mask)}, but its frame {frame_path} is {size}. "
                "Give both the same size."
            )
        return mask

    return FrameFiles(description, list(mask_paths), Labelling(MASK_LABELS, labels), read_truth, problems)


def frames_with_boxes(
    description: str,
    labels: Labels,
    paths: Sequence[Path],
    read_boxes: Callable[[Path, Size], Boxes],
    problems: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> Frames:
    return FrameFiles(description, paths, Labelling(BOX_LABELS, labels), read_boxes, problems, notes)


def unlabelled_note(description: str, unlabelled: Sequence[Path], labelled: int, fate: str) -> list[str]:
    """Count the frames that have no labels aloud. Raises if most have none, since the labels are then misplaced."""
    if not unlabelled:
        return []
    count = f"{len(unlabelled)} of the {len(unlabelled) + labelled} frames of {description}, such as {unlabelled[0]},"
    if len(unlabelled) > labelled:
        raise InputError(
            f"{count} have no labels. Check where the labels are. Give a frame that has no objects an empty file or "
            "entry, or remove it."
        )
    return [f"{count} have no labels, and {fate}."]


def shared_frames(train: Frames, val: Frames) -> str | None:
    """Return a message if the two splits have files in common."""
    train_paths = set(map(train.path_of, range(len(train))))
    both = [path for path in map(val.path_of, range(len(val))) if path is not None and path in train_paths]
    if not both:
        return None
    return f"{len(both)} frames, such as {min(both)}, are in both train and val. List each in one only."


@dataclass(frozen=True)
class Dataset:
    """A labelled dataset. A split is listed when it is opened, so one that is not used is never touched."""

    root: Path
    format: str
    scheme: Scheme
    splits: Mapping[str, Callable[[], Frames]]
    credit: str | None = None
    """Who labelled it, and on what terms. Weights that are trained on it carry this."""
    folders: tuple[Path, ...] = ()
    """Those that frames and labels are read from."""
    label_type: LabelType = MASK_LABELS

    @property
    def labels(self) -> Labels:
        return self.scheme.labels

    def unread_folders(self) -> list[Path]:
        """Return the folders with images that lie at the top, or beside the ones that are read."""
        read = set(self.folders)
        above = {parent for folder in read for parent in folder.parents if parent.is_relative_to(self.root)}
        beside = {path for parent in above - read for path in subfolders(parent)}
        return sorted(path for path in beside - above - read if any(walk_images(path)))

    def split(self, name: str) -> Frames:
        if name.lower() not in self.splits:
            raise InputError(f"{self.root} has no split {name!r}. It has: {', '.join(self.splits)}.")
        frames = self.splits[name.lower()]()
        if len(frames.problems) > 1:
            raise InputError(f"{frames.problems[0]} `ads data` lists {len(frames.problems) - 1} more.")
        if frames.problems:
            raise InputError(frames.problems[0])
        if not frames:
            raise InputError(f"{frames.description} has no frames. Check its folders.")
        return frames
