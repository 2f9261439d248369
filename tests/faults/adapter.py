"""The runtime "faulty": a plug-in that has the fault which is described beside the file that it opens."""

import json
from collections import deque

import onnxruntime

from ads.runtimes import InUse, Runtime
from tests.helpers import fake_distribution

RUNTIME = Runtime("faulty", "tests.faults.adapter:Faulty", ("onnxruntime",), "Install onnxruntime.")


def install(site):
    """Register the plug-in in a folder, which the caller puts on `sys.path`."""
    fake_distribution(site, "faulty", "1", "[ads.runtimes]\nfaulty = tests.faults.adapter:RUNTIME")


def describe(path, graph_path, late_frames):
    """Make the runtime run another graph when it is given the file at `path`, and answer so many frames late."""
    path.with_suffix(".fault").write_text(json.dumps({"graph": str(graph_path), "late_frames": late_frames}))


class Faulty:
    def __init__(self, file, settings):
        fault = json.loads(file.path.with_suffix(".fault").read_text())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads = settings.threads
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(fault["graph"], options, ["CPUExecutionProvider"])
        self._answers = deque(maxlen=fault["late_frames"] + 1)

    def run(self, frames_bgr, *more):
        inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        arrays = self._session.run(outputs, dict(zip(inputs, (frames_bgr, *more), strict=True)))
        self._answers.append(dict(zip(outputs, arrays, strict=True)))
        return {name: array.copy() for name, array in self._answers[0].items()}

    def in_use(self):
        return InUse(onnxruntime.__version__, "CPU", "fp32", self._threads)

    def close(self):
        del self._session
