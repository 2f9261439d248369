"""One pass over every frame and mask, so that a bad file stops a run at its start."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ads.base.errors import InputError
from ads.base.progress import Progress, tracked
from ads.datasets.dataset import Frames
from ads.imaging.images import IGNORE, size_of
from ads.spec.card import Size


@dataclass(frozen=True)
class Survey:
    sizes: Counter[Size]
    class_counts: NDArray[np.int64]
    """Of pixels or of boxes."""
    void_count: int
    box_sides: NDArray[np.float64]
    """Each box's width and height, as fractions of its frame's."""
    problems: list[str]
    sound: list[int]
    """The places of the samples that could be read."""

    @property
    def commonest_size(self) -> Size:
        return self.sizes.most_common(1)[0][0]


def survey(frames: Frames, stage: str, progress: Progress, keep_going: bool = False) -> Survey:
    """Raises at the first problem, unless told to keep going and list them."""
    sizes: Counter[Size] = Counter()
    counts, problems, sound = np.zeros(IGNORE + 1, np.int64), list(frames.problems), []
    sides = []
    for index in tracked(range(len(frames)), stage, progress):
        try:
            sample = frames.read(index)
        except InputError as error:
            if not keep_going:
                raise
            problems.append(str(error))
            continue
        sound.append(index)
        sizes[size_of(sample.frame_bgr)] += 1
        counts += sample.class_counts()
        if (boxes := sample.boxes) is not None:
            sides.append((boxes.xyxy[:, 2:] - boxes.xyxy[:, :2])[~boxes.ignored] / size_of(sample.frame_bgr))
    if sides and not counts[:IGNORE].any():
        problems.append(f"No frame of {frames.description} has a box. Check its labels.")
    elif (
        frames.labels
        and sound
        and not sides
        and (present := np.count_nonzero(counts[:IGNORE])) < 1 + bool(counts[IGNORE])
    ):
        problems.append(
            f"Every pixel of {frames.description} is void{' or of one class' * present}. Check its masks; "
            f"if {IGNORE} marks a class in them, give that id in the class file."
        )
    if problems and not keep_going:
        raise InputError(problems[0])
    return Survey(
        sizes,
        counts[: len(frames.labels or ())],
        int(counts[IGNORE]),
        np.concatenate([np.zeros((0, 2)), *sides]),
        problems,
        sound,
    )
