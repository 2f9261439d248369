"""Runs a file that is not yet published against the source that it was made from."""

from ads.artifact.model_file import ModelFile
from ads.base.arguments import option
from ads.base.errors import CheckFailedError, InferenceError
from ads.base.progress import Progress, tracked
from ads.datasets.dataset import Frames
from ads.export.faulty_node import find_faulty_node
from ads.export.sources.source import Source
from ads.heads.parity import Parity
from ads.heads.registry import for_scoring, heads_of
from ads.measure.checks import check_parity, frame_limit_for, misses
from ads.measure.evaluate import compare
from ads.runtimes import registry
from ads.serve.loading import open_on_each_runtime
from ads.spec.precision import FP32, effective_precision

_CONFIDENCE_TOLERANCE = 0.005  # It bounds a frame's mean difference, since single pixels move with a pooling winner.


def verify(
    file: ModelFile, source: Source, frames: Frames, min_agreement: float, progress: Progress
) -> dict[str, dict[str, Parity]]:
    """Return the parity by runtime and head. Raises `CheckFailedError` for a mismatch.

    A lower precision than FP32 needs no more than the gate will ask of it.
    """
    precision = effective_precision(file.card.precision_name)
    # FP32 must match on boxes far under the threshold too. A lossy file is judged on those that ship.
    heads = for_scoring(file.card) if precision is FP32 else heads_of(file.card)

    def faulty_node(runtime: str, frame: int) -> str | None:
        if source.is_quantised:  # The runtimes round integers in their own ways, and fuse what would run alone here.
            return None
        progress("Looking for the node that differs", 0.0)
        return find_faulty_node(source.graph, source.card, frames[frame].frame_bgr, runtime)

    try:
        reference_heads = {name: head.as_reference() for name, head in heads.items()}  # They tell near-ties.
        with source.open_reference(reference_heads) as reference, open_on_each_runtime(file, heads) as candidates:
            samples = tracked(frames, f"Checking against {source.title}", progress)
            found = compare(reference, candidates, samples, precision)
    except InferenceError as error:
        suspects = [each.name for each in registry.installed_onnx_runtimes() if each.name in str(error)]
        cause = faulty_node(suspects[0], 0) if suspects else None
        if cause is None:
            raise
        raise type(error)(f"{file.path} was not written. {cause}") from error
    worst_first = sorted(found, key=lambda runtime: sum(each.parity.agreement for each in found[runtime].values()))
    for runtime in worst_first:
        refusal = f"{file.path} was not written. On {runtime}, against {source.title}"
        for name, likeness in found[runtime].items():
            head = heads[name]
            limits = (min_agreement, frame_limit_for(min_agreement))
            if precision is not FP32:
                gate = head.scoring(precision).parity_limits
                limits = (min(limits[0], gate.overall), min(limits[1], gate.frame))
            missed = misses(check_parity(likeness.parity, *limits))
            if missed:
                cause = faulty_node(runtime, likeness.parity.worst_frame_index)
                cause = cause or source.explain_mismatch(head, likeness.parity, frames)
                raise CheckFailedError(f"{refusal}, {head.about(' and '.join(missed))}. {cause}")
            if likeness.confidence_error > max(_CONFIDENCE_TOLERANCE, 1 - limits[0]):
                miss = head.about(f"its confidence differs by {likeness.confidence_error:.4f} on average in one frame")
                raise CheckFailedError(f"{refusal}, {miss}. Export without {option('scores')}.")
    return {runtime: {name: each.parity for name, each in by_head.items()} for runtime, by_head in found.items()}
