"""Any sound graph comes to our opset. The oracle is the untouched graph, on ONNX Runtime or on ONNX's reference."""

from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization

from ads.base.errors import InputError
from ads.export.sources.standard_form import to_standard_form
from ads.graph.builder import OPSET, serialise
from ads.graph.rewrites.half_precision import to_half_precision
from tests.helpers import run_graph

SHAPE = (1, 4, 6, 8)
PIXELS = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)


def graph_of(opset, body, functions="", dtype="float", **constants):
    """A graph from `x` to `y`. A tuple among the constants is the shape of random weights."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1, "local" : 1]>
        g ({dtype}[n, 4, h, w] x) => ({dtype}[] y) {{ {body} }} {functions}""")
    random = np.random.default_rng(1)
    for name, value in constants.items():
        if isinstance(value, tuple):
            value = random.normal(size=value).astype({"float": "f"}.get(dtype, dtype))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def standard(model):
    content = serialise(to_standard_form(model, ["y"], SHAPE, Path("theirs.onnx")))
    onnx.checker.check_model(content, full_check=True)
    ours = onnx.ModelProto.FromString(content)
    assert [(each.domain, each.version) for each in ours.opset_import] == [("", OPSET)]
    assert [each.name for each in ours.graph.output] == ["y"]
    return ours


def assert_computes(model, expected, tolerance=1e-4):
    content = standard(model).SerializeToString()
    for runtime in ("onnxruntime", "openvino"):
        found = run_graph(content, runtime, PIXELS)[0]
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, atol=tolerance, rtol=tolerance, err_msg=runtime)


