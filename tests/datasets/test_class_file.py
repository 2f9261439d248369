import pytest

from ads import InputError
from ads.datasets.class_file import read_class_file

NAMES = ("road", "lane markings", "car")
COLOURS = {(64, 32, 32): 0, (255, 0, 0): 1, (0, 255, 102): 2}


def read(tmp_path, text):
    (path := tmp_path / "classes.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_class_file(path)


@pytest.mark.parametrize(
    "text",
    [
        "road #402020\nlane markings #ff0000\ncar #00ff66",
        "\ufeffOur own colours\r\n\r\n#402020 road\r\n#FF0000 lane markings  # painted\r\n\r\n#00ff66 car\r\n",
        "name,r,g,b\nroad,64,32,32\nlane markings,255,0,0\n,,,\ncar,0,255,102\n",
        '"name";"colour"\n"road";"402020"\n"lane markings";"ff0000"\n"car";"00ff66"\n',
        "64 32 32\troad\n255 0 0\t\tlane markings\n0 255 102\tcar\n",
        "road: rgb(64, 32, 32)\nlane markings: (255, 0, 0)\ncar = [0, 255, 102]\n",
        "# label:color_rgb:parts:actions\nroad:64,32,32::\nlane markings:255,0,0::\ncar:0,255,102::\n",
        "id,name,colour\n0,road,#402020\n1,lane markings,#ff0000\n2,car,#00ff66\n",
        "| name | colour |\n|---|---|\n| road | #402020 |\n| lane markings | #ff0000 |\n| car | #00ff66 |\n",
    ],
)
def test_colours_as_people_write_them(tmp_path, text):
    scheme = read(tmp_path, text)
    assert (scheme.labels.names, scheme.colours) == (NAMES, COLOURS)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("road\nlane markings\ncar", {0: 0, 1: 1, 2: 2, 255: 255}),
        ("Classes:\n- road\n\n- lane markings \n- car\n\n", {0: 0, 1: 1, 2: 2, 255: 255}),
        ("__ignore__\nroad\nlane markings\ncar", {0: 0, 1: 1, 2: 2, 255: 255}),
        ("class_names\nroad\nlane markings\ncar", {0: 0, 1: 1, 2: 2, 255: 255}),
        ("nc: 3\nnames:\n- road\n- lane markings\n- car", {0: 0, 1: 1, 2: 2, 255: 255}),
        ("0 - void\n1 - road\n2 -> lane markings\n3 - car", {0: 255, 1: 0, 2: 1, 3: 2, 255: 255}),
        ("Void\nroad\nlane markings\ncar", {0: 255, 1: 0, 2: 1, 3: 2, 255: 255}),
        ("names:\n  7: road\n  9: lane markings\n  255: car", {7: 0, 9: 1, 255: 2}),
        ("road 7\nlane markings 300\ncar 26\nCar 27\nignore 0", {7: 0, 300: 1, 26: 2, 27: 2, 0: 255, 255: 255}),
    ],
)
def test_ids_as_people_write_them(tmp_path, text, ids):
    scheme = read(tmp_path, text)
    assert (scheme.labels.names, scheme.ids) == (NAMES, ids)


@pytest.mark.parametrize(
    "names", [("lane 1", "lane 2"), ("road", "limit 30", "facade"), ("Straße", "car (parked)", "driver's seat")]
)
def test_names_stay_whole(tmp_path, names):
    assert read(tmp_path, "\n".join(names)).labels.names == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("road 64 32 32\ncar 0 255\nsky 1 2 3", "line 2"),
        ("road #402020\ncar #00ff6\nsky #010203", "line 2"),
        ("road #402020\ncar\nsky", "line 1"),
        ("road 1\ncar 1", "lines 1 and 2, have the same id"),
        ("road #402020\ncar 402020", "same colour"),
        ("road\ncar\nRoad", "same name"),
        ("road 64 32 320\ncar 0 0 0", "line 1: a value is out of range"),
        ("name,b,g,r\nroad,1,2,3\ncar,3,2,1", "blue first"),
        ("Test track\n\nroad\ncar\nsky", "may be a title"),
        ("road, car, sky", "one class a line"),
        ("", "names 0"),
        ("car,2,vehicle\nroad,0,flat", "line 1"),
        ("road 7 flat\ncar 26 vehicle", "line 1"),
        ("background\nroad #ff0000\ncar #00ff00", "may be a title"),
        ("name,r,g,b,id\nroad,128,64,128,1\ncar,1,2,3,2", "number after the colour"),
        ("# name b g r\nroad 1 2 3\ncar 3 2 1", "blue first"),
        ("road\ncar".encode("utf-16"), "UTF-8"),
        pytest.param("road\n" * 30_000, "too long", id="huge"),
    ],
)
def test_a_slip_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"classes\.txt.*{cause}"):
        read(tmp_path, text)
