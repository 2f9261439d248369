"""Compares the speed of files on this machine."""

from collections.abc import Sequence
from contextlib import ExitStack
from statistics import median

from ads.artifact.model_file import ModelFile
from ads.datasets.dataset import Sample
from ads.measure.timing import Stopwatch
from ads.runtimes.adapter import Settings
from ads.runtimes.runtime import Runtime
from ads.serve.loading import open_model
from ads.system.processor import thread_count

_ROUNDS = 9


def median_latencies_ms(files: Sequence[ModelFile], runtime: Runtime, sample: Sample) -> list[float]:
    """Timed in turn, so that a change in the machine's load meets every file alike."""
    with ExitStack() as stack:
        models = [stack.enter_context(open_model(file, runtime, Settings(thread_count(None)))) for file in files]
        stopwatches = list(map(Stopwatch, models))
        for stopwatch in stopwatches * (1 + _ROUNDS):
            stopwatch.predict(sample.frame_bgr)
    return [median(stopwatch.samples_ms[1:]) for stopwatch in stopwatches]
