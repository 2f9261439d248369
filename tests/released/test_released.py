"""What commit 54ab6b8 wrote, and what its docs showed, keeps working. See README.md.

These tests use only the `ads` command and documented Python names, so that they hold while the internals move.
"""

import hashlib
import itertools
import json
import runpy
import shlex
import shutil
import time
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch
from click.testing import CliRunner

import ads
from ads.cli.main import main
from ads.testing import RuntimeConformance, assert_parity

FILES = Path(__file__).parent / "files"
RUNTIMES = ["onnxruntime", "openvino"]
CLASSES = ["sky", "road", "car", "pedestrian"]
FRAMES = {"native": "mask-data/images/val/4.png", "resized": "frame.png"}
MASK_FILES = [
    "zoo/fp32.onnx",
    "module/fp32.onnx",
    "module/fp16.onnx",
    "module/int8.onnx",
    "scored/fp32.onnx",
    "adopted/fp32.onnx",
    "adopted/fp16.onnx",
    "adopted/int8.onnx",
    "tuned/fp32.onnx",
]
BOX_FILES = ["detector/fp32.onnx", "detector/int8.onnx", "detector-no-nms/fp32.onnx"]


@pytest.fixture(scope="module", autouse=True)
def in_a_copy_of_the_files(tmp_path_factory):
    """Paths are relative to a copy, so that no test can change a released file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(shutil.copytree(FILES, tmp_path_factory.mktemp("released") / "files"))
        yield


def run(command, exit_code=0):
    result = CliRunner().invoke(main, shlex.split(command))
    assert result.exit_code == exit_code, result.output
    return result.output


def bench(arguments, exit_code=0):
    """Returns the JSON report."""
    Path("report.json").unlink(missing_ok=True)
    run(f"bench {arguments} --runtime onnxruntime --threads 1 --json report.json", exit_code)
    return read_json("report.json")


def read_json(path):
    return json.loads(Path(path).read_text())


def read_frame(name):
    return cv2.imread(FRAMES[name])


def stored(file, frame_name, member):
    with np.load("answers.npz") as answers:
        return answers[f"{file}:{frame_name}:{member}"]


def assert_stored_masks(model, file):
    # Another processor may round differently. A shift by one pixel changes more than this.
    least = 0.99 if "int8" in file else 0.998
    for name in FRAMES:
        mask, expected = model.predict(read_frame(name)).mask, stored(file, name, "mask")
        assert mask.dtype == np.uint8 and mask.shape == expected.shape
        assert np.unique(mask).tolist() == [0, 1, 2, 3]
        assert (mask == expected).mean() >= least


def assert_stored_boxes(model, file):
    pixels, score = (0.5, 0.02) if "int8" in file else (0.01, 0.001)
    for name in FRAMES:
        result = model.predict(read_frame(name))
        assert (np.diff(result.scores) <= 0).all()
        # Each frame has one box of each class. Their scores are close, so rounding may swap their order.
        found, expected = np.argsort(result.class_ids), np.argsort(stored(file, name, "class_ids"))
        assert result.class_ids[found].tolist() == [0, 1]
        np.testing.assert_allclose(result.boxes[found], stored(file, name, "boxes")[expected], atol=pixels)
        np.testing.assert_allclose(result.scores[found], stored(file, name, "scores")[expected], atol=score)


def read_metadata(path, key):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}[key]


def read_card(path):
    return json.loads(read_metadata(path, "ads.card"))


def nested_keys(value, prefix=""):
    """Every key of a JSON value, such as `results.parity.agreement`."""
    keys = set()
    if isinstance(value, list):
        for item in value:
            keys |= nested_keys(item, prefix)
    if isinstance(value, dict):
        for key, item in value.items():
            keys |= {prefix + key} | nested_keys(item, f"{prefix}{key}.")
    return keys


def tensors(path):
    graph = onnx.load(path).graph
    inputs = [(tensor.name, tensor.type) for tensor in graph.input]
    outputs = {tensor.name: tensor.type for tensor in graph.output}
    return inputs, outputs


def assert_released_format(fresh, released):
    """Keys may be added, since 54ab6b8 skips those that it does not know. None may go."""
    assert tensors(fresh) == tensors(released)

    card, released_card = read_card(fresh), read_card(released)
    assert card["format"] == 1
    assert nested_keys(released_card) - nested_keys(card) == set()
    for key in ("task", "labels", "input", "network", "own", "detector"):
        assert_holds(card[key], released_card[key])

    self_test, released_self_test = (json.loads(read_metadata(path, "ads.self_test")) for path in (fresh, released))
    assert nested_keys(released_self_test) - nested_keys(self_test) == set()

    for path in (fresh, released):
        content = Path(path).read_bytes()
        digest = hashlib.sha256(content[:-64]).hexdigest()
        assert content[-64:] == digest.encode()
        last = onnx.load(path).metadata_props[-1]
        assert (last.key, last.value) == ("ads.sha256", digest)


def assert_holds(fresh, released):
    """`fresh` equals `released`, apart from keys that it adds."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert_holds(fresh[key], value)
    elif isinstance(released, list):
        for fresh_item, released_item in zip(fresh, released, strict=True):
            assert_holds(fresh_item, released_item)
    else:
        assert fresh == released


