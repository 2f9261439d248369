import re
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

import ads
from ads.datasets.synthetic import Scenes
from ads.spec.frame import Size
from tests.helpers import EXAMPLES, ads_command, write_video


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_camera_loop_accounts_for_every_frame(exported, tmp_path):
    clip = write_video(tmp_path / "clip.avi", [sample.frame_bgr for sample in Scenes(Size(192, 128), 12)])
    *lines, last = run(sys.executable, EXAMPLES / "camera_loop.py", exported / "fp32.onnx", clip).splitlines()
    assert re.match(r"frame 11: \w+ at \(\d+, ", lines[-1])
    assert last == f"{12 - len(lines)} frames dropped"


@pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("c++")), reason="needs CMake and a C++ compiler")
def test_cpp_gets_the_same_mask_with_no_code_of_ours(trained, tmp_path):
    from openvino.utils import get_cmake_path

    ads_command("export", trained, "--camera", "203x131", "-o", tmp_path)
    run("cmake", "-S", EXAMPLES / "cpp", "-B", tmp_path / "build", f"-DOpenVINO_DIR={get_cmake_path()}")
    run("cmake", "--build", tmp_path / "build")
    frame_bgr = Scenes(Size(203, 131), 1, seed=5)[0].frame_bgr
    frame_bgr.tofile(tmp_path / "frame.bgr")
    run(tmp_path / "build/segment", *(tmp_path / name for name in ("fp32.onnx", "frame.bgr", "mask.pgm")))
    with ads.load(tmp_path, "openvino") as model:
        expected = model.predict(frame_bgr).mask
    assert len(np.unique(expected)) > 3
    assert np.array_equal(cv2.imread(str(tmp_path / "mask.pgm"), cv2.IMREAD_UNCHANGED), expected)
