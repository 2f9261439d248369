"""An endless, seeded stream of augmented batches."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ads.datasets.dataset import Frames, Sample
from ads.imaging.images import Frame, Mask
from ads.spec.frame import Size
from ads.train.augment import augment, paste

_MAX_DECODED_BYTES = 300_000_000  # In each process that makes crops.


class Views(Protocol):
    """Makes a random view of a sample: a frame of the size `crop`, and its targets."""

    @property
    def frames(self) -> Frames: ...

    @property
    def crop(self) -> Size: ...

    def __call__(self, index: int, rng: np.random.Generator) -> tuple[Frame, NDArray[Any]]: ...


@dataclass(frozen=True)
class MaskViews:
    frames: Frames
    size: Size
    crop: Size
    varied: bool = True
    mixed_share: float = 0.0
    _decoded: dict[int, Sample] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __call__(self, index: int, rng: np.random.Generator) -> tuple[Frame, Mask]:
        view = self._view(index, rng)
        if rng.random() >= self.mixed_share:
            return view
        return paste(view, self._view(int(rng.integers(len(self.frames))), rng), rng)

    def _view(self, index: int, rng: np.random.Generator) -> tuple[Frame, Mask]:
        sample = self._read(index)
        return augment(sample.frame_bgr, sample.truth, self.size, self.crop, rng, self.varied)

    def _read(self, index: int) -> Sample:
        """Decoding is over half of a crop's cost, and a GPU waits for it. So a small dataset is decoded only once."""
        if index in self._decoded:
            return self._decoded[index]
        sample = self.frames.read(index)
        if len(self.frames) * (sample.frame_bgr.nbytes + sample.truth.nbytes) <= _MAX_DECODED_BYTES:
            self._decoded[index] = sample
        return sample


@dataclass(frozen=True)
class Crops(Dataset[tuple[Frame, NDArray[Any]]]):
    """Each follows from its number alone, whichever process makes it. Each epoch visits every sample once."""

    views: Views
    seed: int

    def __getitem__(self, number: int) -> tuple[Frame, NDArray[Any]]:
        length = len(self.views.frames)
        epoch, place = divmod(number, length)
        index = int(_order(self.seed, epoch, length)[place])
        return self.views(index, np.random.default_rng([self.seed, epoch, index, 1]))


def batches(
    crops: Crops, batch_size: int, first: int = 0, every: int = 1, workers: int = 0
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield full batches of uint8 frames and their targets: batch number `first`, and from there on one in `every`."""
    numbers = (range(batch * batch_size, (batch + 1) * batch_size) for batch in count(first, every))
    # Any other way to start the workers runs the caller's script again, which then needs a guard for `__main__`.
    workers = workers if sys.platform == "linux" else 0
    context = "fork" if workers else None
    loader = DataLoader(
        crops,
        batch_sampler=map(list, numbers),
        num_workers=workers,
        multiprocessing_context=context,
        pin_memory=workers > 0 and torch.cuda.is_available(),
    )
    return iter(loader)


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, length: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch]).permutation(length)
