"""Opens the frames of a bench run."""

from pathlib import Path

from ads.base.errors import InputError
from ads.bench.job import Workload
from ads.datasets.dataset import Frames
from ads.datasets.sources import open_frames
from ads.datasets.synthetic import Scenes
from ads.spec.card import Size

SYNTHETIC_FRAMES = 100


def open_workload(workload: Workload) -> Frames:
    if workload.data is not None:
        frames = open_frames(Path(workload.data), workload.split, ("val", "test", "train"), workload.choice)
        return frames.spread(workload.frames)
    if workload.split is not None:
        raise InputError("--split chooses a part of a dataset. Give the dataset with --data.")
    return Scenes(Size(workload.width, workload.height), workload.frames or SYNTHETIC_FRAMES)
