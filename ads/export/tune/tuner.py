"""From a finished file to one that is proved to be the same model, and no slower."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import median

import cv2
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from ads.artifact.model_file import ModelFile
from ads.base.errors import CheckFailedError, InputError
from ads.base.progress import Progress, tracked
from ads.datasets.dataset import Frames, Sample
from ads.export.assemble import as_file
from ads.export.tune.choices import Plan
from ads.export.tune.search import Arena, search
from ads.export.verify import compare
from ads.graph.builder import array_of, name_of, tidy, upstream_of
from ads.heads.parity import Parity
from ads.imaging.images import resize_frame
from ads.runtimes import registry
from ads.runtimes.adapter import Settings
from ads.runtimes.runtime import Runtime
from ads.runtimes.saturation import exact_runtimes
from ads.serve.loading import open_model
from ads.spec.card import Tuning
from ads.system import processor

RUNTIMES = ("onnxruntime", "openvino")


@dataclass(frozen=True)
class TuneRequest:
    runtime: str
    threads: int | None = None

    def check(self) -> Runtime:
        if self.runtime not in RUNTIMES:
            raise InputError(f"Tuning is for the CPU runtimes. Give --runtime {' or '.join(RUNTIMES)}.")
        (runtime := registry.find(self.runtime)).require()
        return runtime


def tune(
    untuned: ModelFile,
    request: TuneRequest,
    frames: Frames,
    min_agreement: float,
    progress: Progress,
    check: Callable[[ModelFile], object] = lambda file: None,
) -> ModelFile:
    """`check` may refuse a file with `CheckFailedError`. If nothing both holds and gains, the graph stays as it was."""
    model, settings = read_graph(untuned), Settings(processor.thread_count(request.threads))
    frame_bgr = resize_frame(frames[0].frame_bgr, untuned.card.input.frame_size)
    arena = Arena(untuned, model, request.check(), settings, frame_bgr, progress)
    fastest = search(arena)
    for plan in _retreats(fastest, model.graph):
        file = arena.build(plan)
        with suppress(CheckFailedError):  # On to the next plan. The last is empty, and has nothing to prove.
            agreement = _prove(untuned, file, frames, min_agreement, settings, progress) if plan else 1.0
            # A fresh duel, since the winner of many may only have been lucky.
            with arena.open(untuned) as holder, arena.open(file) as challenger:
                result, in_use = arena.duel(holder, challenger), holder.in_use
            if plan and result.is_won:
                check(file)
            break
    untuned_ms, kept = median(result.holder_ms), plan if result.is_won else Plan()
    record = Tuning(
        request.runtime,
        in_use.version,
        processor.processor_name(),
        tuple(processor.features()),
        settings.threads,
        kept.choices(),
        tuple(name for name in fastest.choices() if name not in plan.choices()),
        agreement if kept else 1.0,
        round(untuned_ms, 2),
        round(untuned_ms / result.gain if kept else untuned_ms, 2),
    )
    return as_file(kept.applied(model), replace(untuned.card, tuning=record), untuned.path)


def read_graph(file: ModelFile) -> ir.Model:
    model = ir.from_proto(onnx.ModelProto.FromString(file.content))
    common.ShapeInferencePass(strict_mode=False)(model)
    for node in model.graph:  # As users know each layer from the checkpoint.
        if node.op_type == "Conv" and not file.card.quantisation and (weights := node.inputs[1]) and weights.name:
            node.name = weights.name.removesuffix(".weight")
    tidy(model)
    return model


def _retreats(plan: Plan, graph: ir.Graph) -> Iterator[Plan]:
    """Ever safer plans. Winograd's rounding depends on the place in the tile, so it can break a tie in a pool."""
    # An unpool compares two tensors, where the check for NaN compares with a constant.
    deciding = upstream_of(graph, lambda node: node.op_type in ("Equal", "Less") and array_of(node.inputs[1]) is None)
    plans = plan, plan.without({"input", *map(name_of, deciding)}), plan.without({"input", *plan.layers}), Plan()
    return (each for place, each in enumerate(plans) if each not in plans[:place])


def _prove(
    untuned: ModelFile, tuned: ModelFile, frames: Frames, min_agreement: float, settings: Settings, progress: Progress
) -> float:
    """The lowest agreement on any runtime here. An overexposed frame has flat parts, and so ties."""
    samples = [*frames, Sample("overexposed", cv2.convertScaleAbs(frames[0].frame_bgr, alpha=2))]
    parities: list[Parity] = []
    for runtime in exact_runtimes(untuned):
        with (
            open_model(untuned.for_scoring(), runtime, settings) as reference,
            open_model(tuned.for_scoring(), runtime, settings) as candidate,
        ):
            stage = f"Checking the tuned graph on {runtime.name}"
            parities.append(compare(reference, {"": candidate}, tracked(samples, stage, progress))[0][""])
        if missed := parities[-1].shortfalls(min_agreement):
            raise CheckFailedError(missed[0])
    return min(parity.agreement for parity in parities)
