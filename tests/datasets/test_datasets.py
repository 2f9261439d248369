"""The public datasets as they are downloaded, and folders as users make them."""

import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from ads import InputError
from ads.datasets.known import CAMVID
from ads.datasets.label_choice import LabelChoice
from ads.datasets.sources import open_dataset, open_frames
from tests.helpers import EXAMPLES, ads_command, real_data, refusal

IDS = np.uint8([[0, 1, 2], [2, 2, 0]])
PALETTE = np.uint8([[64, 32, 32], [255, 0, 0], [0, 255, 102]])
NAMES, COLOURS = "road\nline\ncar", "road #402020\nline #ff0000\ncar #00ff66"


def make(root, frames=("images/a.png",), masks=("masks/a.png",), mask=None, classes=NAMES):
    for names, image in ((frames, Image.new("RGB", (3, 2))), (masks, mask or Image.fromarray(IDS))):
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            image.save(root / name)
            (root / name).with_name(".DS_Store").write_text("x")
    if classes:
        (root / "Classes.TXT").write_text(classes)
    return root


def with_palette(indices, palette):
    (image := Image.fromarray(indices)).putpalette(palette.tobytes())
    return image


def test_voc_gives_its_palette_indices_and_its_published_colours():
    root = real_data("VOC2012")
    dataset, listed = open_dataset(root), (root / "ImageSets/Segmentation/val.txt").read_text().split()
    assert (dataset.format, dataset.labels.names[15]) == ("Pascal VOC", "person")
    for name, sample in zip(listed, dataset.split("val"), strict=True):
        stored = Image.open(root / f"SegmentationClass/{name}.png")
        assert np.array_equal(sample.truth, stored)
    assert stored.getpalette()[:63] == np.ravel(dataset.labels.colours_rgb).tolist()


def test_voc_is_found_in_its_devkit_and_frames_that_no_list_names_need_no_mask(tmp_path):
    year = shutil.copytree(real_data("VOC2012"), tmp_path / "VOCdevkit/VOC2012", copy_function=shutil.copyfile)
    for folder in ("Annotations", "SegmentationObject"):
        year.chmod(0o755), (year / folder).mkdir()
    (year / "Annotations/2007_000032.xml").write_text("<annotation/>")
    (year / "JPEGImages").chmod(0o755)
    shutil.copyfile(year / "JPEGImages/2007_000032.jpg", year / "JPEGImages/2011_000001.jpg")
    assert sum(len(open_frames(tmp_path, split)) for split in ("train", "val")) == 40


def test_camvid_in_colour_has_its_own_classes_or_the_eleven():
    root = real_data("camvid32")
    dataset = open_dataset(root)
    mask, colours = dataset.split("train")[0].truth, cv2.imread(str(root / "LabeledApproved_full/0016E5_07959_L.png"))
    assert len(dataset.labels) == 31 and "no commercial use" in dataset.credit
    assert np.array_equal(mask == dataset.labels.names.index("Sidewalk"), (colours == (192, 0, 0)).all(-1))
    assert np.array_equal(mask == 255, (colours == 0).all(-1))
    for place, name in enumerate(["0016E5_07959", "0016E5_07999", "0016E5_08039"]):
        ours = open_frames(root, choice=LabelChoice(model=CAMVID.labels))[place].truth[::2, ::2]
        theirs = np.asarray(Image.open(real_data("camvid") / f"valannot/{name}.png"))
        assert np.mean(ours[theirs != 11] == theirs[theirs != 11]) > 0.98


def test_comma10k_with_the_example_class_file():
    root = real_data("comma10k")
    with pytest.raises(InputError, match="no class file"):
        open_dataset(root)
    frames = open_frames(root, choice=LabelChoice(str(EXAMPLES / "comma10k-classes.txt")))
    assert len(frames) == 6
    for sample in frames:
        drawn = np.uint8(frames.labelling.labels.colours_rgb)[sample.truth]
        assert np.array_equal(drawn[..., ::-1], cv2.imread(str(root / "masks" / sample.name)))


@pytest.mark.parametrize(
    ("frame", "mask", "split"),
    [
        ("Images/A.JPG", "Masks/a.PNG", "train"),
        ("imgs/a.png", "labels/a_mask.png", "train"),
        ("frames/img_01.jpg", "ground_truth/mask_01.png", "train"),
        ("frames/a.jpg", "gt/a.jpg.png", "train"),
        ("images/drive 1/a_L.png", "annotations/drive 1/a_L.png", "train"),
        ("images/validation/a.png", "annotations/validation/a.png", "val"),
        ("valid/images/a.png", "valid/masks/a-label.png", "val"),
        ("test/a.png", "test_labels/a_L.png", "test"),
        ("train_images/a.png", "train_masks/a.png", "train"),
        ("valid/a.jpg", "valid/a_mask.png", "val"),
        ("images/val2017/a.jpg", "masks/val2017/a.png", "val"),
        ("a.jpg", "a_mask.png", "train"),
    ],
)
def test_common_layouts(tmp_path, frame, mask, split):
    dataset = open_dataset(make(tmp_path, [frame], [mask]))
    assert list(dataset.splits) == [split]
    assert [sample.truth.tolist() for sample in dataset.split(split)] == [IDS.tolist()]


