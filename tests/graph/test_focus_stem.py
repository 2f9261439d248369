"""The Focus stem's other forms, against ONNX Runtime on the graph as it was."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from ads.graph.builder import Builder, serialise, set_outputs, tidy, typed
from ads.graph.rewrites import focus_stem
from ads.graph.taps import sample_layers
from tests.helpers import ONNX_RUNTIMES, run_graph

YOLOX = [(0, 0), (1, 0), (0, 1), (1, 1)]
PIXELS = np.random.default_rng(0).integers(256, size=(1, 3, 8, 12)).astype(np.float32)


def stem(corners=YOLOX, in_integers=False, end=99, by_axis=True, stride=1, is_shared=False):
    pixels = ir.val("pixels", ir.DataType.FLOAT, PIXELS.shape)
    graph = ir.Graph([pixels], [], nodes=[], opset_imports={"": 18}, name="stem")
    build = Builder(graph)
    parts = []
    for row, column in corners or ():
        if by_axis:
            parts.append(build("Slice", build("Slice", pixels, [row], [end], [2], [2]), [column], [99], [-1], [2]))
        else:
            parts.append(build("Slice", pixels, [row, column], [end, 99], [2, 3], [2, 2]))
    stack = build("Concat", *parts, axis=1) if corners else build("SpaceToDepth", pixels, blocksize=2)
    # Whole numbers make the sums exact in any order.
    weights = np.random.default_rng(1).integers(-60, 60, (5, 12, 3, 3))
    if in_integers:
        quantiser = np.float32(1), np.uint8(0)
        stack = build("DequantizeLinear", build("QuantizeLinear", stack, *quantiser), *quantiser)
        weights = build("DequantizeLinear", weights.astype(np.int8), np.ones(5, np.float32), axis=0)
    else:
        weights = weights.astype(np.float32)
    outputs = {"sums": build("Conv", stack, weights, pads=[1, 0, 1, 2], strides=[stride, stride])}
    if is_shared:
        outputs["other"] = build("Relu", stack)
    set_outputs(graph, {name: typed(each, ir.DataType.FLOAT, [None] * 4) for name, each in outputs.items()})
    model = ir.Model(graph, ir_version=8)
    tidy(model)
    return ir.from_proto(onnx.shape_inference.infer_shapes(ir.to_proto(model)))


def rewritten(model):
    copy = model.clone()
    focus_stem.apply(copy.graph, focus_stem.default_form(copy.graph))
    tidy(copy)
    assert not focus_stem.forms(copy.graph)
    return copy


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
@pytest.mark.parametrize(
    "options",
    [{}, {"by_axis": False, "stride": 2}, {"corners": None}, {"corners": [*YOLOX[1:], YOLOX[0]], "in_integers": True}],
)
def test_it_gives_the_same_sums_without_slices(runtime, options):
    model = stem(**options)
    new = rewritten(model)
    operators = {node.op_type for node in new.graph}
    assert "Slice" not in operators and ("SpaceToDepth" in operators) == ("in_integers" in options)
    (expected,) = run_graph(serialise(model), "onnxruntime", PIXELS)
    assert np.array_equal(run_graph(serialise(new), runtime, PIXELS)[0], expected)


@pytest.mark.parametrize("options", [{"end": 6}, {"corners": [*YOLOX[:3], YOLOX[0]]}, {"is_shared": True}])
def test_what_only_resembles_it_is_left(options):
    assert focus_stem.default_form(stem(**options).graph) is None


def test_a_layer_diff_sees_the_channels_in_their_old_order():
    def run(content):
        names = [output.name for output in onnx.load_from_string(content).graph.output]
        return dict(zip(names, run_graph(content, "onnxruntime", PIXELS), strict=True))

    model = stem([*YOLOX[1:], YOLOX[0]], in_integers=True)
    (old,), (new,) = (sample_layers(serialise(each), (), run) for each in (model, rewritten(model)))
    assert np.array_equal(old.input, new.input)
