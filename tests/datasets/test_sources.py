import shutil

import cv2
import numpy as np
import pytest

from ads import InputError
from ads.datasets.sources import open_dataset, open_frames
from ads.datasets.synthetic import Scenes
from ads.spec.frame import Size
from tests.helpers import real_data


def test_camvid_has_its_published_splits_and_void_is_ignored():
    root = real_data("camvid")
    dataset = open_dataset(root)
    assert {name: len(dataset.split(name)) for name in dataset.splits} == {"train": 367, "val": 101, "test": 233}
    sample = dataset.split("test")[0]
    stored = cv2.imread(str(root / "testannot/0001TP_008550.png"), cv2.IMREAD_UNCHANGED)
    assert (stored == 11).any()
    assert np.array_equal(sample.truth, np.where(stored == 11, 255, stored))
    assert dataset.labels.names.index("pedestrian") == 9


def test_camvid_as_downloaded_is_read_in_spite_of_its_list_files():
    root = real_data("camvid-png")
    sample = open_frames(root, "val")[1]
    assert np.array_equal(sample.frame_bgr, cv2.imread(str(root / "val/0016E5_07961.png")))


def test_letter_case_and_stray_files_change_nothing(scenes, own_scenes):
    first = min((own_scenes / "val").iterdir())
    first.rename(first.with_suffix(".PNG"))
    for stray in ("val/.DS_Store", "val/._a.png", "valannot/Thumbs.db", "notes.txt"):
        (own_scenes / stray).write_text("x")
    (own_scenes / "valannot").rename(own_scenes / "ValAnnot")
    for messy, clean in zip(open_frames(own_scenes, "VAL"), open_frames(scenes, "val"), strict=True):
        assert np.array_equal(messy.frame_bgr, clean.frame_bgr) and np.array_equal(messy.truth, clean.truth)


@pytest.mark.parametrize(("folder", "lacks"), [("val", "frame"), ("valannot", "mask")])
def test_a_file_without_its_partner_is_named(own_scenes, folder, lacks):
    (own_scenes / folder / "synthetic-2-0003.png").unlink()
    with pytest.raises(InputError, match=rf"synthetic-2-0003\.png has no {lacks}"):
        open_frames(own_scenes, "val")


def test_a_split_that_lost_its_masks_is_not_taken_for_unlabelled(own_scenes):
    shutil.rmtree(own_scenes / "testannot")
    with pytest.raises(InputError, match=r"masks for .*test is missing"):
        open_frames(own_scenes, "test")


def test_the_folder_above_a_dataset_points_to_it(own_scenes):
    with pytest.raises(InputError, match=f"Did you mean {own_scenes}"):
        open_frames(own_scenes.parent)


def test_a_subset_is_spread_over_the_whole(scenes):
    names = [sample.name[-8:-4] for sample in open_frames(scenes / "train").spread(3)]
    assert names == ["0000", "0016", "0031"]


def test_a_video_gives_the_same_frames_in_any_order():
    path = real_data("video/solidWhiteRight.mp4")
    capture = cv2.VideoCapture(str(path))
    expected = [capture.read()[1] for _ in range(6)]
    frames = open_frames(path)
    assert len(frames) == 221 and frames.labelling is None
    for index in (5, 0, 1, 3):
        assert np.array_equal(frames[index].frame_bgr, expected[index])


def test_synthetic_scenes_repeat_and_show_every_class():
    scenes = Scenes(Size(192, 128), 4, labelled=True)
    assert np.array_equal(scenes[2].frame_bgr, scenes[2].frame_bgr)
    assert not np.array_equal(scenes[2].truth, scenes[3].truth)
    assert np.unique([sample.truth for sample in scenes]).tolist() == list(range(11))
