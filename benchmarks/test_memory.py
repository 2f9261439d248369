"""Peak memory must not grow with the work."""

from benchmarks.memory import peak_kb

_CALIBRATE = """
import sys, tempfile
from pathlib import Path
from ads.spec.card import Budget, Size
from ads.datasets.synthetic import Scenes
from ads.export.quantise.run import Int8Request
from ads.export.sources.torch_source import export_network
from ads.export.pipeline import Request
from benchmarks.subjects import subject

source, size = subject("segnet-slim"), Size(320, 240)
# A budget that cannot be met takes the export through every pass over the frames.
int8 = Int8Request(Scenes(size, int(sys.argv[1])), Scenes(size, 2), budget=Budget(-1, -1), max_float_share=0)
with tempfile.TemporaryDirectory() as folder:
    export_network(source.network, source.card, Path(folder), Request(size, min_agreement=0.9, int8=int8))
"""


def test_calibration_memory(record):
    few_kb, many_kb = (peak_kb(_CALIBRATE, count) for count in (16, 160))
    record(f"{few_kb / 1024:.0f} MB with 16 frames, {many_kb / 1024:.0f} MB with 160")
    assert many_kb < 1.1 * few_kb
