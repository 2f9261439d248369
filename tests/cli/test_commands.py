import json
import os
import shutil
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from ads.heads.mask.settings import mask_card
from ads.models import checkpoint, registry
from tests.helpers import ads_command, edit_file, labels_of, python, refusal, snapshot
from tests.small import TINY_SEGNET


@pytest.mark.parametrize("command", ["", "train", "export", "bench", "demo", "predict", "doctor"])
def test_help_imports_no_heavy_library(command):
    code = """
import sys
from ads.cli.main import main
main([*filter(None, sys.argv[1:]), "--help"], standalone_mode=False)
assert not {"torch", "numpy", "cv2", "onnx", "onnxruntime", "openvino", "PIL"} & sys.modules.keys()
"""
    assert "Usage:" in python(code, command)


@pytest.mark.slow
def test_the_demo_trains_exports_benches_and_draws(tmp_path, monkeypatch):
    monkeypatch.setitem(registry.ZOO, "segnet-slim", registry.ZOO[TINY_SEGNET])
    check_demo(tmp_path, monkeypatch, steps=60)


@pytest.mark.long
def test_the_demo_with_its_own_network(real_processes, tmp_path, monkeypatch):
    check_demo(tmp_path, monkeypatch, steps=250)


def check_demo(tmp_path, monkeypatch, steps):
    monkeypatch.setattr(
        "ads.train.schedule.RunLength.spent", lambda budget, done: min(done / steps, 1)
    )  # Not the clock.
    output = ads_command("demo", "-o", tmp_path).stdout
    report = json.loads((tmp_path / "report.json").read_text())
    assert "synthetic" in output and report["passed"]
    assert {"torch", "onnxruntime", "openvino"} <= {result["runtime"] for result in report["results"]}
    assert {result["variant"] for result in report["results"]} == {"fp32", "int8"}
    assert cv2.imread(str(tmp_path / "masks.png")).std() > 20


def test_the_demo_spares_a_folder_that_is_not_its_own(own_export):
    assert "would replace" in refusal("demo", "-o", own_export.parent)


@pytest.fixture
def command(own_scenes, own_export, trained, tmp_path):
    """The arguments of each command, aimed at outputs of an earlier run, which must stay as they are."""
    earlier = shutil.copytree(own_export, tmp_path / "earlier")
    shutil.copy(trained, earlier)
    (earlier / "report.json").write_text("{}")
    before = snapshot(earlier)
    commands = {
        "train": ("--model", "segnet-slim", "--epochs", 1, "--overwrite", "-o", earlier),
        "export": (own_export / "reference.safetensors", "-o", earlier),
        "bench": (own_export, "--runtime", "onnxruntime", "--reference", earlier, "--json", earlier / "report.json"),
    }
    yield lambda name, data=own_scenes: (name, *commands[name], "--data", data)
    assert snapshot(earlier) == before


COMMANDS = pytest.mark.parametrize("name", ["train", "export", "bench"])


@COMMANDS
@pytest.mark.parametrize(
    ("mask", "cause"),
    [(np.full((64, 96), 12, np.uint8), "illegal ids: 12"), (np.zeros((32, 96), np.uint8), "is 96x32, but")],
)
def test_a_bad_mask_is_named(command, own_scenes, name, mask, cause):
    path = own_scenes / "valannot/synthetic-2-0000.png"
    cv2.imwrite(str(path), mask)
    message = refusal(*command(name))
    assert cause in message and str(path) in message


@COMMANDS
def test_a_folder_that_is_no_dataset_is_refused(command, tmp_path, name):
    (tmp_path / "[red]empty").mkdir()
    assert "[red]empty is not a" in refusal(*command(name, tmp_path / "[red]empty"))
    assert "does not exist" in refusal(*command(name, tmp_path / "nowhere"))


@pytest.mark.parametrize(("name", "file"), [("export", "reference.safetensors"), ("bench", "fp32.onnx")])
def test_a_truncated_or_missing_model_is_refused(command, own_export, name, file):
    whole = (own_export / file).read_bytes()
    for length in (len(whole) - 1, len(whole) // 2, 0):
        (own_export / file).write_bytes(whole[:length])
        assert f"{file} is truncated" in refusal(*command(name))
    (own_export / file).unlink()
    assert file in refusal(*command(name))


def test_classes_that_differ_are_refused(command, own_export):
    heads = {"mask": mask_card(labels_of(11))}
    edit_file(own_export / "fp32.onnx", heads=heads)
    source = checkpoint.load(own_export / "reference.safetensors")
    checkpoint.save(own_export / "reference.safetensors", source.network, replace(source.card, heads=heads))
    assert "classes" in refusal(*command("bench")) and "classes" in refusal(*command("export"))


def test_a_missing_runtime_or_extra_says_what_to_install(command, exported, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    monkeypatch.setitem(sys.modules, "accelerate", None)
    assert "pip install '.[openvino]'" in ads_command("bench", exported, "--runtime", "openvino", code=2).output
    assert "pip install '.[train]'" in refusal(*command("train"))


@pytest.mark.parametrize(
    ("name", "extra", "cause"),
    [
        ("train", ("--model", "unet"), "Choose from"),
        ("train", ("--backbone", "resnet18"), "own encoder"),
        ("train", ("--minutes", 1), "not both"),
        ("train", ("--lr", "nan"), "--lr is nan. Give a number above 0"),
        ("train", ("--option", "depth=3"), "no option"),
        ("export", ("-o", "seg.onnx"), "names the folder"),
        ("bench", ("--json", "-"), "cannot go to stdout. Name a .json file"),
        ("export", ("--size", "480"), "width x height"),
        ("export", ("--size", "20x64"), "too small"),
        ("export", ("--target", "arm"), "Add --int8"),
        ("export", ("--int8", "--max-class-drop", "walker=1"), "'walker' is no class"),
        ("export", ("--int8", "--max-class-drop", "car=lots"), "is no budget"),
        ("bench", ("--runtime", "tvm"), "Choose from"),
        ("bench", ("--runtime", "torch:device=GPU"), "no option"),
        ("bench", ("--python", "ipex"), "ipex=.venv-ipex"),
        ("bench", ("--python", "ipex=nowhere"), "Cannot run"),
        ("bench", ("--python", "ipex=/bin/true"), "does not have ads"),
        ("bench", ("--split", "dev"), "train, val, test"),
    ],
)
def test_a_bad_option_is_explained(command, name, extra, cause):
    assert cause in refusal(*command(name), *extra)


def test_a_log_that_lacks_a_letter_shows_its_code(exported, tmp_path):
    path = shutil.copy(exported / "fp32.onnx", tmp_path / "道.onnx")
    code = "from ads.cli.main import main; main()"
    assert "\\u9053.onnx" in python(code, "info", path, env=os.environ | {"PYTHONIOENCODING": "cp1252"})


def test_a_report_does_not_replace_a_model(command, own_export):
    assert "is no .json file" in refusal(*command("bench"), "--json", own_export / "fp32.onnx")


def test_training_does_not_replace_an_earlier_run_unasked(command):
    assert "--overwrite" in refusal(*[argument for argument in command("train") if argument != "--overwrite"])
