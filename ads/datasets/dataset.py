"""What every reader yields. Frames are read when asked for, so memory does not grow with a dataset."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ads.base.errors import InputError
from ads.datasets.schemes import Scheme
from ads.imaging.boxes import Boxes
from ads.imaging.images import IGNORE, Frame, Mask, read_frame, size_of, subfolders, walk_images
from ads.spec.card import Card, Labels, Size, Task


@dataclass(frozen=True)
class Sample:
    name: str
    frame_bgr: Frame
    mask: Mask | None = None
    boxes: Boxes | None = None

    @property
    def printable_name(self) -> str:
        """A file's name need not be Unicode."""
        return self.name.encode(errors="backslashreplace").decode()

    def label_bytes(self) -> bytes:
        parts = (self.mask,) if self.boxes is None else (self.boxes.xyxy, self.boxes.class_ids, self.boxes.ignored)
        return b"".join(part.tobytes() for part in parts if part is not None)

    def class_counts(self) -> NDArray[np.int64]:
        """Of pixels or of boxes, by id. What is void or ignored is at `IGNORE`."""
        ids = self.mask if self.boxes is None else np.where(self.boxes.ignored, IGNORE, self.boxes.class_ids)
        return np.bincount([] if ids is None else ids.ravel(), minlength=IGNORE + 1).astype(np.int64)


class Frames(Sequence[Sample]):
    """Samples in a fixed order. With `labels`, each has a mask or boxes, as `task` says."""

    description: str
    labels: Labels | None = None
    task: Task = "segmentation"
    problems: Sequence[str] = ()
    """A message for each file that was left out, for want of its partner."""

    @abstractmethod
    def read(self, index: int) -> Sample: ...

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        return _Subset(self, chosen) if isinstance(chosen, range) else self.read(chosen)

    def __iter__(self) -> Iterator[Sample]:
        return map(self.read, range(len(self)))

    def spread(self, count: int | None) -> "Frames":
        """At most `count` samples, evenly spaced, since neighbouring frames look alike."""
        if count is None or count >= len(self):
            return self
        return self.only(np.linspace(0, len(self) - 1, count).round().astype(int).tolist())

    def only(self, indices: Sequence[int]) -> "Frames":
        return _Subset(self, indices)

    def require_task(self, task: Task) -> None:
        if self.labels is not None and self.task != task:
            raise InputError(
                f"{self.description} is labelled for {self.task}, and the model is for {task}. "
                "Give data for its task, or a folder of frames without labels."
            )

    def require_labels(self, card: Card) -> None:
        """Refuse to score a model against labels that mean something else."""
        self.require_task(card.task)
        if self.labels is not None and not self.labels.means_the_same(model_labels := card.labels):
            raise InputError(
                f"The model's classes ({', '.join(model_labels.names)}) differ from those of "
                f"{self.description} ({', '.join(self.labels.names)}). "
                "Give --labels, or to bench a --class-map; or use a folder of frames without labels."
            )


class _Subset(Frames):
    def __init__(self, whole: Frames, indices: Sequence[int]) -> None:
        self.description, self.labels, self.task = whole.description, whole.labels, whole.task
        self._whole, self._indices = whole, indices

    def __len__(self) -> int:
        return len(self._indices)

    def read(self, index: int) -> Sample:
        return self._whole.read(self._indices[index])


class ImageFiles(Frames):
    """Image files without labels."""

    def __init__(self, description: str, paths: Sequence[Path]) -> None:
        self.description, self._paths = description, paths

    def __len__(self) -> int:
        return len(self._paths)

    def read(self, index: int) -> Sample:
        return Sample(self._paths[index].name, read_frame(self._paths[index]))


class LabelledFiles(Frames):
    """Pairs of a frame file and a mask file."""

    def __init__(
        self,
        description: str,
        labels: Labels,
        pairs: Sequence[tuple[Path, Path]],
        read_mask: Callable[[Path], Mask],
        problems: Sequence[str] = (),
    ) -> None:
        self.description, self.labels, self.problems = description, labels, problems
        self._pairs, self._read_mask = pairs, read_mask
        self._name = _namer([frame for frame, _ in pairs])

    def __len__(self) -> int:
        return len(self._pairs)

    @property
    def files(self) -> set[Path]:
        return {frame for frame, _ in self._pairs}

    def read(self, index: int) -> Sample:
        frame_path, mask_path = self._pairs[index]
        frame_bgr, mask = read_frame(frame_path), self._read_mask(mask_path)
        if size_of(mask) != size_of(frame_bgr):
            raise InputError(
                f"The mask {mask_path} is {size_of(mask)}, but its frame {frame_path} is "
                f"{size_of(frame_bgr)}. Give both the same size."
            )
        return Sample(self._name(index), frame_bgr, mask)


class BoxedFiles(Frames):
    """Frame files, and a function from such a file and its size to its boxes."""

    task = "detection"

    def __init__(
        self,
        description: str,
        labels: Labels,
        paths: Sequence[Path],
        read_boxes: Callable[[Path, Size], Boxes],
        problems: Sequence[str] = (),
    ) -> None:
        self.description, self.labels, self.problems = description, labels, problems
        self._paths, self._read_boxes, self.files = paths, read_boxes, set(paths)
        self._name = _namer(paths)

    def __len__(self) -> int:
        return len(self._paths)

    def read(self, index: int) -> Sample:
        frame_bgr = read_frame(path := self._paths[index])
        return Sample(self._name(index), frame_bgr, boxes=self._read_boxes(path, size_of(frame_bgr)))


def _namer(paths: Sequence[Path]) -> Callable[[int], str]:
    """Names must differ, even where two folders hold a file of one name."""
    if len({path.name.lower() for path in paths}) == len(paths):
        return lambda index: paths[index].name
    return lambda index: f"{index}-{paths[index].parent.name}-{paths[index].name}"


def shared_frames(train: Frames, val: Frames) -> str | None:
    """A message, if the two splits have any."""
    if (
        isinstance(train, LabelledFiles | BoxedFiles)
        and isinstance(val, LabelledFiles | BoxedFiles)
        and (both := train.files & val.files)
    ):
        return f"{len(both)} frames, such as {min(both)}, are in both train and val. List each in one only."
    return None


@dataclass(frozen=True)
class Dataset:
    """A labelled dataset. A split is listed when it is opened, so one that is not used is never touched."""

    root: Path
    kind: str
    scheme: Scheme
    splits: Mapping[str, Callable[[], Frames]]
    credit: str | None = None
    """Who labelled it, and on what terms. Weights that are trained on it carry this."""
    folders: tuple[Path, ...] = ()
    """Those that frames and masks are read from."""
    task: Task = "segmentation"

    @property
    def labels(self) -> Labels:
        return self.scheme.labels

    def unread_folders(self) -> list[Path]:
        """Those with images, at the top or beside the ones that are read."""
        above = {parent for folder in self.folders for parent in folder.parents if parent.is_relative_to(self.root)}
        others = (
            {path for parent in above - set(self.folders) for path in subfolders(parent)} - above - set(self.folders)
        )
        return sorted(path for path in others if any(walk_images(path)))

    def split(self, name: str) -> Frames:
        if name.lower() not in self.splits:
            raise InputError(f"{self.root} has no split {name!r}. It has: {', '.join(self.splits)}.")
        frames = self.splits[name.lower()]()
        if frames.problems:
            more = len(frames.problems) - 1
            raise InputError(frames.problems[0] + (f" `ads data` lists {more} more." if more else ""))
        return frames
