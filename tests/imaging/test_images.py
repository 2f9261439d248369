from fractions import Fraction

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ads import InputError
from ads.imaging.images import read_frame, read_ids, resize_nearest
from ads.spec.frame import Size


def test_frames_are_bgr_as_opencv_gives_them(frame, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), frame)
    assert np.array_equal(read_frame((tmp_path / "a.png").rename(tmp_path / "Straße.PNG")), frame)


def test_exif_rotation_is_applied_as_opencv_applies_it(frame, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(frame).save(tmp_path / "a.jpg", exif=exif)
    ours, theirs = read_frame(tmp_path / "a.jpg"), cv2.imread(str(tmp_path / "a.jpg"))
    assert ours.shape == (96, 64, 3)
    assert np.abs(ours.astype(int) - theirs).mean() < 1


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_truncated_frame_is_refused(frame, tmp_path, suffix):
    whole = cv2.imencode(suffix, frame)[1].tobytes()
    (path := tmp_path / f"cut{suffix}").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=f"cut{suffix}"):
        read_frame(path)


@pytest.mark.parametrize(
    ("image", "cause"), [(np.full((4, 4), 999, np.uint16), "8 bits"), (np.zeros((1, 9000), np.uint8), "8192")]
)
def test_frames_that_would_be_misread_or_are_too_large_are_refused(tmp_path, image, cause):
    Image.fromarray(image).save(tmp_path / "a.png")
    with pytest.raises(InputError, match=cause):
        read_frame(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("read", [read_frame, read_ids])
def test_16_bit_colour_is_not_cut_to_its_high_byte(tmp_path, read, name):
    cv2.imwrite(str(tmp_path / name), np.full((4, 4, 3), 9, np.uint16))
    with pytest.raises(InputError, match="more than 8 bits"):
        read(tmp_path / name)


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "LA", "I;16"])
def test_a_mask_gives_its_ids_however_it_was_saved(tmp_path, mode):
    ids = np.arange(12, dtype=np.uint8).reshape(3, 4)
    image = Image.fromarray(ids).convert(mode)
    if mode == "P":
        image.putpalette(list(range(255, 0, -1)))
    image.save(tmp_path / "m.png")
    assert np.array_equal(read_ids(tmp_path / "m.png"), ids)


@pytest.mark.parametrize(("name", "cause"), [("m.png", "holds colours"), ("m.jpg", "JPEG")])
def test_masks_that_hold_no_ids_are_refused(frame, tmp_path, name, cause):
    Image.fromarray(frame).save(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        read_ids(tmp_path / name)


@given(*[st.integers(1, 24)] * 4)
def test_a_resized_pixel_takes_the_value_under_its_centre(height, width, new_height, new_width):
    plane = np.arange(height * width).reshape(height, width)
    half = Fraction(1, 2)
    expected = [
        [plane[int((y + half) * height / new_height), int((x + half) * width / new_width)] for x in range(new_width)]
        for y in range(new_height)
    ]
    assert np.array_equal(resize_nearest(plane, Size(new_width, new_height)), expected)