TOKENS = "t = Reshape(x, tokens)\n"
AS_TOKENS = {"tokens": [1, 24, 8]}
GRAPHS = {
    "Upsample": graph_of(7, 'y = Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 2.0]>(x)'),
    "Upsample by an input": graph_of(9, "y = Upsample(x, s)", s=np.float32([1, 1, 1.5, 3])),
    "the first Resize": graph_of(10, 'y = Resize<mode = "linear">(x, s)', s=np.float32([1, 1, 2, 0.5])),
    "the first Resize, down": graph_of(10, "y = Resize(x, s)", s=np.float32([1, 1, 0.5, 0.75])),
    "Softmax over several axes": graph_of(11, "y = Softmax<axis = 1>(x)"),
    "old attributes": graph_of(
        7,
        """a = Pad<pads = [0, 0, 1, 1, 0, 0, 1, 1]>(x) b = Clip<min = 0.0>(a)
        y = Slice<starts = [1], ends = [3], axes = [1]>(b)""",
    ),
    "Gelu": graph_of(20, 'a = Gelu(x) y = Gelu<approximate = "tanh">(a)'),
    "Swish": graph_of(24, "a = Swish(x) y = Swish<alpha = 2.0>(a)"),
    "RMSNormalization": graph_of(23, "y = RMSNormalization<axis = 2>(x, s)", s=(6, 8)),
    "GroupNormalization": graph_of(21, "y = GroupNormalization<num_groups = 2>(x, s, b)", s=(4,), b=(4,)),
    "MeanVarianceNormalization": graph_of(13, "y = MeanVarianceNormalization(x)"),
    "Attention": graph_of(23, "y = Attention(x, k, x)", k=SHAPE),
    "Attention on tokens": graph_of(
        23, TOKENS + "y = Attention<q_num_heads = 2, kv_num_heads = 2>(t, t, t)", **AS_TOKENS
    ),
    "masked Attention": graph_of(24, "y = Attention<is_causal = 1>(x, k, k, m)", k=(1, 2, 6, 8), m=(6, 6)),
    "RotaryEmbedding": graph_of(23, "y = RotaryEmbedding(x, c, s)", c=(1, 6, 4), s=(1, 6, 4)),
    "GridSample": graph_of(22, 'g = AffineGrid(t, s) y = GridSample<mode = "linear">(x, g)', t=(1, 2, 3), s=[*SHAPE]),
    "DeformConv": graph_of(
        22,
        "y = DeformConv<pads = [1, 1, 1, 1], strides = [2, 1], offset_group = 2, group = 2>(x, w, o, b, m)",
        w=(6, 2, 3, 3),
        o=(1, 36, 3, 8),
        b=(6,),
        m=(1, 18, 3, 8),
    ),
    "dilated AveragePool": graph_of(
        19, "y = AveragePool<kernel_shape = [2, 3], dilations = [2, 2], pads = [1, 1, 1, 1]>(x)"
    ),
    "a Pad that wraps": graph_of(19, 'y = Pad<mode = "wrap">(x, p)', p=[0, 0, 1, 2, 0, 0, 3, 0]),
    "any of bools": graph_of(
        20, "b = Greater(x, one) a = ReduceMax(b, axes) y = Cast<to = 1>(a)", one=np.float32(1), axes=[1]
    ),
    "weights in blocks": graph_of(
        21,
        "w = DequantizeLinear<axis = 1, block_size = 4>(q, s) y = Mul(x, w)",
        q=np.arange(48, dtype=np.int8).reshape(6, 8),
        s=(6, 2),
    ),
    "antialiasing": graph_of(18, 'y = Resize<mode = "cubic", antialias = 1>(x, , s)', s=np.float32([1, 1, 0.6, 1.5])),
    "a symmetric Resize": graph_of(
        19,
        'y = Resize<mode = "linear", coordinate_transformation_mode = "half_pixel_symmetric">(x, , s)',
        s=np.float32([1, 1, 1.3, 0.6]),
    ),
    "a Resize that keeps its ratio": graph_of(
        18, 'y = Resize<axes = [2, 3], keep_aspect_ratio_policy = "not_larger">(x, , , s)', s=[12, 12]
    ),
    "a norm of zeros": graph_of(13, "a = Relu(x) y = LpNormalization<axis = 1>(a)"),
    "a norm with a smaller scale": graph_of(17, "y = LayerNormalization<axis = 2>(x, s)", s=(8,)),
    "fewer indices than data": graph_of(13, "y = GatherElements<axis = 2>(x, i)", i=np.ones((1, 2, 3, 5), np.int64)),
    "computed amounts": graph_of(
        13,
        """z = ConstantOfShape<value = int64[1] {0}>(two) s = Shape(x) a, b = Split(s) p = Concat<axis = 0>(z, a, z, b)
        y = Pad(x, p)""",
        two=[2],
    ),
    "a shape after a pool that rounds up": graph_of(
        13,
        """p = MaxPool<kernel_shape = [2, 2], strides = [3, 3], pads = [1, 1, 1, 1], ceil_mode = 1>(x) s = Shape(p)
        y = Reshape(p, s)""",
    ),
    "a function": graph_of(
        17, "y = local.Twice(x)", '<domain: "local", opset_import: ["" : 16]> Twice (a) => (b) { b = Add(a, a) }'
    ),
    "If on a shape": graph_of(
        13,
        """s = Size(x) c = Greater(s, one)
        y = If(c) <then_branch = t () => (float[] a) { a = Relu(x) },
                   else_branch = e () => (float[] b) { b = Flatten(x) }>""",
        one=1,
    ),
    "If on the frame": graph_of(
        20,
        """s = ReduceMax<keepdims = 0>(x) c = Greater(s, one)
        y = If(c) <then_branch = t () => (float[] a) { a = Gelu(x) },
                   else_branch = e () => (float[] b) { b = Neg(x) }>""",
        one=np.float32(1),
    ),
    "a loop over a list": graph_of(
        13,
        """parts = SplitToSequence<axis = 1>(x) n = SequenceLength(parts) none = SequenceEmpty()
        all = Loop(n, yes, none) <body = b (int64 i, bool go, seq(float[]) had) => (bool on, seq(float[]) has) {
            on = Identity(go) part = SequenceAt(parts, i) has = SequenceInsert(had, part, zero) }>
        y = ConcatFromSequence<axis = 1>(all)""",
        yes=True,
        zero=0,
    ),
    "fused activations": graph_of(
        13,
        """a = com.microsoft.BiasGelu(x, b) c = com.microsoft.FastGelu(a, b) d = com.microsoft.Gelu(c)
        y = com.microsoft.QuickGelu(d)""",
        b=(8,),
    ),
    "FusedConv": graph_of(
        13, 'y = com.microsoft.FusedConv<activation = "LeakyRelu", activation_params = [0.2]>(x, w)', w=(2, 4, 3, 3)
    ),
    "FusedMatMul": graph_of(13, "y = com.microsoft.FusedMatMul<transB = 1, alpha = 0.5>(x, x)"),
    "fused norms": graph_of(
        17,
        TOKENS + "a = com.microsoft.SkipLayerNormalization(t, t, s, b, b) y = SimplifiedLayerNormalization(a, s)",
        s=(8,),
        b=(8,),
        **AS_TOKENS,
    ),
    "fused attention": graph_of(
        17,
        TOKENS
        + """a = com.microsoft.Attention<num_heads = 2>(t, w, b)
        y = com.microsoft.MultiHeadAttention<num_heads = 4>(a, t, t, b)""",
        w=(8, 24),
        b=(24,),
        **AS_TOKENS,
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_computes_the_same_in_our_opset(name):
    assert_computes(GRAPHS[name], run_graph(GRAPHS[name].SerializeToString(), "onnxruntime", PIXELS)[0])


def test_a_dilated_convolution_keeps_its_size_under_auto_pad():
    model = graph_of(13, 'y = Conv<auto_pad = "SAME_LOWER", dilations = [3, 2]>(x, w)', w=(2, 4, 2, 3))
    assert_computes(model, ReferenceEvaluator(model).run(None, {"x": PIXELS})[0])


@pytest.mark.parametrize(("dtype", "code"), [("float16", 10), ("double", 11)])
def test_every_float_becomes_fp32(dtype, code):
    body = f"a = Cast<to = 1>(x) b = Cast<to = {code}>(a) c = Conv(b, w) y = Relu(c)"
    model = graph_of(13, body, dtype=dtype, w=(2, 4, 3, 3))
    assert_computes(model, ReferenceEvaluator(model).run(None, {"x": PIXELS.astype(dtype)})[0], tolerance=0.01)
    assert [node.op_type for node in standard(model).graph.node] == ["Conv", "Relu"]


def test_a_filled_tensor_too_large_to_fold_goes_to_fp16():
    body = "a = ConstantOfShape<value = float[1] {2}>(s) b = Add(x, a) y = ReduceMean<axes = [0]>(b)"
    model = ir.from_proto(standard(graph_of(13, body, s=[2000, 4, 6, 8])))
    to_half_precision(model)
    onnx.checker.check_model(serialise(model), full_check=True)


class Frames(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = [{"x": PIXELS}]

    def get_next(self):
        return self.left.pop() if self.left else None


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_a_quantised_graph_still_runs_in_integers(form, tmp_path):
    body = """a = Conv<pads = [1, 1, 1, 1]>(x, w, a0) c = Sigmoid(a) d = Mul(a, c) e = Add(d, x)
        f = Concat<axis = 1>(e, d)
        g = Conv(f, v) h = MatMul(g, m) i = GlobalAveragePool(h) j = Flatten(i) y = Gemm<transB = 1>(j, u, b)"""
    model = graph_of(21, body, w=(4, 4, 3, 3), a0=(4,), b=(4,), v=(6, 8, 1, 1), m=(8, 8), u=(4, 6))
    del model.opset_import[1:]
    path = tmp_path / "int8.onnx"
    if form == "dynamic":
        quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QUInt8)
    else:
        quantization.quantize_static(
            model,
            path,
            Frames(),
            quantization.QuantFormat[form],
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    expected = run_graph(path.read_bytes(), "onnxruntime", PIXELS)[0]
    assert_computes(onnx.load(path), expected, tolerance=0.02 * np.ptp(expected))
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(standard(onnx.load(path)).SerializeToString(), options)
    fused = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert fused.count("ConvInteger" if form == "dynamic" else "QLinearConv") == 2


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[find] a = NonZero(x) y = Cast<to = 1>(a)", "NonZero node 'find' gives a shape that depends on the frame"),
        ("[own] y = local.Mine(x)", "local::Mine node 'own' is not a standard operator"),
        ("[sum] y = Add(x, s)", r"Add node 'sum' cannot take FLOAT \[1,4,6,8\], FLOAT \[5\]"),
        ("a = QuantizeLinear(x, one, zero) y = DequantizeLinear(a, one, zero)", "quantises to INT16"),
    ],
)
def test_a_refusal_names_the_node(body, message):
    with pytest.raises(InputError, match=message):
        standard(graph_of(21, body, s=(5,), one=np.float32(1), zero=np.int16(0)))