def checks_with(outcome, report):
    return {check["name"] for result in report["results"] for check in result["checks"] if check["outcome"] == outcome}


# Exported files


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("file", MASK_FILES)
def test_a_mask_file_gives_its_stored_masks_and_regions(file, runtime):
    with ads.load(file, runtime=runtime, threads=1) as model:
        assert model.card.variant == Path(file).stem
        assert_stored_masks(model, file)
        for name in FRAMES:
            regions = model.predict(read_frame(name)).regions(min_area=50)
            for region, expected in zip(regions, read_json("regions.json")[f"{file}:{name}"], strict=True):
                assert (region.class_id, region.class_name) == (expected["class_id"], expected["class_name"])
                assert region.area == pytest.approx(expected["area"], rel=0.05)
                np.testing.assert_allclose(region.box_xyxy, expected["box_xyxy"], atol=2)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_file_with_scores_gives_its_stored_scores(runtime):
    with ads.load("scored", runtime=runtime, threads=1) as model:
        result = model.predict(read_frame("resized"))
    # They are stored in FP16.
    np.testing.assert_allclose(result.confidence, stored("scored/fp32.onnx", "resized", "confidence"), atol=0.002)
    np.testing.assert_allclose(result.probabilities, stored("scored/fp32.onnx", "resized", "probabilities"), atol=0.002)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("file", BOX_FILES)
def test_a_detector_gives_its_stored_boxes(file, runtime):
    with ads.load(file, runtime=runtime, threads=1) as model:
        assert_stored_boxes(model, file)


def test_an_untuned_export_can_be_tuned(monkeypatch):
    # Tuning compares graphs for seconds at a time. A fast clock shortens that. Either graph may win.
    clock = time.perf_counter
    with monkeypatch.context() as patch:
        patch.setattr(time, "perf_counter", lambda: 100 * clock())
        run("export module --tune --runtime onnxruntime --threads 1 --data mask-data -o fresh-tuned")
    released_keys = read_card("tuned/fp32.onnx")["tuning"].keys()
    for variant in ("fp32", "int8"):
        file = f"fresh-tuned/{variant}.onnx"
        assert_released_format(file, f"module/{variant}.onnx")
        assert read_card(file)["tuning"].keys() >= released_keys
        with ads.load(file, threads=1) as model:
            assert_stored_masks(model, f"module/{variant}.onnx")


# Checkpoints, and fresh exports


def test_a_checkpoint_exports_in_the_released_format():
    run("export run --data mask-data -o fresh-zoo")
    assert_released_format("fresh-zoo/fp32.onnx", "zoo/fp32.onnx")
    with ads.load("fresh-zoo", threads=1) as model:
        assert_stored_masks(model, "zoo/fp32.onnx")


def test_a_detector_exports_in_the_released_format():
    source = "darknet/net.cfg --weights darknet/net.weights --labels box-data/classes.txt"
    run(f"export {source} --data box-data -o fresh-detector")
    assert_released_format("fresh-detector/fp32.onnx", "detector/fp32.onnx")
    with ads.load("fresh-detector", threads=1) as model:
        assert_stored_boxes(model, "detector/fp32.onnx")


