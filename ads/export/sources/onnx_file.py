"""Adopts a third party's ONNX file. Nothing here needs PyTorch."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
import onnx

from ads.artifact.model_file import GRAPH_NAME, ModelFile
from ads.base.errors import InputError, first_line
from ads.base.progress import Progress, silent
from ads.export import pipeline
from ads.export.quantise import onnx_runtime
from ads.export.sources.normalise import to_bare_network
from ads.export.sources.trial_run import Description, try_out
from ads.export.verify import Oracle
from ads.runtimes.adapter import Settings
from ads.runtimes.source_graph import Untouched, open_graph
from ads.serve.model import Model
from ads.spec.card import Card, Size
from ads.system.processor import usable_cores

_QUANTISED = {"QuantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "ConvInteger"}
_MAX_BYTES = 2_000_000_000  # One protobuf holds 2 GiB.


def adopt(
    theirs: onnx.ModelProto,
    path: Path,
    description: Description,
    folder: Path,
    request: pipeline.Request,
    progress: Progress = silent,
) -> pipeline.Exported:
    if request.trainer is not None:
        raise InputError("Fine-tuning needs the PyTorch model. Leave out --qat-minutes.")
    if request.int8 is not None:
        onnx_runtime.require()
    layout, height, width = _input_of(theirs, path)
    card = description.card(request.size or (Size(width, height) if height and width else None), request.frames)
    if card.input.size != (width or card.input.size.width, height or card.input.size.height):
        raise InputError(
            f"{path} takes {width or 'any'} x {height or 'any'} only. Leave out --size, and use --camera for frames "
            "of another size."
        )
    frames = pipeline.frames_to_check(card, folder, request)

    progress("Reading the graph", 0.0)
    content = theirs.SerializeToString()
    card = _tried(ModelFile(path, card, content), layout, description.output_name)
    card = pipeline.export_card(card, request, kept := {GRAPH_NAME: content})
    graph = to_bare_network(theirs, card, path)
    oracle = Oracle(
        "the untouched file",
        lambda: Model(Untouched(ModelFile(path, card, content), Settings(usable_cores())), card, "reference"),
        lambda parity, frames: "If near-ties explain that, check on real frames with --data, or set --min-agreement.",
    )
    calibrate = partial(onnx_runtime.calibrate, graph, card, progress=progress)
    return pipeline.export(pipeline.Source(card, graph, oracle, kept, calibrate), frames, folder, request, progress)


def read(path: Path) -> onnx.ModelProto:
    """With any external weights taken in, so that the copy which is kept stands alone."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:
        raise InputError(f"Cannot read {path} ({first_line(error)}). Give a whole ONNX file.") from error
    if not model.graph.output:
        raise InputError(f"{path} is truncated or is no ONNX file. Copy it again.")
    if _QUANTISED & {node.op_type for node in model.graph.node}:
        raise InputError(f"{path} is quantised already. Give the FP32 file, and add --int8.")
    if sum(4 * np.prod(tensor.dims, dtype=float) for tensor in model.graph.initializer) > _MAX_BYTES:
        raise InputError(f"{path} has over {_MAX_BYTES / 1e9:g} GB of weights, more than one ONNX file can hold.")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise InputError(
            f"Cannot read the external weights of {path} ({first_line(error)}). Copy them beside it."
        ) from error
    return model


def _input_of(model: onnx.ModelProto, path: Path) -> tuple[Literal["nchw", "nhwc"], int, int]:
    """The layout, the height and the width. A side that is free is 0."""
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in weights]
    sides = [max(side.dim_value, 0) for side in inputs[0].type.tensor_type.shape.dim] if len(inputs) == 1 else []
    if len(sides) == 4 and sides[0] <= 1 and inputs[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
        if sides[1] == 3 or (sides[1] == 0 and sides[3] != 3):
            return "nchw", sides[2], sides[3]
        if sides[3] == 3:
            return "nhwc", sides[1], sides[2]
    listed = ", ".join(f"{each.name} ({onnx.helper.printable_type(each.type)})" for each in inputs)
    raise InputError(f"{path} takes {listed}. Give a file whose one input is FP32, of 1 x 3 x H x W or 1 x H x W x 3.")


def _tried(file: ModelFile, layout: Literal["nchw", "nhwc"], output_name: str | None) -> Card:
    axes = (0, 2, 3, 1) if layout == "nhwc" else (0, 1, 2, 3)
    with closing(open_graph(file, Settings(usable_cores()))) as graph:
        card = try_out(
            file.card, lambda pixels: graph.run(cast(Any, pixels.transpose(axes).copy())), output_name, "onnx"
        )
    assert card.own is not None
    return replace(card, own=replace(card.own, input_layout=layout))
