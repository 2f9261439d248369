"""A page of a dataset's frames, each beside its labels."""

from collections.abc import Iterable

import numpy as np

from ads.datasets.dataset import Sample
from ads.imaging.drawing import colourise, draw_boxes, overlay, sheet
from ads.imaging.images import Frame, resize_frame, resize_nearest, size_of
from ads.spec.card import Labels, Size

_CELL = Size(320, 240)


def contact_sheet(title: str, samples: Iterable[Sample], labels: Labels) -> Frame:
    """A mask that is shifted or mirrored shows in the overlay."""
    rows = [_row(sample, labels) for sample in samples]
    cell = Size(*np.max([size_of(row[0]) for row in rows], axis=0).tolist())
    headings = ["frame", "mask (void is black)", "both"] if len(rows[0]) == 3 else ["frame", "boxes (thin if ignored)"]
    return sheet(title, headings, [[_on_paper(picture, cell) for picture in row] for row in rows], labels)


def _row(sample: Sample, labels: Labels) -> list[Frame]:
    width, height = size_of(sample.frame_bgr)
    scale = min(_CELL.width / width, _CELL.height / height) * (1 if sample.boxes is None else 1.5)
    frame_bgr = resize_frame(
        sample.frame_bgr, size := Size(max(1, round(width * scale)), max(1, round(height * scale)))
    )
    if sample.boxes is not None:
        return [frame_bgr, draw_boxes(frame_bgr, sample.boxes.scaled(scale, scale), labels)]
    assert sample.mask is not None
    mask = resize_nearest(sample.mask, size)
    return [frame_bgr, colourise(mask, labels), overlay(frame_bgr, mask, labels, 0.5, legend=False)]


def _on_paper(picture: Frame, size: Size) -> Frame:
    height, width = picture.shape[:2]
    return np.pad(picture, ((0, size.height - height), (0, size.width - width), (0, 0)), constant_values=255)
