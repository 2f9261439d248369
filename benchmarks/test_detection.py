"""YOLOv3 in INT8, and what INT8 costs a trained Darknet model."""

from contextlib import ExitStack

import pytest

import ads
from benchmarks.subjects import exported, frame_for
from benchmarks.timing import in_turn
from tests.helpers import ONNX_RUNTIMES, open_file, real_data


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_yolov3(benchmark, record, runtime):
    with ExitStack() as stack:
        models = {each: stack.enter_context(open_file(exported("yolov3", each), runtime)) for each in ("int8", "fp32")}
        sides = {variant: model.predict for variant, model in models.items()}
        ms = in_turn(benchmark, sides, frame_for(models["fp32"].card))
    made = models["int8"].card.quantisation
    fused = f"{made.integer_convolutions[runtime]} of {made.convolutions} integer"
    record(f"FP32 {ms['fp32']:.0f} ms, INT8 {ms['int8']:.0f} ms, {ms['fp32'] / ms['int8']:.2f} times, {fused}")
    assert ms["fp32"] / ms["int8"] >= 1.8


def test_darknet_int8(record, tmp_path):
    folder, coco = real_data("darknet"), real_data("coco")
    paths = ads.export_model(
        folder / "yolo-fastest-1.1.cfg",
        tmp_path,
        weights=folder / "yolo-fastest-1.1.weights",
        labels=folder / "coco.names",
        data=coco,
        int8=True,
    )
    made = paths.report.files["int8"].card.quantisation
    (head,) = made.heads.values()
    record(f"{', '.join(made.recipe)}; {len(made.float_layers)} in float; AP drop when judged {100 * head.drop:.2f}")
    for each in ads.bench_model(tmp_path, data=coco, score_threshold=0.2).results:
        record(f"{each.title}: AP50 {each.accuracy.ap50:.4f}, AP {each.accuracy.ap:.4f}, {each.latency_ms.p50:.1f} ms")
