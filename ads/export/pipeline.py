"""Export: rewrite, check, and only then publish. Nothing here needs PyTorch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from pathlib import Path

import onnx_ir as ir

from ads.artifact.folder import publish, require_replaceable
from ads.artifact.model_file import GRAPH_NAME, WEIGHTS_NAME, ModelFile
from ads.base import files
from ads.base.errors import CheckFailedError, InputError
from ads.base.progress import Progress, tracked
from ads.datasets.dataset import Frames, Sample
from ads.datasets.synthetic import Scenes
from ads.export.assemble import assemble
from ads.export.fp16 import make_fp16
from ads.export.quantise.run import Calibrated, Int8Request, Trainer, quantise
from ads.export.self_test import finish
from ads.export.tune.tuner import TuneRequest, tune
from ads.export.verify import Oracle, verify
from ads.heads.parity import MIN_AGREEMENT, MIN_FP16_AGREEMENT, Parity
from ads.measure.speed import median_latencies_ms
from ads.runtimes import registry
from ads.spec.card import Card, Detector, Export, Input, Size

CHECK_FRAMES = 8


@dataclass(frozen=True)
class Request:
    size: Size | None = None
    camera: Size | None = None
    scores: bool = False
    frames: Frames | None = None
    """To check on. By default, synthetic scenes."""
    min_agreement: float = MIN_AGREEMENT
    fp16: bool = False
    int8: Int8Request | None = None
    trainer: Trainer | None = None
    """Fine-tunes for INT8, if calibration misses the budget."""
    nms: bool = True
    nms_iou: float | None = None
    score_threshold: float | None = None
    tune: TuneRequest | None = None

    def detector_of(self, card: Card) -> Detector | None:
        detector = card.with_score_threshold(self.score_threshold).detector
        if detector is None:
            if not self.nms or self.nms_iou is not None:
                raise InputError("Suppression is for a detector, and this model segments. Leave its options out.")
            return None
        if self.scores or self.trainer:
            raise InputError("--scores and --qat-minutes are for segmentation, and this model detects. Leave them out.")
        return replace(detector, nms_in_graph=self.nms, nms_iou=self.nms_iou or detector.nms_iou)

    def input_of(self, card: Card) -> Input:
        return replace(card.input, size=self.size or card.input.size, camera=self.camera)


@dataclass(frozen=True)
class Exported:
    files: dict[str, ModelFile]
    """By variant."""
    frames: Frames
    oracle: str
    parity: dict[str, dict[str, Parity]]
    """On `frames`, by variant and runtime. INT8 is judged by accuracy instead, which its card records."""
    int8_latency_ms: dict[str, list[float]]
    """FP32's and INT8's, by runtime."""
    refusals: list[CheckFailedError]
    """Why a variant that was asked for is missing. The others are sound, and were written."""
    set_aside: list[Path]


@dataclass(frozen=True)
class Source:
    """A model that is ready for export, wherever it came from."""

    card: Card
    graph: ir.Model
    """From normalised pixels to logits of the same size."""
    oracle: Oracle
    kept: Mapping[str, bytes]
    """By name, the files that stay in the folder as the reference."""
    calibrate: Callable[[Int8Request], Calibrated]
    fine_tune: Callable[[Int8Request, Trainer], Calibrated] | None = None


def frames_to_check(card: Card, folder: Path, request: Request) -> Frames:
    """Refuses what can be refused before the slow work."""
    registry.installed_onnx_runtimes()
    files.require_writable_folder(folder)
    frames = (request.frames or Scenes(request.input_of(card).frame_size, CHECK_FRAMES)).spread(CHECK_FRAMES)
    frames.require_labels(card)
    request.detector_of(card)
    if request.int8:
        request.int8.check(card)
    if request.tune:
        request.tune.check()
    return frames


def export_card(card: Card, request: Request, kept: Mapping[str, bytes]) -> Card:
    hashes = {name: files.sha256(content) for name, content in kept.items()}
    adopted = card.own is not None and card.own.source == "onnx"
    versions = {
        name: metadata.version(name) for name in ("ads-toolchain", "onnxscript" if adopted else "torch", "onnx")
    }
    exported = Export("fp32", request.scores, hashes.get(WEIGHTS_NAME), versions, hashes.get(GRAPH_NAME))
    return replace(card, input=request.input_of(card), export=exported, detector=request.detector_of(card))


def export(source: Source, frames: Frames, folder: Path, request: Request, progress: Progress) -> Exported:
    asked = {"fp32": True, "fp16": request.fp16, "int8": request.int8 is not None}
    require_replaceable(folder, [variant for variant in asked if asked[variant]], source.kept)
    graph, oracle = source.graph, source.oracle
    fp32 = assemble(graph, source.card, folder / "fp32.onnx")
    made, parity = {"fp32": fp32}, {"fp32": verify(fp32, oracle, frames, request.min_agreement, progress)}

    refusals: dict[str, CheckFailedError] = {}
    if request.fp16:
        try:
            fp16 = make_fp16(fp32, graph, frames)
            parity["fp16"] = verify(fp16, oracle, frames, min(request.min_agreement, MIN_FP16_AGREEMENT), progress)
            made["fp16"] = fp16
        except CheckFailedError as error:
            refusals["fp16"] = error
    if int8 := request.int8:
        calibrated = partial(source.calibrate, int8)
        fine_tuned = partial(source.fine_tune, int8, request.trainer) if source.fine_tune and request.trainer else None
        try:
            made["int8"] = quantise(fp32, graph, int8, calibrated, fine_tuned, progress)
        except CheckFailedError as error:
            refusals["int8"] = error

    def verify_tuned(file: ModelFile) -> None:
        parity["fp32"] = verify(file, oracle, frames, request.min_agreement, progress)

    if request.tune:
        made["fp32"] = tune(fp32, request.tune, frames, request.min_agreement, progress, verify_tuned)
    if request.tune and "int8" in made:
        made["int8"] = tune(made["int8"], request.tune, frames, request.min_agreement, progress)
    latency_ms = _time_int8(made["fp32"], made["int8"], frames[0], progress) if "int8" in made else {}

    made = {variant: finish(made[variant]) for variant in tracked(list(made), "Making self-tests", progress)}
    set_aside = publish(list(made.values()), source.kept, refusals)
    return Exported(made, frames, oracle.name, parity, latency_ms, list(refusals.values()), set_aside)


def _time_int8(fp32: ModelFile, int8: ModelFile, sample: Sample, progress: Progress) -> dict[str, list[float]]:
    assert int8.card.quantisation is not None
    return {
        name: median_latencies_ms([fp32, int8], registry.find(name), sample)
        for name in tracked(list(int8.card.quantisation.integer_convolutions), "Timing", progress)
    }
