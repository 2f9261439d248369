"""A page of a dataset's frames, each beside its labels."""

from collections.abc import Iterable

import numpy as np

from ads.datasets.dataset import Sample
from ads.datasets.label_types import LabelType
from ads.imaging.drawing import sheet
from ads.imaging.images import Frame, resize_frame, size_of
from ads.spec.frame import Size
from ads.spec.labels import Labels

_PAGE_WIDTH = 960


def contact_sheet(title: str, samples: Iterable[Sample], label_type: LabelType, labels: Labels) -> Frame:
    """Draw the page. A mask that is shifted or mirrored shows in the overlay."""
    headings = ["frame", *label_type.headings]
    cell_width = _PAGE_WIDTH // len(headings)
    cell_height = cell_width * 3 // 4
    rows = []
    for sample in samples:
        size = size_of(sample.frame_bgr)
        scale = min(cell_width / size.width, cell_height / size.height)
        shown_size = Size(max(1, round(size.width * scale)), max(1, round(size.height * scale)))
        frame_bgr = resize_frame(sample.frame_bgr, shown_size)
        rows.append([frame_bgr, *label_type.pictures(frame_bgr, sample.truth, size, labels)])
    largest = Size(*np.max([size_of(row[0]) for row in rows], axis=0).tolist())
    return sheet(title, headings, [[_on_paper(picture, largest) for picture in row] for row in rows], labels)


def _on_paper(picture: Frame, size: Size) -> Frame:
    height, width = picture.shape[:2]
    return np.pad(picture, ((0, size.height - height), (0, size.width - width), (0, 0)), constant_values=255)
