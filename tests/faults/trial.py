"""Plants one fault, proves that it changes the answers, and sees whether the default gate catches it."""

import re
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import ads
from tests.faults import adapter
from tests.faults.editor import Editor
from tests.faults.heads import Boxes, Masks
from tests.faults.kinds import KINDS, NothingToSpoilError
from tests.helpers import edit_file

_WORST_FRAMES = 3


@dataclass(frozen=True)
class Planted:
    path: Path
    runtime: str
    pointers: tuple[str, ...]
    harm: float
    """The size of the largest object that it changes, in the frames that were checked."""


@dataclass(frozen=True)
class Verdict:
    miss: str | None
    """Why the fault does not count as caught, or None if it does."""
    pointing: list[str]
    """The names of the failed checks that point at it."""
    harm: float


class Trial:
    """One export on one set of frames. The reference's answers and the sound files' are worked out once."""

    def __init__(self, export, footage, scratch):
        self._export = export
        self._footage = footage
        self._scratch = scratch
        self._answers = {}
        self.sound_reports = {}
        """By variant and runtime."""

    def run(self, kind_name, variant, size=None, runtime="onnxruntime"):
        """Plant a fault and bench it. Raises `NothingToSpoilError` if it cannot be planted at that size."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            planted = self.plant(Path(folder), kind_name, variant, size, runtime)
            sound = self._sound_report(variant, runtime)
            return judge(self._bench(planted.path, planted.runtime, reference=self._scratch / "saved"), sound, planted)

    def plant(self, folder, kind_name, variant, size=None, runtime="onnxruntime"):
        """Write a faulty copy of one variant. Without a size, the fault has the one that a driver would care about."""
        kind = KINDS[kind_name]
        head = self._head(variant, runtime)
        must_matter = size is None and kind.harms_objects
        if size is None:
            size = kind.mask_size if isinstance(head, Masks) else kind.box_size

        sound = self._export / f"{variant}.onnx"
        path = Path(shutil.copy(sound, folder))
        faults = []
        edit_file(path, lambda graph: faults.append(kind.plant(Editor(graph), head, self._footage.frames_bgr, size)))
        (fault,) = faults
        if kind.in_adapter:
            adapter.describe(path, path.rename(folder / "planted.graph"), fault.late_frames)
            shutil.copy(sound, path)
            runtime = adapter.RUNTIME.name

        frames = fault.frames or range(len(self._footage.names))
        answers = dict(zip(frames, self._predict(path, runtime, frames), strict=True))
        changed = [frame for frame in frames if head.differs(frame, answers[frame])]
        if not changed or len(changed) < len(fault.frames):
            raise NothingToSpoilError(f"it changes the answers in only {len(changed)} of {len(frames)} frames")
        harms = sorted(((*head.harm(frame, answers[frame]), frame) for frame in changed), reverse=True)
        largest = harms[0][0]
        if must_matter and largest < head.size_that_matters:
            raise NothingToSpoilError(f"the largest object that it changes has a size of only {largest:.4f}")

        if fault.is_diffuse:
            worst = [each for each in harms[:_WORST_FRAMES] if each[0]]
            fault = replace(fault, classes=[each[1] for each in worst], frames=[each[2] for each in worst])
        pointers = [head.names[class_id] for class_id in fault.classes]
        pointers += [self._footage.names[frame] for frame in fault.frames]
        return Planted(path, runtime, (*pointers, *fault.words), largest)

    def _head(self, variant, runtime):
        answers = self._sound_answers(variant, runtime)
        head_type = Masks if isinstance(answers[0], ads.Segmentation) else Boxes
        return head_type(answers, self._sound_answers("fp32", "onnxruntime"))

    def _sound_answers(self, variant, runtime):
        if (variant, runtime) not in self._answers:
            frames = range(len(self._footage.names))
            self._answers[variant, runtime] = self._predict(self._export / f"{variant}.onnx", runtime, frames)
        return self._answers[variant, runtime]

    def _predict(self, path, runtime, frames):
        with ads.load(path, runtime, threads=1, self_test=False) as model:
            return [model.predict(self._footage.frames_bgr[frame]) for frame in frames]

    def _sound_report(self, variant, runtime):
        saved = self._scratch / "saved"
        if not self.sound_reports:
            report = self._bench(self._export / "fp32.onnx", "onnxruntime", save_reference=saved)
            self.sound_reports["fp32", "onnxruntime"] = report
        if (variant, runtime) not in self.sound_reports:
            report = self._bench(self._export / f"{variant}.onnx", runtime, reference=saved)
            self.sound_reports[variant, runtime] = report
        return self.sound_reports[variant, runtime]

    def _bench(self, path, runtime, **options):
        return ads.bench_model(path, data=self._footage.path, runtime=runtime, threads=1, **options)


def judge(report, sound_report, planted):
    """Neither the self-test counts, nor a check that the sound file fails in the same words."""
    (result,) = report.results
    already = _failures(sound_report)
    failed = [each for each in _failures(report) if each not in already]
    if report.exit_code != 1 or not failed:
        miss = f"exit code {report.exit_code}, and no check failed because of it. {' '.join(report.reasons())}"
        return Verdict(miss.strip(), [], planted.harm)
    texts = [(name, f"{name} {message}") for name, message in failed] + [("cause", result.cause or "")]
    pointing = [name for name, text in texts if any(_mentions(text, pointer) for pointer in planted.pointers)]
    if not pointing:
        names = ", ".join(name for name, _ in failed)
        return Verdict(f"it fails {names}, but nothing names any of: {', '.join(planted.pointers)}", [], planted.harm)
    return Verdict(None, pointing, planted.harm)


def _failures(report):
    checks = [*report.checks, *(check for result in report.results for check in result.checks)]
    return [(check.name, check.message) for check in checks if check.outcome == "failed" and check.name != "self-test"]


def _mentions(text, pointer):
    """Only whole words count, so that "car" is not found in "card", nor "late" in "latency"."""
    return re.search(rf"(?<![a-z0-9]){re.escape(pointer)}(?![a-z0-9])", text, re.IGNORECASE) is not None
