import errno
import json
from pathlib import Path

import pytest

from ads import InputError
from ads.base import files
from ads.spec.card import Card
from ads.spec.frame import Input, Size
from ads.spec.labels import Labels
from tests.helpers import mask_model_card

CARD = mask_model_card(Labels(("road", "Fußgänger"), ((1, 2, 3), (4, 5, 6))), Input(Size(33, 47), camera=Size(9, 7)))


def test_a_card_survives_json():
    assert Card.from_json(CARD.to_json(), Path("m")) == CARD


def test_a_newer_format_asks_for_an_upgrade_whatever_else_it_holds():
    with pytest.raises(InputError, match=r"m\.onnx has format 3.*Upgrade"):
        Card.from_json('{"format": 3, "labels": null}', Path("m.onnx"))


@pytest.mark.parametrize("change", [{"labels": 3}, {"input": {"size": [0, 4]}}, {"task": "depth"}, {"format": "1"}])
def test_a_damaged_card_names_its_file(change):
    with pytest.raises(InputError, match=r"card in m\.onnx is damaged"):
        Card.from_json(json.dumps(json.loads(CARD.to_json()) | change), Path("m.onnx"))


@pytest.mark.parametrize("text", ["480x360", "480X360", " 480 x 360 ", "480\u00d7360"])
def test_sizes_are_width_by_height_however_typed(text):
    assert Size.parse(text) == Size(width=480, height=360)


@pytest.mark.parametrize("text", ["480", "0x360", "-4x4", "480x360x3", "9000x100"])
def test_other_sizes_are_refused(text):
    with pytest.raises(InputError):
        Size.parse(text)


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("real")
    files.write_bytes(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_bytes() == b"new"


def test_a_full_disk_is_told_by_the_files_own_name(tmp_path):
    with pytest.raises(InputError, match=r"report\.json: No space"), files.replacing(tmp_path / "report.json"):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "report.json"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), files.replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "old")]
