"""A class that shrinks all round shows in its edges, where a shift does not."""

import numpy as np

from ads.heads.comparison import FIXED_POINT
from ads.heads.mask.objects import edge_offsets


def offsets_of(left, top, side):
    expected = np.zeros((40, 40), np.uint8)
    expected[10:30, 10:30] = 1
    mask = np.zeros_like(expected)
    mask[top : top + side, left : left + side] = 1
    found = edge_offsets(expected, mask, ["road", "car"], [1])
    return {name: total / count / FIXED_POINT for name, (total, count) in found.items()}


def test_a_shrunk_class_has_every_edge_moved_inwards():
    assert offsets_of(11, 11, 18) == {"across": 0, "down": 0, "size.car": -1}


def test_a_shifted_class_keeps_its_size():
    found = offsets_of(11, 10, 20)
    assert found["across"] == 1 and abs(found["size.car"]) < 0.05
