"""The half-precision variant, for GPUs."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from ads.artifact.model_file import ModelFile
from ads.base.arguments import option
from ads.base.errors import CheckFailedError
from ads.base.progress import Progress
from ads.export.assemble import assemble, lower_unpooling
from ads.export.judge import Judge, float_answers, with_waived
from ads.export.probe import probe
from ads.graph.builder import array_of, name_of
from ads.graph.rewrites.half_precision import SUPPRESSION, halved_nodes, to_half_precision
from ads.measure.workload import Workload
from ads.spec.origin import Budget

_MAY_OVERFLOW = ("Conv", "ConvTranspose", "Add", "Mul", "MatMul")
_LIMIT = float(np.finfo(np.float16).max)


def make_fp16(
    fp32: ModelFile, network: ir.Model, frames: Workload, waivers: Collection[str], progress: Progress
) -> ModelFile:
    """A CPU runs the result in FP32 and would never overflow, so the range is checked here instead."""
    path = fp32.path.with_name("fp16.onnx")
    halved = halved_nodes(network.graph)
    if any(node.op_type == SUPPRESSION for node in halved):
        raise CheckFailedError(
            f"{path} was not written. The model suppresses boxes between its layers, which needs FP32. "
            f"Export it without {option('fp16')}."
        )
    layers = [node for node in network.graph if node in halved and node.op_type in _MAY_OVERFLOW]
    names = [name_of(node.outputs[0]) for node in layers]
    constants = [array_of(value) for node in layers for value in node.inputs]
    peaks = [np.abs(array).max() for array in constants if array is not None]
    for tensors in probe(network, fp32.card, names, frames):
        peaks += [np.abs(tensor).max(initial=0) for tensor in tensors.values()]
    if max(peaks) > _LIMIT:
        raise CheckFailedError(
            f"{path} was not written. The network's values reach {max(peaks):.3g}, and FP16 ends at {_LIMIT:.0f}. "
            f"Export it without {option('fp16')}."
        )
    model = network.clone()
    lower_unpooling(model)
    to_half_precision(model)
    file = assemble(model, fp32.card.as_variant("fp16"), path)
    with float_answers(network, fp32.card, frames, progress) as answers:
        judge = Judge(frames, answers, dict.fromkeys(fp32.card.heads, Budget()), waivers, progress)
        verdict = judge.verdict(file, "Judging FP16")
    if verdict.misses:
        raise CheckFailedError(
            f"{path} was not written. On {verdict.runtime}, {'; '.join(verdict.misses)}. "
            f"Export it without {option('fp16')}."
        )
    return assemble(model, with_waived(file.card, judge.waived), path) if judge.waived else file
