"""Runs a job in a fresh process, so that runtimes share no threads or memory, and a crash or a hang ends only one."""

import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

import msgspec

from ads.bench.job import Advanced, Failed, Job, Message, Outcome
from ads.system.processes import crash_report, start_code

_START = start_code("ads.bench.worker")


def run_in_process(
    job: Job, on_progress: Callable[[float], None], timeout_s: float, python: str | None = None
) -> Outcome:
    """`timeout_s` is for any one step: loading, a frame, or leaving."""
    outcome: Outcome | None = None
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    with tempfile.TemporaryFile() as log:
        command = [python or sys.executable, "-c", _START]
        worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        threading.Thread(target=_talk, args=(worker.stdin, worker.stdout, job, lines.put), daemon=True).start()
        try:
            while line := lines.get(timeout=timeout_s):
                message = msgspec.json.decode(line, type=Message)
                if isinstance(message, Advanced):
                    on_progress(message.fraction)
                else:
                    outcome = message
            worker.wait(timeout_s)
        except (queue.Empty, subprocess.TimeoutExpired):
            return Failed(
                "Crash", f"It hung for {timeout_s:g} seconds, and was stopped. If it is slow, raise --timeout."
            )
        finally:
            worker.kill()
            worker.wait()
        if worker.returncode == 0 and outcome is not None:
            return outcome
        log.seek(0)
        return Failed("Crash", crash_report(worker.returncode, log.read()))


def _talk(stdin: IO[bytes], stdout: IO[bytes], job: Job, put: Callable[[bytes], None]) -> None:
    """Ends with an empty line. A line that a crash cut short is dropped."""
    with suppress(BrokenPipeError), stdin:
        stdin.write(msgspec.json.encode(job))
    with stdout:
        for line in stdout:
            if line.endswith(b"\n"):
                put(line)
    put(b"")
