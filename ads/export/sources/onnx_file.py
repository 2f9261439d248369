"""Adopts a third party's ONNX file. Nothing here needs PyTorch."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from ads.artifact.model_file import GRAPH_NAME, ModelFile, parse_onnx
from ads.base import files
from ads.base.arguments import option
from ads.base.errors import InputError, first_line
from ads.base.progress import Progress
from ads.datasets.dataset import Frames
from ads.export.quantise import onnx_runtime
from ads.export.quantise.targets import Target
from ads.export.request import Request
from ads.export.sources.normalise import to_bare_network
from ads.export.sources.source import Calibrated, Source
from ads.export.sources.trial_run import DESCRIBING_OPTIONS, described_card, try_out
from ads.graph.layers import name_layers
from ads.heads.head import Head
from ads.heads.parity import Parity
from ads.heads.registry import Heads
from ads.runtimes import registry
from ads.runtimes.adapter import Settings
from ads.runtimes.source_graph import SourceGraph, in_layout, open_graph
from ads.serve.model import Model
from ads.spec.frame import Size
from ads.spec.origin import Own
from ads.system.processor import usable_cores

TITLE = "an ONNX file"
OPTIONS: tuple[str, ...] = DESCRIBING_OPTIONS

_QUANTISED = {"QuantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "ConvInteger"}
_MAX_BYTES = 2_000_000_000  # One protobuf holds 2 GiB.


def recognises(request: Request) -> bool:
    return request.path is not None and request.path.suffix.lower() == ".onnx"


def open_source(request: Request) -> Source:
    if request.qat_minutes is not None:
        raise InputError(f"Fine-tuning needs the PyTorch model. Leave out {option('qat_minutes')}.")
    if request.int8:
        registry.find("onnxruntime").require()  # It calibrates.
    path = Path(request.source)
    proto = _read(path)
    own, height, width = _input_of(proto, path)
    card = replace(described_card(request, Size(width, height) if height and width else None), own=own)
    if card.input.size != (width or card.input.size.width, height or card.input.size.height):
        raise InputError(
            f"{path} takes {width or 'any'} x {height or 'any'} only. Leave out {option('size')}, "
            f"and use {option('camera')} for frames of another size."
        )
    file = ModelFile(path, card, proto.SerializeToString())
    with closing(open_graph(file, Settings(usable_cores()))) as graph:
        card, notes = try_out(card, lambda pixels: graph.run(in_layout(pixels, own)), request.describe)
    return OnnxSource(proto, replace(file, card=request.settle(card)), notes)


class OnnxSource(Source):
    title = "the untouched file"
    translator = "onnxscript"

    def __init__(self, proto: onnx.ModelProto, file: ModelFile, notes: Sequence[str]) -> None:
        super().__init__(file.card, notes, has_own_labels=False, input_is_described=True)
        self._proto = proto
        self._file = file

    @cached_property
    def graph(self) -> ir.Model:
        return to_bare_network(self._proto, self.card, self._file.path)

    @property
    def files(self) -> Mapping[str, bytes]:
        return {GRAPH_NAME: self._file.content}

    def open_reference(self, heads: Heads) -> Model:
        return Model(SourceGraph(self._file, heads, Settings(usable_cores())), heads, "reference")

    def explain_mismatch(self, head: Head, parity: Parity, frames: Frames) -> str:
        return (
            f"If near-ties explain that, check on real frames with {option('data')}, or set {option('min_agreement')}."
        )

    def calibrate(self, frames: Frames, target: Target, progress: Progress) -> Calibrated:
        network = self.graph.clone()
        name_layers(network)
        return Calibrated(
            network, onnx_runtime.ranges(network, self.card.input, frames, progress), "ONNX Runtime's ranges"
        )


def _read(path: Path) -> onnx.ModelProto:
    """Take any external weights in, so that the copy which is kept stands alone."""
    model = parse_onnx(files.read_bytes(path), path)
    if _QUANTISED & {node.op_type for node in model.graph.node}:
        raise InputError(f"{path} is quantised already. Give the FP32 file, and add {option('int8', True)}.")
    if sum(4 * np.prod(tensor.dims, dtype=float) for tensor in model.graph.initializer) > _MAX_BYTES:
        raise InputError(f"{path} has over {_MAX_BYTES / 1e9:g} GB of weights, more than one ONNX file can hold.")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(
            f"Cannot read the external weights of {path} ({first_line(error)}). Copy them beside it."
        ) from error
    return model


def _input_of(model: onnx.ModelProto, path: Path) -> tuple[Own, int, int]:
    """Return the input's layout, its height and its width. A side that is free is 0."""
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in weights]
    sides = [max(side.dim_value, 0) for side in inputs[0].type.tensor_type.shape.dim] if len(inputs) == 1 else []
    if len(sides) == 4 and sides[0] <= 1 and inputs[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
        if sides[1] == 3 or (sides[1] == 0 and sides[3] != 3):
            return Own("onnx", "nchw"), sides[2], sides[3]
        if sides[3] == 3:
            return Own("onnx", "nhwc"), sides[1], sides[2]
    listed = ", ".join(f"{each.name} ({onnx.helper.printable_type(each.type)})" for each in inputs)
    raise InputError(f"{path} takes {listed}. Give a file whose one input is FP32, of 1 x 3 x H x W or 1 x H x W x 3.")
