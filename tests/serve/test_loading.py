import os
import shutil
import sys

import pytest

import ads
from ads.system.processor import thread_count, usable_cores
from tests.helpers import ONNX_RUNTIMES, python


@pytest.mark.parametrize("runtime", ONNX_RUNTIMES)
def test_one_file_runs_without_torch_silently_and_leaves_no_identifier(exported, tmp_path, runtime):
    (home := tmp_path / "home").mkdir()
    code = """
import sys, time, numpy, ads
with ads.load(sys.argv[1], runtime=sys.argv[2]) as model:
    assert model.predict(numpy.zeros((9, 7, 3), "uint8")).mask.shape == (9, 7)
assert "torch" not in sys.modules
"""
    # The libraries go quiet by themselves when a CI variable is set, so the child gets none.
    environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
    alone = shutil.copy(exported / "fp32.onnx", tmp_path)
    assert python(code, alone, runtime, env=environment, prefix=without_network()) == ""
    assert not list(home.rglob("*"))


def without_network():
    """The prefix that runs a command in a network namespace with no route."""
    prefix = ["unshare", "--map-root-user", "--net"]
    try:
        python("pass", prefix=prefix)
    except (OSError, AssertionError):
        pytest.skip("needs network namespaces")
    return prefix


def test_torch_refuses_weights_that_the_file_was_not_made_from(own_export):
    with (own_export / "reference.safetensors").open("r+b") as weights:
        weights.seek(-4, os.SEEK_END)
        weights.write(b"\1\2\3\4")
    with pytest.raises(ads.InputError, match=r"not what fp32\.onnx was made from"):
        ads.load(own_export, "torch")


@pytest.mark.parametrize(
    ("tree", "limit"),
    [
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/b/cpu.max": "max 100000"}, None),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "350000 100000"}, 3),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        (
            {
                "proc/self/cgroup": "5:memory:/x\n4:cpu,cpuacct:/docker/x",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "200000\n",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            },
            2,
        ),
    ],
)
def test_cores_are_capped_by_affinity_and_by_a_containers_quota(tmp_path, monkeypatch, tree, limit):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(16)), raising=False)
    for name, text in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == (limit or 16)


def test_threads_are_bounded(default_threads, monkeypatch):
    monkeypatch.setattr("ads.system.processor.usable_cores", lambda: 16)
    assert [thread_count(asked) for asked in (None, 1, 8, 64)] == [4, 1, 8, 16]
    with pytest.raises(ads.InputError):
        thread_count(0)


def test_the_public_names_exist():
    assert all(getattr(ads, name).__name__ == name for name in ads.__all__)


_SIGNAL_AFTER_CLOSING = """
import ctypes, signal, sys, ads
libc = ctypes.CDLL(None)
def signal_stack():
    libc.sigaltstack(None, found := (ctypes.c_size_t * 3)())
    return found[0]
first, second = (ads.load(sys.argv[1], "openvino") for _ in range(2))
first.close(), second.close()
maps = [[int(end, 16) for end in line.split()[0].split("-")] for line in open("/proc/self/maps")]
assert not signal_stack() or any(start <= signal_stack() < end for start, end in maps)
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
signal.raise_signal(signal.SIGTERM)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_signal_is_still_handled_after_models_were_closed_in_the_order_of_their_loading(exported):
    assert "handled" in python(_SIGNAL_AFTER_CLOSING, exported)
