"""Chooses among finished candidates by their times on this machine, and tunes the winner. It needs no torch."""

from collections.abc import Sequence
from dataclasses import replace

from ads.artifact.model_file import ModelFile
from ads.base.arguments import option
from ads.base.errors import CheckFailedError
from ads.base.progress import Progress
from ads.datasets.dataset import Frames
from ads.export.compress.timing import Timer
from ads.export.request import Request
from ads.export.self_test import with_self_test
from ads.export.tune.tuner import tune
from ads.spec.card import COMPRESSED
from ads.spec.origin import Compression

MAX_TUNING_GAIN = {True: 1.15, False: 1.7}
"""The most that tuning is hoped to gain, by whether a file is quantised. Winograd's forms are for floats only."""


def record_of(file: ModelFile) -> Compression:
    assert file.card.compression is not None
    return file.card.compression


def choose(candidates: Sequence[ModelFile], request: Request, frames: Frames, progress: Progress) -> ModelFile:
    """Return `compressed.onnx`, tuned and sealed. Raises `CheckFailedError` if no candidate meets their deadline."""
    timer = Timer.of(request, candidates[0], frames)
    path = request.folder / f"{COMPRESSED}.onnx"
    progress("Timing the candidates", 0.0)
    times_ms = timer.medians_ms(candidates)
    hopes_ms = [
        time_ms / MAX_TUNING_GAIN[file.card.quantisation is not None]
        for file, time_ms in zip(candidates, times_ms, strict=True)
    ]

    def tuned(place: int) -> ModelFile:
        file = candidates[place]
        return with_self_test(tune(replace(file, path=path), request, frames, progress), file.self_test)

    deadline_ms = record_of(candidates[0]).deadline_ms
    fastest_first = sorted(range(len(candidates)), key=times_ms.__getitem__)
    if deadline_ms is None:
        # Tuning gains alike within one arithmetic, so only the fastest of each is tried.
        leaders = {candidates[place].card.quantisation is None: place for place in reversed(fastest_first)}
        finalists = [tuned(place) for place in leaders.values() if hopes_ms[place] <= min(times_ms)]
        return min(zip(timer.medians_ms(finalists), finalists, strict=True), key=lambda each: each[0])[1]
    nearest = (float("inf"), fastest_first[0])
    for place in sorted(fastest_first, key=lambda place: record_of(candidates[place]).distance):
        if hopes_ms[place] <= deadline_ms or place == fastest_first[0]:
            file = tuned(place)
            progress("Timing against the deadline", 0.0)
            p99_ms = timer.p99_ms(file)
            if p99_ms <= deadline_ms:
                return file
            nearest = min(nearest, (p99_ms, place))
    raise CheckFailedError(
        f"{path} was not written, since no candidate has a p99 of {deadline_ms:g} ms on {timer.runtime.name}. The "
        f"nearest is {candidates[nearest[1]].path}, with {nearest[0]:.1f} ms. Try a smaller {option('size')}, more "
        f"{option('threads')}, or a later {option('deadline_ms')}."
    )
