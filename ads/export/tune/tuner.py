"""From a finished file to one that is proved to be the same model, and no slower."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common

from ads.artifact.model_file import ModelFile
from ads.base.errors import CheckFailedError
from ads.base.progress import Progress, tracked
from ads.datasets.dataset import Frames, Sample
from ads.export.assemble import as_file
from ads.export.parts import ROUNDING_PARTS
from ads.export.request import Request
from ads.export.tune.choices import Choices
from ads.export.tune.search import SEARCH_S, Comparison, Search
from ads.graph.builder import array_of, name_of, upstream_of
from ads.graph.layers import name_layers
from ads.heads.registry import for_scoring
from ads.imaging.images import resize_frame
from ads.measure.checks import check_parity, misses
from ads.measure.evaluate import compare
from ads.runtimes.adapter import Settings
from ads.runtimes.saturation import exact_runtimes
from ads.serve.loading import open_model
from ads.spec.origin import Tuning
from ads.spec.precision import effective_precision
from ads.system import processor


def tune(
    untuned: ModelFile,
    request: Request,
    frames: Frames,
    progress: Progress,
    check: Callable[[ModelFile], object] = lambda file: None,
    seconds: float = SEARCH_S,
) -> ModelFile:
    """`check` may refuse a file with `CheckFailedError`. If nothing both holds and gains, the graph stays as it was."""
    model = read_graph(untuned)
    settings = Settings(processor.thread_count(request.threads))
    frame_bgr = resize_frame(frames[0].frame_bgr, untuned.card.input.frame_size)
    search = Search(untuned, model, request.tuned_runtime, settings, frame_bgr, seconds)
    fastest = search.fastest(progress)
    with search.open(Choices()) as plain:
        record = Tuning(
            runtime=search.runtime.name,
            version=plain.in_use.version,
            processor=processor.processor_name(),
            features=tuple(processor.features()),
            threads=settings.threads,
            choices={},
            given_up=tuple(fastest.in_words()),
            agreement=1.0,
            untuned_ms=0.0,
            tuned_ms=0.0,
        )
        for choices in _retreats(fastest, model.graph):
            tuned = search.build(choices)
            try:
                agreement = _prove(untuned, tuned, frames, request.min_agreement, settings, progress)
                with open_model(tuned, search.runtime, settings) as candidate:
                    comparison = Comparison(*search.time(plain, candidate))  # The winner of many may have been lucky.
                if comparison.candidate_wins:
                    check(tuned)
            except CheckFailedError:
                continue
            record = replace(record, given_up=tuple(fastest.without(choices.in_words()).in_words()))
            if not comparison.candidate_wins:
                break
            record = replace(record, choices=choices.in_words(), agreement=agreement)
            return _recorded(search, choices, record, float(np.median(comparison.best_ms)), comparison.gain)
        return _recorded(search, Choices(), record, float(np.median(search.time(plain))), gain=1.0)


def _recorded(search: Search, choices: Choices, record: Tuning, untuned_ms: float, gain: float) -> ModelFile:
    record = replace(record, untuned_ms=round(untuned_ms, 2), tuned_ms=round(untuned_ms / gain, 2))
    card = replace(search.untuned.card, tuning=record)
    return as_file(choices.applied(search.model, card), card, search.untuned.path)


def read_graph(file: ModelFile) -> ir.Model:
    model = ir.from_proto(onnx.ModelProto.FromString(file.content))
    common.ShapeInferencePass(strict_mode=False)(model)
    name_layers(model)
    return model


def _retreats(fastest: Choices, graph: ir.Graph) -> list[Choices]:
    """List ever safer choices. Winograd's rounding varies within a tile, so it can break a tie in a pool."""
    # An unpool compares two tensors, where the check for NaN compares with a constant.
    deciding = upstream_of(graph, lambda node: node.op_type in ("Equal", "Less") and array_of(node.inputs[1]) is None)
    retreats: list[Choices] = []
    for given_up in (set(), {*ROUNDING_PARTS, *map(name_of, deciding)}, {*ROUNDING_PARTS, *fastest.layers}):
        choices = fastest.without(given_up)
        if choices and choices not in retreats:
            retreats.append(choices)
    return retreats


def _prove(
    untuned: ModelFile, tuned: ModelFile, frames: Frames, min_agreement: float, settings: Settings, progress: Progress
) -> float:
    """Return the lowest agreement of any head on any runtime here. An overexposed frame has flat parts, and so ties."""
    samples = [*frames, Sample("overexposed", cv2.convertScaleAbs(frames[0].frame_bgr, alpha=2))]
    heads = for_scoring(untuned.card)
    lowest = 1.0
    for runtime in exact_runtimes(untuned):
        checked = tracked(samples, f"Checking the tuned graph on {runtime.name}", progress)
        with (
            open_model(untuned, runtime, settings, heads) as reference,
            open_model(tuned, runtime, settings, heads) as candidate,
        ):
            found = compare(reference, {"tuned": candidate}, checked, effective_precision(untuned.card.precision_name))
        for likeness in found["tuned"].values():
            missed = misses(check_parity(likeness.parity, min_agreement))
            if missed:
                raise CheckFailedError(missed[0])
            lowest = min(lowest, likeness.parity.agreement)
    return lowest
