"""The forms that export applies without timing them. The oracle is the model's own graph, or the plain form."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import ads
from ads.artifact.model_file import ModelFile
from ads.datasets.synthetic import Scenes
from ads.export.assemble import as_file, assemble
from ads.export.parts import parts_of
from ads.export.tune.choices import Choices
from ads.export.tune.tuner import read_graph
from ads.spec.frame import Input, Size
from ads.spec.origin import Export
from tests.helpers import ONNX_RUNTIMES, ads_command, edit_file, labels_of, mask_model_card, normalised, run_graph

SIZE = Size(48, 32)
CARD = mask_model_card(labels_of(5), Input(SIZE))
FRAME = Scenes(SIZE, 1)[0].frame_bgr
RELEASED = Path(__file__).parents[1] / "released/files"


def resize(source, *, sizes=None, scales=None, placing="half_pixel", to="y"):
    constant = f"value_ints = {sizes}" if sizes else f"value_floats = {[float(each) for each in scales]}"
    return f"""
        {to}_by = Constant<{constant}>()
        {to} = Resize<mode = "linear", coordinate_transformation_mode = "{placing}">
            ({source}, , {", " if sizes else ""}{to}_by)
    """


def crop(top, left):
    return f"""
        starts = Constant<value_ints = [{top}, {left}]>()
        ends = Constant<value_ints = [{top + 32}, {left + 48}]>()
        axes = Constant<value_ints = [-2, 3]>()
        y = Slice(large, starts, ends, axes)
    """


WHOLE = [1, 5, 32, 48]
UPSAMPLED = resize("coarse", sizes=WHOLE, to="large")
TAILS = {
    "scales": resize("coarse", scales=[1, 1, 4, 4]),
    "scales that are not the sizes' ratio": resize("coarse", scales=[1, 1, 4.1, 4.05]),
    "corners": resize("coarse", sizes=WHOLE, placing="align_corners"),
    "asymmetric": resize("coarse", sizes=WHOLE, placing="asymmetric"),
    "crop": resize("coarse", sizes=[1, 5, 40, 53], to="large") + crop(3, 1),
    "two resizes": resize("coarse", sizes=[1, 5, 15, 23], placing="align_corners", to="half")
    + "same = Identity(half) floats = Cast<to = 1>(same)"
    + resize("floats", sizes=WHOLE),
    "softmax": UPSAMPLED + "y = LogSoftmax<axis = 1>(large)",
    "softmax between two resizes": resize("coarse", scales=[1, 1, 2, 2], to="half")
    + "shares = Softmax<axis = 1>(half)"
    + resize("shares", sizes=WHOLE),
    "classes last": "last = Transpose<perm = [0, 2, 3, 1]>(coarse)"
    + resize("last", sizes=[1, 32, 48, 5], to="large")
    + "shares = Softmax(large) y = Transpose<perm = [0, 3, 1, 2]>(shares)",
}


def network(tail, returns="float[1, 5, 32, 48]"):
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 18]> network (float[1, 3, 32, 48] x) => ({returns} y) {{
            coarse = Conv<strides = [4, 4], pads = [1, 1, 1, 1]>(x, first) {tail}
        }}
    """)
    weights = np.random.default_rng(0).standard_normal((5, 3, 3, 3), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "first"))
    return onnx.shape_inference.infer_shapes(model)


def operators(file):
    return [node.op_type for node in onnx.load_from_string(file.content).graph.node]


def assert_gives_the_networks_mask(file, model):
    expected = run_graph(model.SerializeToString(), "onnxruntime", normalised([FRAME], CARD).numpy())[0].argmax(axis=1)
    assert len(np.unique(expected)) > 2
    for runtime in ONNX_RUNTIMES:
        mask, finite = run_graph(file.content, runtime, FRAME[None])[:2]
        assert finite and np.array_equal(mask, expected), runtime


@pytest.mark.parametrize("name", TAILS)
def test_the_upsampling_is_found_and_the_tuner_can_change_its_form(name):
    model = network(TAILS[name])
    default = assemble(ir.from_proto(model), CARD, Path("fp32.onnx"))
    graph = read_graph(default)
    (form,) = parts_of(CARD)["tail"].forms(graph.graph)
    other = as_file(Choices({"tail": form}).applied(graph, CARD), CARD, default.path)
    for file in (default, other):
        assert operators(file).count("Resize") == (1 if name == "softmax between two resizes" else 0)
        assert_gives_the_networks_mask(file, model)


def test_a_step_that_changes_the_winner_is_not_passed_over():
    model = network(UPSAMPLED + "y = Softmax<axis = 3>(large)")
    assert_gives_the_networks_mask(assemble(ir.from_proto(model), CARD, Path("fp32.onnx")), model)


@pytest.mark.parametrize(("variant", "scores"), [("fp16", False), ("fp32", True)])
def test_a_file_for_gpus_or_with_scores_keeps_its_resize(variant, scores):
    card = replace(CARD, export=Export(variant, scores, None, {}))
    assert "Resize" in operators(assemble(ir.from_proto(network(TAILS["scales"])), card, Path("file.onnx")))


def adopt(folder, **options):
    tail = UPSAMPLED + "shares = Softmax<axis = 1>(large) y = ArgMax<axis = 1, keepdims = 0>(shares)"
    onnx.save(network(tail, "int64[1, 32, 48]"), folder / "theirs.onnx")
    described = {"labels": list("abcde"), "normalisation": "imagenet", "channels": "rgb"}
    return ads.export_model(folder / "theirs.onnx", folder / "out", **described, **options)["fp32"]


def test_a_users_own_softmax_and_argmax_go_and_only_the_cameras_resize_stays(tmp_path):
    found = operators(ModelFile.read(adopt(tmp_path, camera=(96, 64))))
    assert found.count("Resize") == 1 and not {"Softmax", "Log", "Div"} & set(found)


def test_diff_still_sees_a_folded_first_layer(tmp_path):
    path = adopt(tmp_path)
    assert "None of 1 convolution" in ads_command("diff", path, "--runtime", "onnxruntime").output

    def age(graph):
        (weights,) = [each for each in graph.initializer if each.name == "first"]
        weights.CopyFrom(onnx.numpy_helper.from_array(1.5 * onnx.numpy_helper.to_array(weights), "first"))

    edit_file(path, age)
    assert "first gets the same input" in ads_command("diff", path, "--runtime", "onnxruntime", code=1).output


def test_the_folded_input_of_a_released_int8_file_changes_no_answer():
    plain = ModelFile.read(RELEASED / "module/int8.onnx")
    model = read_graph(plain)
    (form,) = parts_of(plain.card)["input"].forms(model.graph)
    folded = as_file(Choices({"input": form}).applied(model, plain.card), plain.card, plain.path)
    assert operators(folded).count("Gather") == operators(plain).count("Gather") - 1
    frames = Scenes(plain.card.input.frame_size, 1)[0].frame_bgr[None]
    for runtime in ONNX_RUNTIMES:
        assert np.array_equal(*(run_graph(file.content, runtime, frames)[0] for file in (plain, folded)))
