"""ONNX Runtime calibrates a graph that came without PyTorch."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx_ir as ir

from ads.base.progress import Progress, tracked
from ads.datasets.dataset import Frames
from ads.export.assemble import lower_unpooling
from ads.export.quantise.layers import all_layers
from ads.export.quantise.plan import Range
from ads.graph.builder import name_of, producer_of
from ads.imaging.images import fit_frame
from ads.runtimes.source_graph import to_pixels
from ads.spec.frame import Input
from ads.system.quiet import quietly


class _Reader:
    """Hands out the inputs in the way that ONNX Runtime's calibrator asks for them."""

    def __init__(self, feeds: Iterator[dict[str, Any]]) -> None:
        self._feeds = feeds

    def get_next(self) -> dict[str, Any] | None:
        return next(self._feeds, None)


def ranges(network: ir.Model, spec: Input, frames: Frames, progress: Progress) -> dict[str, Range]:
    """Calibrate by minimum and maximum, which keeps two numbers of each tensor. Histograms would keep the tensors."""
    from onnxruntime.quantization import CalibrationMethod, create_calibrator

    runnable = network.clone()
    lower_unpooling(runnable)
    input_name = name_of(network.graph.inputs[0])
    samples = tracked(frames, "Calibrating with ONNX Runtime", progress)
    feeds = ({input_name: to_pixels(fit_frame(sample.frame_bgr, spec), spec)} for sample in samples)
    outputs = [layer.integer_output for layer in all_layers(network.graph)]
    operators = {"Conv", *(producer_of(each).op_type for each in outputs if each is not None)}
    with tempfile.TemporaryDirectory(prefix="ads-calibration-") as scratch, quietly():
        path = Path(scratch) / "float.onnx"
        ir.save(runnable, path)
        augmented = str(path.with_name("augmented.onnx"))
        calibrator = create_calibrator(path, sorted(operators), augmented, CalibrationMethod.MinMax)
        calibrator.collect_data(_Reader(feeds))
        found = {name: tensor.range_value for name, tensor in calibrator.compute_data().items()}
    return {name: (low.item(), high.item()) for name, (low, high) in found.items()}
