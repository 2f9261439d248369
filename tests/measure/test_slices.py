import numpy as np
import pytest

from ads import InputError
from ads.datasets.dataset import Sample
from ads.datasets.sources import open_frames
from ads.imaging.images import write_image
from ads.measure.slices import Slices, read_slices

FRAME = np.zeros((4, 4, 3), np.uint8)


def table(tmp_path, text, encoding="utf-8"):
    (tmp_path / "slices.csv").write_bytes(text.encode(encoding))
    return read_slices(tmp_path / "slices.csv")


def named(slices, name, folder=None):
    """The slices of a frame, without its band of brightness."""
    return slices.of(Sample(name, FRAME, folder=folder), 0)[:-1]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("a.png,rain\na.png,Köln\nb.png,rain", "utf-8"),
        ("Frame;Weather;City\r\na.png;rain;Köln\r\nb.png;rain;\r\n;;\r\n", "utf-8-sig"),
        ("file\tslice\r\nA.PNG\train\tKöln\r\nb.jpg\train\r\n", "utf-8"),
        (
            'sep=,\nOur test drive,,\n\n"File name","Slice"\n"a.png", "rain", "Köln"\n# Checked twice.\nb , rain ',
            "utf-8",
        ),
        ("C:\\data\\images\\val\\a.png,rain,Köln\nimages/val/b.png,rain", "utf-8"),
    ],
    ids=["plain", "a European spreadsheet", "tabs", "a title, quotes and a comment", "paths"],
)
def test_a_table_as_people_save_it(tmp_path, text, encoding):
    slices = table(tmp_path, text, encoding)
    assert slices.names == ["rain", "Köln"]
    assert [named(slices, name) for name in ("a.png", "b.png", "c.png")] == [["rain", "Köln"], ["rain"], []]


def test_an_unfamiliar_heading_moves_no_frame_and_utf_16_is_refused(tmp_path):
    assert named(table(tmp_path, "image_id,weather\na.png,rain"), "a.png") == ["rain"]
    with pytest.raises(InputError, match="Save it as UTF-8"):
        table(tmp_path, "a.png,rain", "utf-16")


def test_a_folder_in_the_table_tells_frames_of_one_name_apart(tmp_path):
    slices = table(tmp_path, "night/0001.png,rain")
    assert (named(slices, "0001.png", "night"), named(slices, "0001.png", "day")) == (["night", "rain"], ["day"])


@pytest.mark.parametrize("text", ["", "frame,slice", "a.png,rain\nb.png", "a.png\nb.png\nc.png", "a.png,rain\n,snow"])
def test_a_table_without_a_slice_for_each_frame_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"slices\.csv.*0001\.png,rain"):
        table(tmp_path, text)


def test_each_frame_is_in_one_band_of_brightness():
    bands = [Slices().of(Sample("a", FRAME), grey) for grey in (0, 60, 120, 255)]
    assert bands == [[f"brightness.{band}"] for band in (1, 2, 3, 4)]


def test_the_subfolders_of_unlabelled_frames_are_slices(tmp_path):
    for folder in ("day", "night"):
        write_image(tmp_path / folder / "0001.png", FRAME)
    assert [sample.folder for sample in open_frames(tmp_path)] == ["day", "night"]
    assert [sample.folder for sample in open_frames(tmp_path / "day")] == [None]


def test_a_column_of_yes_and_no_is_one_slice_named_by_its_heading(tmp_path):
    path = tmp_path / "slices.csv"
    path.write_text("image_name,weather,lit\na.png,rain,Yes\nb.png,fog,no\n")
    assert dict(read_slices(path).table) == {("", "a"): ["rain", "lit"], ("", "b"): ["fog"]}


def test_the_headings_say_which_column_has_the_frames(tmp_path):
    path = tmp_path / "slices.csv"
    path.write_text("slice,frame\nrain,a.png\n")
    assert dict(read_slices(path).table) == {("", "a"): ["rain"]}
