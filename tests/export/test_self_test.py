"""The self-test holds each class of each head, and searches for a tile that shows them."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

import ads
from ads.artifact import checksum
from ads.artifact.model_file import ModelFile
from ads.datasets.synthetic import Scenes
from ads.export.self_test import with_self_test
from ads.heads.boxes import self_test as box_test
from ads.heads.mask.self_test import stored_mask
from ads.imaging.boxes import Boxes
from ads.spec.detector import Detector
from ads.spec.frame import Size
from ads.spec.precision import FP32, INT8
from tests.helpers import ONNX_RUNTIMES, edit_constant, edit_file

SIZE = Size(192, 128)
DESCRIPTION = f"""
[input]
size = "{SIZE}"
channels = "rgb"
mean = [0, 0, 0]
std = [1, 1, 1]

[heads.lanes]
output = "lines"
labels = ["background", "line"]
values = "logits"

[heads.objects]
output = ["corners", "confidences"]
decoder = "boxes"
labels = ["light", "dark", "faint"]
"""
OBJECT_BIAS = [-1, 3, -5]


def write_network(path):
    """Its one channel of lines answers to pure green, which no scene has. Its faint boxes are never among the best."""
    y, x = np.mgrid[0 : SIZE.height : 16, 0 : SIZE.width : 16].reshape(2, -1)
    cells = ",".join(map(str, np.column_stack([x, y, x + 14, y + 14]).ravel()))
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 18]>
        road (float[1, 3, 128, 192] pixels)
            => (float[1, 1, 128, 192] lines, float[1, 96, 4] corners, float[1, 96, 3] confidences)
        <float[1, 3, 1, 1] green = {{-10, 10, -10}}, float[1] line_bias = {{-6}},
         float[3, 3, 1, 1] weights = {{1, 1, 1, -1, -1, -1, 0, 0, 0.3}},
         float[3] bias = {{{",".join(map(str, OBJECT_BIAS))}}},
         float[1, 96, 4] cells = {{{cells}}}, int64[3] rows = {{1, 3, 96}}, int64[1] last = {{2}}>
        {{
            smooth = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (pixels)
            lines = Conv(smooth, green, line_bias)
            pooled = AveragePool <kernel_shape = [16, 16], strides = [16, 16]> (pixels)
            logits = Conv(pooled, weights, bias)
            shares = Sigmoid(logits)
            flat = Reshape(shares, rows)
            confidences = Transpose <perm = [0, 2, 1]> (flat)
            nudge = ReduceMax(confidences, last)
            corners = Add(cells, nudge)
        }}
    """)
    onnx.save(model, path)


@pytest.fixture(scope="module")
def road(shared):
    def write(folder):
        write_network(folder / "road.onnx")
        (folder / "road.toml").write_text(DESCRIPTION)
        ads.export_model(folder / "road.onnx", folder / "out", describe=folder / "road.toml")

    return shared("self-test-road", write) / "out/fp32.onnx"


def unsealed(path):
    proto = onnx.load(path)
    del proto.metadata_props[1:]
    return replace(ModelFile.read(path), content=proto.SerializeToString(), self_test=None)


def copy_with_constant(path, folder, old, new):
    copy = folder / path.name
    copy.write_bytes(path.read_bytes())
    edit_file(
        copy, lambda graph: edit_constant(graph, lambda each: np.array_equal(each, old), lambda _: np.float32(new))
    )
    return copy


def change_self_test(path, change):
    proto = onnx.load(path)
    entry = next(entry for entry in proto.metadata_props if entry.key == "ads.self_test")
    stored = json.loads(entry.value)
    change(stored)
    entry.value = json.dumps(stored)
    del proto.metadata_props[-1]  # The old checksum.
    path.write_bytes(checksum.seal(proto.SerializeToString()))


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_a_class_that_no_scene_shows_is_found_and_its_loss_is_refused(road, tmp_path, runtime):
    with ads.load(road, runtime) as model:
        assert not any(model.predict(sample.frame_bgr)["lanes"].mask.any() for sample in Scenes(SIZE, 4))
    with pytest.raises(ads.SelfTestError, match=r"head lanes: .*0% of the class line came back"):
        ads.load(copy_with_constant(road, tmp_path, [-6], [-60]), runtime)


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_a_detector_that_loses_its_faintest_class_is_refused_unless_its_file_is_older(road, tmp_path, runtime):
    broken = copy_with_constant(road, tmp_path, OBJECT_BIAS, [*OBJECT_BIAS[:2], -50])
    with pytest.raises(ads.SelfTestError, match=r"head objects: 0% of the class faint came back, and 50% must\."):
        ads.load(broken, runtime)
    change_self_test(broken, lambda stored: [head.pop("min_class_agreement") for head in stored["heads"].values()])
    ads.load(broken, runtime).close()


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_a_runtime_that_loses_a_masks_smallest_class_is_refused_for_that_alone(own_export, monkeypatch, runtime):
    path = own_export / "fp32.onnx"
    change_self_test(path, lambda stored: stored.update(min_agreement=0.5))  # As low as a noisy INT8 file's.
    file = ModelFile.read(path)
    expected = file.self_test.heads["mask"]
    pixels = np.bincount(stored_mask(expected).ravel())
    smallest = min(np.flatnonzero(expected["min_class_agreement"]), key=lambda class_id: pixels[class_id])
    with ads.load(path, runtime) as model:
        adapter = type(model._adapter)
    run = adapter.run

    def lose_class(*given):
        outputs = run(*given)
        outputs["mask"][outputs["mask"] == smallest] = pixels[:255].argmax()
        return outputs

    monkeypatch.setattr(adapter, "run", lose_class)
    name = file.card.heads["mask"].labels.names[smallest]
    with pytest.raises(ads.SelfTestError, match=rf"fp32\), 0% of the class {name} came back, and \d+% must\."):
        ads.load(path, runtime)


def test_the_search_gives_the_same_tile_again(road):
    assert with_self_test(unsealed(road)).self_test.tile_png == ModelFile.read(road).self_test.tile_png


def test_an_earlier_tile_is_used_without_a_search(road, monkeypatch):
    monkeypatch.delattr("ads.export.self_test.find_tile")
    earlier = ModelFile.read(road).self_test
    assert with_self_test(unsealed(road), replace(earlier, heads={})).self_test == earlier


def test_the_search_ends_for_a_class_that_nothing_shows(road, tmp_path, monkeypatch):
    monkeypatch.setattr("ads.export.self_test_tile._BUDGET_FOR_A_SECOND_CLASS", (25.0, 3))
    blind = unsealed(copy_with_constant(road, tmp_path, [-6], [-60]))
    assert with_self_test(blind).self_test.heads["lanes"]["min_class_agreement"] == [0.5, 0]


@pytest.mark.parametrize(("precision", "limit"), [(FP32, 0.5), (INT8, 0.25)])
def test_a_class_is_not_tested_if_it_has_one_box_or_a_rough_frame_loses_it(precision, limit):
    corners = [[20 * index, 0, 20 * index + 10, 10] for index in range(6)]
    boxes = Boxes.of(corners, [0, 0, 0, 1, 1, 2], [0.5] * 6)
    rough = [boxes, boxes[boxes.class_ids != 1]]
    expected = box_test.make(lambda _: [boxes], lambda _: rough, 4, Detector(), precision)
    assert expected["min_class_agreement"] == [limit, 0, 0, 0]
