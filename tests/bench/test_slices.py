"""Slices in a run, and their limits in a gate file."""

import itertools

import cv2
import numpy as np
import pytest
from sklearn.metrics import jaccard_score

import ads
from ads.bench.gate_file import GatedHead, GateFile
from ads.bench.head_limits import HeadLimits
from ads.datasets.known import CAMVID
from ads.datasets.sources import open_frames
from ads.heads.mask.accuracy import IOU
from ads.heads.registry import heads_of
from ads.imaging.images import write_image
from ads.spec.frame import Input, Size
from ads.spec.precision import FP32
from tests.helpers import mask_model_card

NAMES = CAMVID.labels.names
HEAD = heads_of(mask_model_card(CAMVID.labels, Input(Size(96, 64))))["mask"]
NIGHT_FRAMES = 2


@pytest.fixture(scope="module")
def run(exported, scenes, tmp_path_factory):
    """`run(gate)` benches 8 frames of day and 2 of night against saved answers. A table puts one frame in `rain`."""
    root = tmp_path_factory.mktemp("sliced")
    for index, sample in enumerate(open_frames(scenes, "val")[:10]):
        name = f"val/{'night' if index < NIGHT_FRAMES else 'day'}/{index}.png"
        write_image(root / "data/images" / name, sample.frame_bgr // (8 if index < NIGHT_FRAMES else 1))
        write_image(root / "data/masks" / name, sample.truth)
    (root / "data/classes.txt").write_text("\n".join(NAMES))
    (root / "slices.csv").write_text("frame,slice\n5.png,rain\nanother.png,snow\n")
    options = {"data": root / "data", "runtime": "onnxruntime", "slices": root / "slices.csv"}
    ads.bench_model(exported, save_reference=root / "saved", **options)

    def run(gate=None, reference=root / "saved", **more):
        if gate is not None:
            (root / "gate.toml").write_text(gate)
        return ads.bench_model(exported, reference=reference, gate=gate and root / "gate.toml", **options, **more)

    run.root = root
    return run


def missed(report):
    return {check.name: check.outcome for check in report.all_checks if check.outcome != "passed"}


def test_subfolders_a_table_and_brightness_each_make_slices(run, exported):
    report = run()
    slices = report.results[0].slices
    frames = {name: each.frames for name, each in slices.items()}
    assert frames == {"day": 8, "night": 2, "rain": 1, "brightness.1": 2, "brightness.3": 8}
    assert report.passed and any("No frame of this run is in snow" in note for note in report.notes)

    with ads.load(exported, "onnxruntime") as model:
        masks = [model.predict(cv2.imread(str(path))).mask for path in sorted(run.root.glob("data/images/val/night/*"))]
    truths = [cv2.imread(str(path), 0) for path in sorted(run.root.glob("data/masks/val/night/*"))]
    expected = jaccard_score(np.ravel(truths), np.ravel(masks), average="macro")
    assert slices["night"].accuracy.miou == pytest.approx(expected) == slices["brightness.1"].accuracy.miou

    judged = {check.name for check in report.all_checks if check.slice is not None}
    assert {"slices.day.min_agreement", "slices.day.max_miou_drop_points"} <= judged
    assert not any(name.startswith(("slices.night.", "slices.rain.")) for name in judged)


@pytest.mark.parametrize(
    ("gate", "failed"),
    [
        ("min_pixel_accuracy = 0.6", []),
        ("[slices.Night]\nmin_pixel_accuracy = 0.6", ["night"]),
        ('[slices."*"]\nmin_pixel_accuracy = 0.6', ["brightness.1", "night"]),
        ('[slices."*"]\nmin_pixel_accuracy = 0.6\n[slices.brightness.1]\nmin_pixel_accuracy = 0', ["night"]),
        ("[slices.rain]\nmin_pixel_accuracy = 1", ["rain"]),
    ],
    ids=["the top holds for the whole only", "one slice", "every slice", "a name wins over the star", "one frame"],
)
def test_a_stated_limit_holds_however_small_the_slice_is(run, gate, failed):
    """The network has never seen a night."""
    assert missed(run(gate)) == {f"slices.{name}.min_pixel_accuracy": "failed" for name in failed}


def test_a_limit_for_a_slice_with_no_frames_never_passes(run):
    report = run("[slices.fog]\nmin_miou = 0.1")
    assert report.exit_code == 2 and missed(report) == {"slices.fog": "unchecked"}
    assert run('waive = ["slices.fog"]\n[slices.fog]\nmin_miou = 0.1').passed


def read_gate(tmp_path, text):
    (tmp_path / "gate.toml").write_text(text)
    return GateFile.read(tmp_path / "gate.toml", {"mask": GatedHead("mask", IOU, NAMES, NAMES)})


def test_a_slices_limit_wins_over_a_heads_that_over_a_variants_and_that_over_the_tops(tmp_path):
    headings = ["", "[fp32]", "[heads.mask]", '[slices."*"]', "[slices.night]", "[slices.night.heads.mask]"]
    for (loser, weaker), (winner, stronger) in itertools.combinations(enumerate(headings), 2):
        gate = read_gate(tmp_path, f"{weaker}\nmin_miou = 0.{loser}\n{stronger}\nmin_miou = 0.{winner}")
        limits = HeadLimits(HEAD, HEAD.scoring(FP32), gate)
        in_force = limits.of("night") if "slices" in stronger else limits.of()
        assert in_force.values["min_miou"] == winner / 10, (weaker, stronger)
        if "slices" in stronger and "slices" not in weaker:
            assert limits.of().values["min_miou"] == loser / 10


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[slices]\nmin_miou = 0.5", "under its name"),
        ("[fp32.slices.night]\nmin_miou = 0.5", "the slice comes before the variant"),
        ("[slices.night]\nmax_memory_mb = 100", "'max_memory_mb' is no"),
        ('[slices.night]\nwaive = ["reference"]', "move waive to the top"),
        ("waive = true", "waive lists the names of checks"),
    ],
)
def test_a_slip_in_a_slice_or_a_waiver_is_named(tmp_path, text, cause):
    with pytest.raises(ads.InputError, match=cause):
        read_gate(tmp_path, text)