def read_training(folder):
    """From the card in the safetensors header, which is JSON after its length in 8 bytes."""
    content = Path(folder, "model.safetensors").read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return json.loads(header["__metadata__"]["ads.card"])["training"]


def test_training_starts_from_a_checkpoint():
    run("train --init run --data mask-data --epochs 1 --crop 64x64 --lr 0.0001 --precision fp32 -o fresh-run")
    assert read_training("fresh-run")["val_miou"] > 0.7  # One step from random weights cannot reach this.


def test_an_unfinished_run_resumes():
    Path("unfinished/log.csv").unlink()  # Its rows must come back from resume.pt.
    command = "train --init run --data mask-data --epochs 3 --crop 64x64 --lr 0.0001 --precision fp32 -o unfinished"
    run(f"{command} --resume")
    assert not Path("unfinished/resume.pt").exists()
    assert read_training("unfinished")["val_miou"] > 0.7
    header, first, *later = Path("unfinished/log.csv").read_text().splitlines()
    released_header, released_first, *_ = (FILES / "unfinished/log.csv").read_text().splitlines()
    row = dict(zip(header.split(","), first.split(","), strict=True))
    released_row = dict(zip(released_header.split(","), released_first.split(","), strict=True))
    assert row["minutes"] == released_row["minutes"] and row["loss"] == released_row["loss"]
    assert len(later) == 2


# The references that an export folder keeps


@pytest.fixture(scope="module")
def factory_report():
    """A bench against reference.safetensors. With reference.onnx gone, it can have used nothing else."""
    shutil.copytree("module", "weights-only", ignore=shutil.ignore_patterns("reference.onnx", "fp16.onnx", "int8.onnx"))
    return bench("weights-only --data mask-data --factory network.py:build")


def test_kept_weights_serve_bench_with_their_factory(factory_report):
    assert factory_report["reference_sha256"] == read_card("module/fp32.onnx")["export"]["weights_sha256"]
    assert factory_report["results"][0]["parity"]["agreement"] >= 0.999


def test_a_kept_graph_serves_assert_parity_with_every_keyword():
    Path("accurate.toml").write_text("min_miou = 0.95")
    report = assert_parity(
        "adopted/fp32.onnx",
        "mask-data/",
        runtime="openvino",
        split="val",
        frames=2,
        labels="mask-data/classes.txt",
        reference=None,
        gate="accurate.toml",
        factory=None,
    )
    assert report.passed
    assert report.reference_sha256 == read_card("adopted/fp32.onnx")["export"]["graph_sha256"]
    (result,) = report.results
    assert (result.runtime, result.variant, result.frames) == ("openvino", "fp32", 2)
    assert ("min_miou", "passed") in [(check.name, check.outcome) for check in result.checks]
    assert result.parity.agreement >= 0.999 and result.latency_ms.p50 > 0 and result.in_use.device == "CPU"

    # The report has the JSON's keys as its members.
    released = read_json("mask-report.json")
    assert [key for key in released if not hasattr(report, key)] == []
    assert [key for key in released["results"][0] if not hasattr(result, key)] == []


def test_kept_checkpoints_run_in_pytorch():
    with ads.load("zoo", runtime="torch", threads=1) as model:
        assert_stored_masks(model, "zoo/fp32.onnx")
    with ads.load("detector", runtime="torch", threads=1) as model:
        assert_stored_boxes(model, "detector/fp32.onnx")


@pytest.mark.parametrize("source", ["zoo", "module", "module --factory network.py:build", "adopted", "detector"])
def test_kept_references_serve_diff(source):
    run(f"diff {source} --runtime onnxruntime --data {FRAMES['native']}")


# Saved references, baselines and gate files


def as_if_from_this_machine(path, fresh_report):
    """A copy of a report whose latency can be compared, as the gate files ask."""
    report = read_json(path)
    report["environment"] = {key: fresh_report["environment"][key] for key in report["environment"]}
    Path("baseline.json").write_text(json.dumps(report))
    return "baseline.json"


def assert_gate_passed(report, gate_file):
    """Every limit in the file was really checked."""
    keys = {line.split()[0] for line in Path(gate_file).read_text().splitlines() if line.startswith(("min_", "max_"))}
    assert report["passed"]
    assert keys - {name.split(".")[0] for name in checks_with("passed", report)} == set()