def test_lists_divide_a_folder_and_a_line_without_its_frame_is_named(tmp_path):
    make(tmp_path, [f"images/{name}.png" for name in "abc"], [f"masks/{name}.png" for name in "abc"])
    (tmp_path / "train.txt").write_text("A\r\n\r\nC:\\data\\images\\c.png masks\\c.png\r\n")
    (tmp_path / "val.txt").write_text("b.png\nd.png\n")
    assert [sample.name for sample in open_frames(tmp_path, "train")] == ["a.png", "c.png"]
    with pytest.raises(InputError, match=r"val\.txt, line 2: .* has no 'd\.png'"):
        open_frames(tmp_path, "val")


@pytest.mark.parametrize("val", ["val/{}/b.png", "{}/val/b.png"])
def test_undivided_folders_beside_a_val_split_are_train(tmp_path, val):
    make(tmp_path, ["images/a.png", val.format("images"), "imgs2/c.png"], ["masks/a.png", val.format("masks")])
    assert [[each.name for each in open_frames(tmp_path, split)] for split in ("train", "val")] == [
        ["a.png"],
        ["b.png"],
    ]
    assert open_dataset(tmp_path).unread_folders() == [tmp_path / "imgs2"]


def test_a_frame_in_both_lists_is_refused(tmp_path):
    for name in ("train.txt", "val.txt"):
        (make(tmp_path) / name).write_text("a")
    assert "both train and val" in refusal("train", "--model", "lite", "--data", tmp_path, "-o", tmp_path / "run")


def test_vocs_folder_names_alone_do_not_give_its_classes(tmp_path):
    with pytest.raises(InputError, match="no class file"):
        open_dataset(make(tmp_path, ["JPEGImages/000001.jpg"], ["SegmentationClass/000001.png"], classes=None))


def test_frames_of_one_name_in_two_drives_stay_apart(tmp_path):
    make(tmp_path, ["images/x/0.png", "images/y/0.png"], ["masks/x/0.png", "masks/y/0.png"])
    assert len({sample.name for sample in open_frames(tmp_path)}) == 2


@pytest.mark.parametrize(
    ("mask", "classes"),
    [
        (Image.fromarray(IDS), COLOURS),
        (Image.fromarray(IDS).convert("RGB"), NAMES),
        (Image.fromarray(IDS.astype(np.uint16) * 300), "road 0\nline 300\ncar 600"),
        (Image.fromarray(PALETTE[IDS]).convert("RGBA"), COLOURS),
        (with_palette(IDS, PALETTE[::-1]), NAMES),
        (with_palette(2 - IDS, PALETTE[::-1]), COLOURS),
        (with_palette(IDS, PALETTE[::-1]), "0 road #402020\n1 line #ff0000\n2 car #00ff66"),
        (Image.fromarray(np.uint8([0, 128, 255])[IDS]), "road #000000\nline #808080\ncar #ffffff"),
    ],
)
def test_index_palette_and_colour_masks(tmp_path, mask, classes):
    assert np.array_equal(open_frames(make(tmp_path, mask=mask, classes=classes))[0].truth, IDS)


@pytest.mark.parametrize(
    ("mask", "classes", "cause"),
    [
        (Image.fromarray(PALETTE[IDS]), NAMES, "holds colours"),
        (Image.fromarray(PALETTE[IDS]), "road #402020\ncar #00ff66", r"#ff0000 \(1 pixels\); the first is at x=1, y=0"),
        (with_palette(IDS, PALETTE // 2), COLOURS, "does not list"),
        (Image.fromarray(IDS), "road\ncar", "illegal ids: 2"),
        (Image.fromarray(IDS * 0), "road #402020\ncar #000000", "may hold ids or colours"),
    ],
)
def test_a_value_that_was_not_declared_names_its_file(tmp_path, mask, classes, cause):
    with pytest.raises(InputError, match=rf"masks/a\.png.*{cause}"):
        open_frames(make(tmp_path, mask=mask, classes=classes))[0]


def test_a_black_and_white_mask_is_not_trained_as_one_class_and_void(tmp_path):
    make(tmp_path, mask=Image.fromarray(np.uint8(255 * (IDS == 2))), classes="other\nroad")
    assert "if 255 marks a class" in refusal("train", "--model", "lite", "--data", tmp_path, "-o", tmp_path / "run")


def test_ads_data_gives_shares_and_a_sheet_and_never_replaces_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root = make(tmp_path / "set", classes=COLOURS)
    output = " ".join(ads_command("data", root).output.split())
    assert "train: 1 frames (1 of 3x2)" in output and "0 road 33.33% 1 line 16.67% 2 car 50.00%" in output
    assert (cv2.imread("contact-sheet.png") == PALETTE[2, ::-1]).all(-1).sum() > 30_000
    assert "contact-sheet-2.png" in ads_command("data", root).output
    assert "exists" in refusal("data", root, "-o", "contact-sheet.png")


def test_ads_data_lists_every_problem(own_scenes, tmp_path):
    (own_scenes / "trainannot/synthetic-1-0001.png").unlink()
    (own_scenes / "train/synthetic-1-0002.png").write_bytes(b"half")
    cv2.imwrite(str(own_scenes / "valannot/synthetic-2-0000.png"), np.full((64, 96), 40, np.uint8))
    shutil.rmtree(own_scenes / "testannot")
    output = ads_command("data", own_scenes, "-o", tmp_path / "sheet.png", code=1).output
    for part in ("0001.png has no mask", "0002.png (", "illegal ids: 40", "test is missing", "4 problems", "30 frames"):
        assert part in output
    assert (tmp_path / "sheet.png").exists()
