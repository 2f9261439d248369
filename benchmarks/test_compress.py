"""`--compress` beside the best peer's INT8, from the frame to the result, with the accuracy of both."""

from contextlib import ExitStack
from functools import cache

import pytest

import ads
from ads.system.processor import has_bf16
from benchmarks import peers, stock
from benchmarks.compressed import Segmenter, YoloX, export, folder_of, minutes_of
from benchmarks.subjects import THREADS
from benchmarks.timing import in_turn

DEEPLAB = Segmenter("deeplabv3plus")
SEGNET = Segmenter("segnet-slim")
ROWS = [
    ("DeepLabV3+", DEEPLAB, "openvino", 2.0),
    ("DeepLabV3+", DEEPLAB, "onnxruntime", 1.8),
    ("DeepLabV3+, second training", Segmenter("deeplabv3plus-2"), "openvino", 2.0),
    ("DeepLabV3+, ONNX with no labels", Segmenter("deeplabv3plus", is_adopted=True), "openvino", 2.0),
    ("segnet-slim", SEGNET, "openvino", 1.3),
    ("segnet-slim", SEGNET, "onnxruntime", 1.3),
    ("camvid-lite", Segmenter("lite"), "openvino", 1.3),
    ("YOLOX-Nano", YoloX(), "openvino", 1.3),
]
MAX_DROPS = {"val": 1.0, "test": 1.5}
MAX_CLASS_DROP_ON_VAL = 2.0
OUR_INT8 = "our int8.onnx"


def peer_runners(subject, runtime):
    """NNCF keeps OpenVINO's own choice for its floats, which is bf16 where the processor has it."""
    folder = folder_of(f"{subject.run}-peers")
    paths = peers.quantised(subject.float_path(), subject.calibration_frames(), subject.preprocess, folder)
    precision = "bf16" if has_bf16() else "f32"
    runners = {name: stock.runner(path, runtime, precision) for name, path in paths.items()}
    if runtime == "openvino" and has_bf16():
        runners["OpenVINO's bf16"] = stock.runner(subject.float_path(), runtime, "bf16")
    return runners


@cache
def float_points(subject, split, is_ours):
    """Each side is held against its own FP32, since ours pads a frame to the network's stride."""
    if not is_ours:
        return subject.points(subject.around(stock.runner(subject.float_path(), "onnxruntime")), split)
    folder = export(subject, "openvino")
    with ads.load(folder, "onnxruntime", threads=THREADS) as model:
        return subject.points(subject.through(model), split)


def drops(subject, predict, split, is_ours):
    """Return the points that the mean has lost, and those that the worst class has."""
    mean, by_class = subject.points(predict, split)
    float_mean, float_by_class = float_points(subject, split, is_ours)
    return float_mean - mean, 0.0 if by_class is None else float(max(float_by_class - by_class))


@pytest.mark.parametrize(("title", "subject", "runtime", "target"), ROWS, ids=[f"{row[1]}-{row[2]}" for row in ROWS])
def test_compressed(benchmark, record, gains, title, subject, runtime, target):
    subject.require()
    folder = export(subject, runtime)
    runners = peer_runners(subject, runtime)
    rivals = {name: subject.around(run) for name, run in runners.items()}
    frame_bgr = subject.frame()
    pixels = subject.preprocess(frame_bgr)
    with ExitStack() as stack:
        model = stack.enter_context(ads.load(folder, runtime, variant="compressed", threads=THREADS))
        if subject == SEGNET:  # The peers keep the stock unpooling, which is slow.
            int8 = stack.enter_context(ads.load(folder, runtime, variant="int8", threads=THREADS))
            rivals[OUR_INT8] = subject.through(int8)
        ours = subject.through(model)
        alone = {(name, "alone"): lambda _, run=run: run(pixels) for name, run in runners.items()}
        ms = in_turn(benchmark, {"ours": ours, **rivals, **alone}, frame_bgr)
        best = min(rivals, key=ms.get)
        lost = {split: drops(subject, ours, split, is_ours=True) for split in subject.splits}
        lost_by_best = {split: drops(subject, rivals[best], split, best == OUR_INT8) for split in subject.splits}
        card = model.card
    gain = ms[best] / ms["ours"]
    gains[title, runtime] = gain, target
    made = f"{'INT8' if card.quantisation else 'FP32'}, {card.compression.multiplications:.0%} of the multiplications"
    record(f"ours {ms['ours']:.1f} ms ({made}, {minutes_of(folder)['all']} minutes): {gain:.2f} times {best}")
    record("; ".join(f"{name} {ms[name]:.1f} ms, alone {ms.get((name, 'alone'), ms[name]):.1f}" for name in rivals))
    for name, by_split in (("ours", lost), (best, lost_by_best)):
        changes = (f"{split} {-mean:+.2f}, worst class {-worst:+.2f}" for split, (mean, worst) in by_split.items())
        record(f"{name}: {'; '.join(changes)}")
    assert all(lost[split][0] <= limit for split, limit in MAX_DROPS.items() if split in lost)
    assert lost.get("val", (0, 0))[1] <= MAX_CLASS_DROP_ON_VAL
    assert gain >= target


@pytest.mark.parametrize(
    "subject",
    [
        *(Segmenter(run) for run in ("deeplabv3plus", "deeplabv3plus-2", "deeplabv3plus-3", "lite", "segnet-slim")),
        Segmenter("deeplabv3plus", is_adopted=True),
        YoloX(),
    ],
    ids=str,
)
def test_int8_of_every_training(benchmark, record, subject):
    subject.require()
    is_compressed = any(subject == row[1] for row in ROWS)
    folder = export(subject, "openvino" if is_compressed else None)
    minutes = minutes_of(folder)["int8"]
    with ExitStack() as stack:
        models = {
            (runtime, variant): stack.enter_context(ads.load(folder, runtime, variant=variant, threads=THREADS))
            for runtime in ("onnxruntime", "openvino")
            for variant in ("fp32", "int8")
        }
        ms = in_turn(benchmark, {key: model.predict for key, model in models.items()}, subject.frame())
        made = models["openvino", "int8"].card.quantisation
    gains = {runtime: ms[runtime, "fp32"] / ms[runtime, "int8"] for runtime in made.integer_share}
    (judged,) = made.heads.values()
    worst = max(drop or 0 for drop in judged.class_drop.values())
    record(f"{minutes} minutes; against {judged.judged_against}: {-100 * judged.drop:+.2f}, worst {-100 * worst:+.2f}")
    for runtime, gain in gains.items():
        fused = f"{made.integer_convolutions[runtime]} of {made.convolutions}, {made.integer_share[runtime]:.1%}"
        record(f"{runtime}: {fused} in integers, {gain:.2f} times as fast as FP32")
    assert minutes < 3 and min(made.integer_share.values()) >= 0.9
    if subject.run.startswith("deeplab"):
        assert min(made.integer_convolutions.values()) >= 32 and min(gains.values()) >= 1.7