def assert_same_report(report, released):
    assert report["schema"] == released["schema"] == 1
    assert nested_keys(released) - nested_keys(report) == set()
    for result in report["results"]:
        (earlier,) = (each for each in released["results"] if each["variant"] == result["variant"])
        for key in ("sha256", "frames", "frames_sha256", "score_threshold"):
            assert result[key] == earlier[key]
        for key, value in earlier["accuracy"].items():
            assert result["accuracy"][key] == pytest.approx(value, abs=0.01), key


def test_masks_pass_their_saved_reference_baseline_and_gate(factory_report):
    baseline = as_if_from_this_machine("mask-report.json", factory_report)
    judges = f"--reference mask-reference --baseline {baseline} --gate mask-gate.toml"
    report = bench(f"module/int8.onnx --data mask-data {judges} --fps 5000 --timed-frames 1000 --waive enough_frames")
    assert_gate_passed(report, "mask-gate.toml")
    assert_same_report(report, read_json("mask-report.json"))


def test_boxes_pass_their_saved_reference_baseline_and_gate(factory_report):
    baseline = as_if_from_this_machine("box-report.json", factory_report)
    judges = f"--reference box-reference --baseline {baseline} --gate box-gate.toml"
    report = bench(f"detector/fp32.onnx --data box-data {judges}")
    assert_gate_passed(report, "box-gate.toml")
    assert_same_report(report, read_json("box-report.json"))


def test_a_baseline_with_a_better_class_fails_and_names_it():
    baseline = read_json("mask-report.json")
    baseline["results"][0]["accuracy"]["class_iou"]["pedestrian"] += 0.012
    Path("better.json").write_text(json.dumps(baseline))
    Path("strict.toml").write_text('max_baseline_class_drop_points = { pedestrian = 0.5, "*" = 2 }')
    judges = "--reference mask-reference --baseline better.json --gate strict.toml"
    report = bench(f"module/fp32.onnx --data mask-data {judges}", exit_code=1)
    assert checks_with("failed", report) == {"max_baseline_class_drop_points.pedestrian"}


# The documented names


@pytest.mark.parametrize(("command", "options"), read_json(FILES / "options.json").items())
def test_every_option_is_still_accepted(command, options):
    # click refuses an unknown option before it acts on --help, and reads no value after that.
    run(f"{command} --help --no-such-option 1", exit_code=2)
    for option in options:
        run(f"{command} --help {option} 1")


def test_the_packages_export_their_names():
    from ads.runtimes import FRAME, Adapter, InUse, ModelFile, Outputs, Runtime, Settings

    assert FRAME == "frame"
    assert all([Adapter, InUse, ModelFile, Outputs, Runtime, Settings])

    class TestOpenCv(RuntimeConformance):
        runtime = "opencv"

    assert any(name.startswith("test_") for name in dir(TestOpenCv))


def test_the_program_of_embedding_md():
    frame = read_frame("resized")
    options = {"variant": "fp32", "threads": 1, "device": "CPU", "precision": "fp32", "crf": False, "self_test": False}
    with ads.load(path="scored", runtime="openvino", **options) as model:
        assert isinstance(model, ads.Model)
        model.self_test()
        assert model.card.variant == "fp32"
        assert (model.in_use.device, model.in_use.threads, model.in_use.precision) == ("CPU", 1, "fp32")
        assert model.in_use.version

        result = model.predict(frame)
        assert isinstance(result, ads.Segmentation)
        assert list(result.labels.names) == CLASSES
        assert result.mask.shape == result.confidence.shape == frame.shape[:2]
        assert result.probabilities.shape == (4, 64, 96)
        (car,) = result.regions(classes=["car"], min_area=100)
        assert isinstance(car, ads.Region)
        assert result.regions(classes=[2], min_area=100) == [car]
        left, top, right, bottom = car.box_xyxy
        assert (result.mask[top:bottom, left:right] == car.class_id).sum() == car.area
        assert (result.draw(frame, opacity=0.5, legend=True) != frame).any()
        assert (result.draw(frame, opacity=0, legend=False) == frame).all()

        with model.stream([frame] * 3, keep="all") as stream:
            results = list(stream)
        assert isinstance(stream, ads.Stream) and stream.dropped == 0
        assert [each.frame_index for each in results] == [0, 1, 2]
        assert all((each.frame_bgr == frame).all() and (each.mask == result.mask).all() for each in results)
        with model.stream(itertools.repeat(frame, 20), keep="newest") as stream:
            indices = [each.frame_index for each in stream]
        assert indices[-1] == 19 and len(indices) + stream.dropped == 20

    with ads.load("module", variant="int8", threads=1) as model:
        assert model.card.variant == "int8"
    with ads.load("module", runtime="torch", factory="network.py:build", compile=False, threads=1) as model:
        assert_stored_masks(model, "module/fp32.onnx")


