"""Plays a vehicle's process for the conformance suite, and writes down what it sees of itself. Linux only."""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import ads

_GRACE_S = 0.005
_GAP_S = 0.028
_GAPS = 15
_HANG_S = 20


def main() -> None:
    path, runtime, options, report = sys.argv[1:]

    def load() -> ads.Model:
        return ads.load(path, runtime, **json.loads(options))

    def threads() -> list[int]:
        return [int(task.name) for task in Path("/proc/self/task").iterdir()]

    cores = os.sched_getaffinity(0)
    model = load()
    frame_bgr = np.zeros((*model.card.input.frame_size[::-1], 3), np.uint8)
    model.predict(frame_bgr)
    seen: dict[str, Any] = {"pinned": [task for task in threads() if os.sched_getaffinity(task) != cores]}
    seen["busy_between_frames"] = []
    for _ in range(_GAPS):
        model.predict(frame_bgr)
        time.sleep(_GRACE_S)  # Linux books a running thread's time late, so the frame's own work would be counted.
        began = time.process_time()
        time.sleep(_GAP_S)
        seen["busy_between_frames"].append((time.process_time() - began) / _GAP_S)

    unplugged = threading.Event()
    silent_camera: Any = iter(unplugged.wait, True)  # It gives no frame, and ends when it is unplugged.
    with model.stream(silent_camera) as stream:
        actions = (lambda: model.predict(frame_bgr), stream.__next__, load, model.close)
        seen["after_fork"] = [_in_a_child(action) for action in actions]
        unplugged.set()
    model.predict(frame_bgr)
    model.close()
    seen["threads"] = []
    for _ in range(3):
        load().close()
        seen["threads"].append(len(threads()))
    seen["torch"] = "torch" in sys.modules
    Path(report).write_text(json.dumps(seen))


def _in_a_child(action: Callable[[], object]) -> str:
    """Run the action in a fork and say how it ended. The child leaves through the interpreter's clean-up."""
    child = os.fork()
    if child == 0:
        signal.alarm(_HANG_S)
        try:
            action()
        except ads.InferenceError:
            sys.exit(3)
        sys.exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return {0: "returned", 3: "raised", -signal.SIGALRM: "hung"}.get(code, f"ended with {code}")
