"""ONNX Runtime calibrates a graph that came without PyTorch."""

import tempfile
from pathlib import Path
from typing import Any

import onnx_ir as ir

from ads.base.progress import Progress, tracked
from ads.export.assemble import lower_unpooling
from ads.export.quantise.layers import all_layers
from ads.export.quantise.lift import name_layers
from ads.export.quantise.run import Calibrated, Int8Request
from ads.graph.builder import name_of
from ads.imaging.images import resize_frame
from ads.runtimes import registry
from ads.runtimes.source_graph import to_pixels
from ads.spec.card import Card
from ads.system.quiet import quietly


def require() -> None:
    registry.find("onnxruntime").require()


def calibrate(graph: ir.Model, card: Card, request: Int8Request, progress: Progress) -> Calibrated:
    """By minimum and maximum, which keeps two numbers of each tensor. Its histograms would keep the tensors."""
    from onnxruntime.quantization import CalibrationMethod, create_calibrator

    network = graph.clone()
    name_layers(network)
    lower_unpooling(runnable := network.clone())
    feeds = (
        {name_of(network.graph.inputs[0]): to_pixels(resize_frame(sample.frame_bgr, card.input.frame_size), card.input)}
        for sample in tracked(request.calibration, "Calibrating with ONNX Runtime", progress)
    )

    class Reader:
        def get_next(self) -> Any:
            return next(feeds, None)

    operators = {producer.op_type for layer in all_layers(network.graph) if (producer := layer.output.producer())}
    with tempfile.TemporaryDirectory(prefix="ads-calibration-") as scratch, quietly():
        ir.save(runnable, path := Path(scratch) / "float.onnx")
        augmented = str(path.with_name("augmented.onnx"))
        calibrator = create_calibrator(path, sorted({"Conv", *operators}), augmented, CalibrationMethod.MinMax)
        calibrator.collect_data(Reader())
        found = {name: tensor.range_value for name, tensor in calibrator.compute_data().items()}
    return Calibrated(
        network, {name: (low.item(), high.item()) for name, (low, high) in found.items()}, "ONNX Runtime's ranges"
    )