def test_the_errors_of_embedding_md():
    for error in (ads.InputError, ads.UnavailableError, ads.CheckFailedError, ads.FrameError, ads.InferenceError):
        assert issubclass(error, ads.AdsError)
    assert issubclass(ads.SelfTestError, ads.CheckFailedError)
    assert issubclass(ads.FrameError, ValueError)
    assert issubclass(ads.NonFiniteError, ads.InferenceError)

    content = Path("module/fp32.onnx").read_bytes()
    Path("damaged.onnx").write_bytes(content[:-64] + b"0" * 64)
    with pytest.raises(ads.InputError, match="checksum"):
        ads.load("damaged.onnx")
    with pytest.raises(ads.UnavailableError):
        ads.load("adopted", runtime="torch")
    with ads.load("module", threads=1) as model, pytest.raises(ads.FrameError):
        model.predict(read_frame("native").astype(np.float32))
    with pytest.raises(ads.InferenceError):
        model.predict(read_frame("native"))


def test_the_program_of_detection_md():
    frame = read_frame("native")
    with ads.load("detector/fp32.onnx", score_threshold=0.4, threads=1) as model:
        result = model.predict(frame)
    assert isinstance(result, ads.Detections)
    assert (result.boxes.shape, result.scores.shape, result.class_ids.shape) == ((2, 4), (2,), (2,))
    assert (result.draw(frame) != frame).any()
    with ads.load("detector/fp32.onnx", score_threshold=float(result.scores.mean()), threads=1) as model:
        assert len(model.predict(frame).boxes) == 1


def test_export_model_takes_every_keyword():
    module = runpy.run_path("network.py")["build"]()
    module.load_state_dict(torch.load("network.pth", weights_only=True))
    paths = ads.export_model(
        module=module,
        folder="fresh-module",
        labels=CLASSES,
        size=(96, 64),
        mean=(0.4, 0.45, 0.5),
        std=(0.2, 0.25, 0.3),
        channels="rgb",
        output_name="classes",
        data="mask-data",
        camera=(120, 72),
        scores=True,
        int8=True,
        fp16=True,
        waive="enough_frames",
    )
    assert module.training
    assert {variant: path.resolve() for variant, path in paths.items()} == {
        variant: Path(f"fresh-module/{variant}.onnx").resolve() for variant in ("fp32", "fp16", "int8")
    }
    for path in paths.values():
        assert_released_format(path, "scored/fp32.onnx")
    assert read_card(paths["int8"])["quantisation"].keys() >= read_card("module/int8.onnx")["quantisation"].keys()
    with ads.load(paths["fp32"], threads=1) as model:
        assert_stored_masks(model, "scored/fp32.onnx")


def test_a_plug_in_runs_masks_and_boxes(monkeypatch):
    package = Path("plugin/released_plugin-1.dist-info")
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: released-plugin\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[ads.runtimes]\nevaluator = released_plugin:RUNTIME\n")
    monkeypatch.syspath_prepend(Path("plugin").resolve())
    with ads.load("module", runtime="evaluator", threads=1) as model:
        assert (model.in_use.version, model.in_use.threads) == (onnx.__version__, 1)
        assert_stored_masks(model, "module/fp32.onnx")
    with ads.load("detector", runtime="evaluator", threads=1) as model:
        assert_stored_boxes(model, "detector/fp32.onnx")
    with pytest.raises(ads.UnavailableError):
        ads.load("module", runtime="evaluator", variant="int8")
