"""A sample of the generator's faults, in the tiny SegNet. benchmarks/test_faults.py runs them all on real models."""

from functools import cache

import cv2
import numpy as np
import pytest

from tests.export.conftest import quantised  # noqa: F401
from tests.faults import adapter
from tests.faults.editor import frame_size_of
from tests.faults.footage import write_camvid, write_clip, write_frames
from tests.faults.kinds import KINDS
from tests.faults.trial import Trial


@pytest.fixture(scope="module")
def trial_on(quantised, scenes, tmp_path_factory):  # noqa: F811
    export, _ = quantised
    size = frame_size_of(export / "fp32.onnx")
    paths = sorted([*scenes.glob("val/*.png"), *scenes.glob("test/*.png")])

    @cache
    def make(footage_name, has_labels):
        scratch = tmp_path_factory.mktemp("faults")
        if footage_name == "video":
            panned = [np.roll(cv2.imread(str(paths[0])), 2 * step, axis=1) for step in range(len(paths))]
            return Trial(export, write_clip(scratch / "data", panned, size), scratch)
        write = write_camvid if has_labels else write_frames
        return Trial(export, write(scratch / "data", paths, size, dark=footage_name == "dark"), scratch)

    return make


@pytest.mark.parametrize(
    ("kind", "variant", "has_labels"),
    [
        ("lost_in_two_frames", "int8", False),
        ("swapped_in_two_frames", "fp16", True),
        ("lost_in_a_corner", "int8", True),
        ("lost_in_the_dark", "fp16", False),
        ("lost_when_small", "fp32", False),
        ("phantom_in_one_frame", "int8", False),
        ("shifted", "int8", False),
        ("stale_layer", "fp32", True),
        ("flicker", "int8", False),
        ("late", "int8", False),
        ("one_runtime", "fp16", True),
    ],
)
def test_the_default_gate_fails_a_planted_fault_and_points_at_it(
    trial_on, tmp_path, monkeypatch, kind, variant, has_labels
):
    adapter.install(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert trial_on(KINDS[kind].footage, has_labels).run(kind, variant).miss is None
