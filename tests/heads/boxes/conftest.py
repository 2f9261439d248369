import pytest

from tests.helpers import ads_command, real_data


@pytest.fixture(scope="session")
def darknet_files():
    folder = real_data("darknet")
    stem = "yolo-fastest-1.1"
    return folder / f"{stem}.cfg", "--weights", folder / f"{stem}.weights", "--labels", folder / "coco.names"


@pytest.fixture(scope="session")
def darknet(darknet_files, shared):
    coco = real_data("coco")
    return shared("darknet", lambda folder: ads_command("export", *darknet_files, "--data", coco, "-o", folder))
