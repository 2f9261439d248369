import shutil

import pytest

from tests.helpers import INT8_BUDGET, ads_command


@pytest.fixture(scope="session")
def quantised(trained, scenes, shared):
    """The folder of the trained SegNet in FP32, FP16 and INT8, and what the command printed."""

    def write(root):
        data = shutil.copytree(scenes, root / "scenes")
        for path in data.glob("test*/*"):
            path.write_text("Export must never read the test split.")
        options = ("--int8", "--fp16", *INT8_BUDGET, "--max-class-drop", "Pedestrian=20")
        result = ads_command("export", trained, "--data", data, *options, "-o", root / "out")
        (root / "output.txt").write_text(result.stdout)

    root = shared("quantised", write)
    return root / "out", (root / "output.txt").read_text()
