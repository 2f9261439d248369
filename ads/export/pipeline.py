"""Export: rewrite, check, and only then publish. Nothing here needs PyTorch."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import metadata

import numpy as np

from ads.artifact.folder import publish, require_replaceable
from ads.artifact.model_file import GRAPH_NAME, WEIGHTS_NAME, ModelFile
from ads.base import files
from ads.base.arguments import option
from ads.base.errors import CheckFailedError, NonFiniteError
from ads.base.progress import Progress, silent, tracked
from ads.base.text import counted
from ads.export.assemble import assemble
from ads.export.data import ExportData
from ads.export.fp16 import make_fp16
from ads.export.judge import waived_or_raise
from ads.export.outcome import ExportReport
from ads.export.quantise.run import OnAttempt, Quantiser
from ads.export.request import MakeTrainer, Request
from ads.export.self_test import with_self_test
from ads.export.sources.registry import open_source
from ads.export.sources.source import Source
from ads.export.tune.earlier_export import is_earlier_export, tune_earlier_export
from ads.export.tune.tuner import tune
from ads.export.verify import verify
from ads.heads.registry import heads_of
from ads.measure.evaluate import score
from ads.measure.head_checks import check_frame_count
from ads.measure.limits import MIN_LOSSY_FRAMES
from ads.measure.timing import time_in_turns
from ads.measure.workload import Workload
from ads.runtimes import registry
from ads.runtimes.saturation import exact_runtimes
from ads.serve.loading import open_model
from ads.spec.card import Card
from ads.spec.origin import Export
from ads.spec.precision import FP32

_TIMED_ROUNDS = 9


def export(
    request: Request,
    progress: Progress = silent,
    on_attempt: OnAttempt | None = None,
    make_trainer: MakeTrainer | None = None,
) -> ExportReport:
    """Write the variants into the request's folder."""
    registry.installed_onnx_runtimes()
    files.require_writable_folder(request.folder)
    if request.tune:
        request.tuned_runtime.require()
    if is_earlier_export(request):
        return tune_earlier_export(request, progress)
    return export_source(open_source(request, progress), request, progress, on_attempt, make_trainer)


def export_source(
    source: Source,
    request: Request,
    progress: Progress = silent,
    on_attempt: OnAttempt | None = None,
    make_trainer: MakeTrainer | None = None,
) -> ExportReport:
    data = ExportData.of(request, source.card, source.has_own_labels)
    frames = data.to_check()
    for_fp16 = data.to_check(MIN_LOSSY_FRAMES) if request.fp16 else None
    if for_fp16 is not None:
        waived_or_raise(check_frame_count(len(for_fp16)), request.waive, request.folder / "fp16.onnx")
    quantiser = Quantiser(request, source, data, make_trainer) if request.int8 else None

    progress("Translating to ONNX", 0.0)
    asked = {"fp32": True, "fp16": request.fp16, "int8": request.int8}
    require_replaceable(request.folder, [variant for variant in asked if asked[variant]], source.files)
    run = _Export(request, source, frames, progress)
    fp32 = assemble(source.graph, _exported_card(source, request.scores), request.folder / "fp32.onnx")
    run.verify(fp32)
    run.report.files["fp32"] = fp32
    if for_fp16 is not None:
        run.attempt("fp16", lambda: run.verify(make_fp16(fp32, source.graph, for_fp16, request.waive, progress)))
    if quantiser is not None:
        run.attempt("int8", lambda: quantiser.quantise(fp32, progress, on_attempt))
    if request.tune:
        run.tune()
    return run.finish()


def _exported_card(source: Source, scores: bool) -> Card:
    hashes = {name: files.sha256(content) for name, content in source.files.items()}
    versions = {name: metadata.version(name) for name in ("ads-toolchain", source.translator, "onnx")}
    return replace(
        source.card, export=Export("fp32", scores, hashes.get(WEIGHTS_NAME), versions, hashes.get(GRAPH_NAME))
    )


