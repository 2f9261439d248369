"""Peak memory must not grow with the work."""

from benchmarks.memory import peak_kb

_CALIBRATE = """
import sys, tempfile
from pathlib import Path
from unittest import mock
from ads.datasets.synthetic import Scenes
from ads.spec.frame import Size
from benchmarks.subjects import subject
from tests.helpers import export_network

source = subject("segnet-slim")
size = Size(320, 240)
count = int(sys.argv[1])
# A budget that cannot be met takes the export through every pass over the frames.
budget = {"max_miou_drop": 0, "max_class_drop": 0, "max_float_share": 0, "waive": ("enough_frames",)}
options = {"size": size, "data": Scenes(size, count), "min_agreement": 0.9, "int8": True, "calibration_frames": count}
# Only the number of frames to calibrate on may differ between two runs.
with tempfile.TemporaryDirectory() as folder, mock.patch("ads.export.quantise.run._MAX_VALIDATION_FRAMES", 2):
    report = export_network(source.network, source.card, Path(folder), **options, **budget)
assert "int8" in report.refusals
"""


def test_calibration_memory(record):
    few_kb, many_kb = (peak_kb(_CALIBRATE, count) for count in (16, 160))
    record(f"{few_kb / 1024:.0f} MB with 16 frames, {many_kb / 1024:.0f} MB with 160")
    assert many_kb < 1.1 * few_kb
