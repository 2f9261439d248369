"""Chooses among finished candidates by their times on this machine, and tunes the winner. It needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ads.artifact.model_file import ModelFile
from ads.base.arguments import option
from ads.base.errors import CheckFailedError
from ads.base.progress import Progress
from ads.datasets.dataset import Frames
from ads.export.compress.timing import Timer
from ads.export.outcome import ExportReport
from ads.export.request import Request
from ads.export.self_test import with_self_test
from ads.export.tune.search import SEARCH_S
from ads.export.tune.tuner import tune
from ads.spec.card import COMPRESSED
from ads.spec.origin import Compression

# The most that tuning is hoped to gain. Winograd's forms are for floats only.
_MAX_GAIN_IN_INTEGERS = 1.15
_MAX_GAIN_IN_FLOAT = 1.7


def record_of(file: ModelFile) -> Compression:
    assert file.card.compression is not None
    return file.card.compression


def choose(
    candidates: Sequence[ModelFile],
    request: Request,
    frames: Frames,
    progress: Progress,
    report: ExportReport,
    seconds: float = SEARCH_S,
) -> ModelFile:
    """Return `compressed.onnx`, tuned and sealed. Each tuning searches for at most `seconds`.

    The report gets the candidates' times, and with a deadline the chosen file's p99.

    Raises `CheckFailedError` if the candidates have a deadline, and none meets it.
    """
    timer = Timer.of(request, candidates[0], frames)
    path = request.folder / f"{COMPRESSED}.onnx"
    progress("Timing the candidates", 0.0)
    timed = [_Timed(*each) for each in zip(candidates, timer.medians_ms(candidates), strict=True)]
    report.candidates_ms = {each.file.path.name: each.time_ms for each in timed}
    timed.sort(key=lambda each: each.time_ms)

    def tuned(file: ModelFile) -> ModelFile:
        return with_self_test(
            tune(replace(file, path=path), request, frames, progress, seconds=seconds), file.self_test
        )

    deadline_ms = record_of(candidates[0]).deadline_ms
    if deadline_ms is None:
        finalists = [tuned(each.file) for each in _could_be_fastest(timed)]
        return finalists[int(np.argmin(timer.medians_ms(finalists)))]
    hopeful = [each.file for each in timed if each is timed[0] or each.best_case_ms <= deadline_ms]
    p99s_ms = {}
    for candidate in sorted(hopeful, key=lambda file: record_of(file).distance):
        file = tuned(candidate)
        progress("Timing against the deadline", 0.0)
        p99s_ms[candidate.path] = timer.p99_ms(file)
        if p99s_ms[candidate.path] <= deadline_ms:
            report.compressed_p99_ms = p99s_ms[candidate.path]
            return file
    nearest = min(p99s_ms, key=p99s_ms.__getitem__)
    raise CheckFailedError(
        f"{path} was not written, since no candidate has a p99 of {deadline_ms:g} ms on {timer.runtime.name}. The "
        f"nearest is {nearest}, whose p99 is {p99s_ms[nearest]:.1f} ms. Stop other work on this machine, give it more "
        f"{option('threads')}, or compress the model again with "
        f"a later {option('deadline_ms')} or a smaller {option('size')}."
    )


@dataclass(frozen=True, eq=False)
class _Timed:
    file: ModelFile
    time_ms: float

    @property
    def is_quantised(self) -> bool:
        return self.file.card.quantisation is not None

    @property
    def best_case_ms(self) -> float:
        return self.time_ms / (_MAX_GAIN_IN_INTEGERS if self.is_quantised else _MAX_GAIN_IN_FLOAT)


def _could_be_fastest(fastest_first: Sequence[_Timed]) -> list[_Timed]:
    """Tuning gains alike within one arithmetic, so only the fastest of the other arithmetic can overtake."""
    leader = fastest_first[0]
    others = [each for each in fastest_first if each.is_quantised != leader.is_quantised]
    if others and others[0].best_case_ms < leader.time_ms:
        return [leader, others[0]]
    return [leader]