class _Export:
    """The steps of one export, which all add to its report."""

    def __init__(self, request: Request, source: Source, frames: Workload, progress: Progress) -> None:
        self._request = request
        self._source = source
        self._frames = frames
        self._progress = progress
        self.report = ExportReport(
            reference=source.title,
            checked_on=f"{counted(len(frames), 'frame')} of {frames.description}",
            input_is_described=source.input_is_described,
            notes=[*source.notes, *frames.notes],
        )

    def verify(self, file: ModelFile) -> ModelFile:
        parity = verify(file, self._source, self._frames, self._request.min_agreement, self._progress)
        self.report.parity[file.card.variant] = parity
        return file

    def attempt(self, variant: str, make: Callable[[], ModelFile]) -> None:
        """A variant that misses its limits does not stop the others."""
        try:
            self.report.files[variant] = make()
        except CheckFailedError as error:
            self.report.refusals[variant] = str(error)
        except NonFiniteError as error:
            self.report.refusals[variant] = (
                f"{variant}.onnx was not written, since it is not finite where FP32 is: {error}"
            )

    def tune(self) -> None:
        made = self.report.files
        made["fp32"] = tune(made["fp32"], self._request, self._frames, self._progress, self.verify)
        if "int8" in made:
            made["int8"] = tune(made["int8"], self._request, self._frames, self._progress)

    def finish(self) -> ExportReport:
        made = self.report.files
        self._note_what_parity_missed()
        if "int8" in made:
            self._time_int8(made["fp32"], made["int8"])
        if self._source.input_is_described:
            self._try_both_channel_orders(made["fp32"])
        for variant in tracked(list(made), "Making self-tests", self._progress):
            made[variant] = with_self_test(made[variant], made["fp32"].self_test)
        for variant, file in made.items():
            if file.card.export is not None and file.card.export.waived:
                self.report.notes.append(
                    f"{variant}.onnx went without these checks: {', '.join(file.card.export.waived)}."
                )
        self.report.note_renamed(publish(list(made.values()), self._source.files, self.report.refusals))
        return self.report

    def _note_what_parity_missed(self) -> None:
        parities = next(iter(self.report.parity["fp32"].values()))
        for name, head in heads_of(self._source.card).items():
            trivial = head.scoring(FP32).why_trivial(parities[name])
            if trivial:
                self.report.notes.append(
                    head.about(f"The original {trivial} on these frames, so parity proves little.")
                )
        if "fp16" in self.report.files:
            self.report.notes.append(
                "The CPU computed fp16.onnx in FP32. Check FP16 arithmetic with `ads bench` on the GPU."
            )

    def _time_int8(self, fp32: ModelFile, int8: ModelFile) -> None:
        frame_bgr = self._frames[0].frame_bgr
        exact = exact_runtimes(int8)
        for runtime in tracked(exact, "Timing", self._progress):
            with open_model(fp32, runtime) as in_float, open_model(int8, runtime) as in_integers:
                runs = [partial(model.predict, frame_bgr) for model in (in_float, in_integers)]
                fp32_ms, int8_ms = np.median(time_in_turns(runs, _TIMED_ROUNDS), axis=0).tolist()
            self.report.int8_latency_ms[runtime.name] = fp32_ms, int8_ms
        for runtime in registry.installed_onnx_runtimes():
            if runtime not in exact:
                self.report.notes.append(
                    f"{runtime.name}: INT8 was not judged, since it would saturate on this processor."
                )

    def _try_both_channel_orders(self, file: ModelFile) -> None:
        """Parity cannot tell a wrong description, since the reference is given the same one. Labels can."""
        frames = self._frames
        if not frames.class_maps:
            self.report.notes.append(
                f"Check that input: only labelled {option('data')} can show whether the model was trained on it."
            )
            return
        with open_model(file, registry.installed_onnx_runtimes()[0]) as model:
            described = score(model, frames, frames.class_maps)
            reversed_frames = (replace(sample, frame_bgr=sample.frame_bgr[..., ::-1]) for sample in frames)
            swapped = score(model, reversed_frames, frames.class_maps)
        self.report.channel_order = {name: (described[name], swapped[name]) for name in described}
        if sum(swapped[name].overall - described[name].overall for name in described) > 0:
            self.report.notes.append(f"The model may want {option('channels', file.card.input.channels[::-1])}.")
