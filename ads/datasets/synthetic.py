"""Drawn road scenes in CamVid's classes, for the demo and for checks that were given no data.

They have texture, because a flat frame puts every pooling window in a tie.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ads.datasets.dataset import Frames, Labelling, Sample
from ads.datasets.known import CAMVID
from ads.datasets.label_types import MASK_LABELS
from ads.imaging.images import write_image
from ads.spec.frame import Size

_Colour = tuple[int, int, int]


class Scenes(Frames):
    """The same scenes for the same seed."""

    def __init__(self, size: Size, count: int, seed: int = 0, labelled: bool = False) -> None:
        self.description = "synthetic scenes"
        self.labelling = Labelling(MASK_LABELS, CAMVID.labels) if labelled else None
        self._size = size
        self._count = count
        self._seed = seed

    def __len__(self) -> int:
        return self._count

    def read(self, index: int) -> Sample:
        scene = _Scene(self._size, np.random.default_rng([self._seed, index]))
        return Sample(f"synthetic-{self._seed}-{index:04d}", scene.draw(), scene.mask if self.labelling else None)


def write_dataset(root: Path, size: Size, counts: Mapping[str, int]) -> None:
    """Write so many scenes for each split, laid out as CamVid is."""
    for split, count in counts.items():
        for sample in Scenes(size, count, seed=1 + ("train", "val", "test").index(split), labelled=True):
            write_image(root / split / f"{sample.name}.png", sample.frame_bgr)
            write_image(root / f"{split}annot" / f"{sample.name}.png", sample.truth)


class _Scene:
    """Painted from far to near. Places are fractions of the frame's width and height."""

    def __init__(self, size: Size, rng: np.random.Generator) -> None:
        self._size = size
        self._rng = rng
        self._horizon = rng.uniform(0.42, 0.56)
        self._centre = rng.uniform(0.35, 0.65)
        self._frame = np.zeros((size.height, size.width, 3), np.uint8)
        self.mask = np.zeros((size.height, size.width), np.uint8)

    def draw(self) -> Any:
        self._background()
        things: list[Callable[[float, float, float], None]] = [self._sign, self._bicyclist]
        things += [self._car, self._pedestrian] * int(self._rng.integers(1, 3))
        self._rng.shuffle(things)
        for thing, near in zip(things, np.sort(self._rng.uniform(0.25, 0.9, len(things))), strict=True):
            on_road = thing in (self._car, self._bicyclist)
            across = self._rng.choice([-1, 1]) * (self._rng.uniform(0, 0.35) if on_road else 0.52)
            thing(self._centre + across * near, self._horizon + near * (1 - self._horizon), near)
        light = cv2.resize(self._rng.uniform(0.85, 1.15, (4, 5)), self._size, interpolation=cv2.INTER_CUBIC)
        grain = 5 * self._rng.standard_normal(self._frame.shape, np.float32)
        return (self._frame * light[..., None] + grain).clip(0, 255).astype(np.uint8)

    def _background(self) -> None:
        horizon, centre = self._horizon, self._centre
        uniform = self._rng.uniform
        self._box("sky", (235, 205, 165), 0, 0, 1, 1)
        for left in np.arange(0, 1, 0.17):
            top = horizon - uniform(0.05, 0.15) - 0.5 * abs(left + 0.08 - centre)
            self._box("building", (105, 125, 165), left, top, left + uniform(0.12, 0.2), horizon)
            for row in np.arange(top + 0.03, horizon - 0.05, 0.08):
                self._box("building", (70, 70, 85), left + 0.03, row, left + 0.08, row + 0.03)
        for x in uniform(0, 1, 2):
            self._oval("tree", (50, 115, 55), x, horizon - 0.12, uniform(0.05, 0.1), uniform(0.1, 0.16))
        left = uniform(0, 0.7)
        self._box("fence", (130, 185, 200), left, horizon - 0.07, left + 0.3, horizon)
        self._box("pavement", (160, 160, 165), 0, horizon, 1, 1)
        road = [(centre - 0.02, horizon), (centre + 0.02, horizon), (centre + 0.45, 1), (centre - 0.45, 1)]
        self._polygon("road", (85, 80, 80), road)
        self._polygon("road", (215, 215, 215), [(centre, horizon), (centre + 0.008, 1), (centre - 0.008, 1)])

    def _car(self, x: float, y: float, near: float) -> None:
        self._box("car", (165, 70, 40), x - 0.13 * near, y - 0.17 * near, x + 0.13 * near, y - 0.03 * near)
        self._box("car", (110, 60, 45), x - 0.1 * near, y - 0.27 * near, x + 0.1 * near, y - 0.17 * near)
        for side in (-0.09, 0.09):
            self._oval("car", (25, 25, 25), x + side * near, y - 0.03 * near, 0.03 * near, 0.04 * near)

    def _pedestrian(self, x: float, y: float, near: float) -> None:
        self._oval("pedestrian", (50, 50, 190), x, y - 0.17 * near, 0.04 * near, 0.18 * near)
        self._oval("pedestrian", (130, 160, 215), x, y - 0.38 * near, 0.025 * near, 0.04 * near)

    def _bicyclist(self, x: float, y: float, near: float) -> None:
        self._oval("bicyclist", (150, 50, 150), x, y - 0.08 * near, 0.025 * near, 0.09 * near)
        self._oval("bicyclist", (190, 70, 190), x, y - 0.25 * near, 0.045 * near, 0.12 * near)

    def _sign(self, x: float, y: float, near: float) -> None:
        self._box("pole", (35, 45, 45), x - 0.012 * near, y - 0.6 * near, x + 0.012 * near, y)
        self._oval("sign", (30, 210, 235), x, y - 0.6 * near, 0.06 * near, 0.08 * near)

    def _box(self, name: str, colour: _Colour, left: float, top: float, right: float, bottom: float) -> None:
        self._polygon(name, colour, [(left, top), (right, top), (right, bottom), (left, bottom)])

    def _oval(self, name: str, colour: _Colour, x: float, y: float, across: float, down: float) -> None:
        turn = np.linspace(0, 2 * np.pi, 24)
        self._polygon(name, colour, list(zip(x + across * np.cos(turn), y + down * np.sin(turn), strict=True)))

    def _polygon(self, name: str, colour_bgr: _Colour, corners: Sequence[tuple[float, float]]) -> None:
        points = [(np.array(corners) * self._size).round().astype(np.int32)]
        cv2.fillPoly(self._frame, points, (colour_bgr + self._rng.uniform(-18, 18, 3)).tolist())
        cv2.fillPoly(self.mask, points, (CAMVID.labels.names.index(name),))
