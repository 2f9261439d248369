"""Times each shape of convolution by itself, to find its best Winograd form and what that promises."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx_ir as ir

from ads.export.tune.duel import turn_ms
from ads.graph.builder import IR_VERSION, OPSET, Builder, name_of, shape_of, tidy
from ads.graph.rewrites import winograd
from ads.runtimes.adapter import Adapter

_FORMS = (
    winograd.Form(4, 100),
    winograd.Form(4, 400),
    winograd.Form(4, 400, weights_first=True),
    winograd.Form(2, 100),
)
_MIN_CHANNELS = 48  # Below this the transforms cost more than the whole direct form.
_MAX_TRIAL_CELLS = 16_000  # More bands of the same kind would tell no more.
_ROUNDS = 3


@dataclass(frozen=True)
class Shape:
    inputs: int
    outputs: int
    height: int
    width: int
    dilations: tuple[int, ...]

    @property
    def work(self) -> int:
        return self.inputs * self.outputs * self.height * self.width


@dataclass(frozen=True)
class Offer:
    layers: list[str]
    form: winograd.Form
    gain: float
    """Between changes of layout. Among other Winograd layers it is higher."""


def by_shape(graph: ir.Graph) -> dict[Shape, list[str]]:
    """The layers that might gain, those with the most work first."""
    found = defaultdict(list)
    for node in filter(winograd.fits, graph):
        outputs, inputs = shape_of(node.inputs[1])[:2]
        if min(inputs, outputs) >= _MIN_CHANNELS:
            height, width = shape_of(node.outputs[0])[2:]
            found[Shape(inputs, outputs, height, width, winograd.dilations_of(node))].append(name_of(node))
    return dict(sorted(found.items(), key=lambda item: -item[0].work * len(item[1])))


def offer(shape: Shape, layers: list[str], open_graph: Callable[[bytes], Adapter]) -> Offer:
    height = min(shape.height, max(_MAX_TRIAL_CELLS // shape.width // 4, 2) * 4 * shape.dilations[0])
    planes = np.random.default_rng(0).integers(256, size=(1, shape.inputs, height, shape.width), dtype=np.uint8)
    with ExitStack() as stack:
        adapters = [stack.enter_context(closing(open_graph(content))) for content in _trials(shape, planes.shape)]
        rounds = [[turn_ms(partial(adapter.run, planes)) for adapter in adapters] for _ in range(_ROUNDS)]
    direct_ms, *forms_ms = np.min(rounds, axis=0)
    return Offer(layers, _FORMS[np.argmin(forms_ms)], float(direct_ms / min(forms_ms)))


def _trials(shape: Shape, planes_shape: tuple[int, ...]) -> Iterator[bytes]:
    """The direct form, and then each of the others."""
    planes = ir.val("planes", ir.DataType.UINT8, planes_shape)
    graph = ir.Graph([planes], [], nodes=[], opset_imports={"": OPSET}, name="trial")
    build, size = Builder(graph), (shape.outputs, shape.inputs, 3, 3)
    weights = build.constant(np.random.default_rng(0).standard_normal(size, np.float32))
    source = build("Cast", planes, to=ir.DataType.FLOAT)
    sums = build(
        "Conv", source, weights, np.ones(shape.outputs, np.float32), dilations=shape.dilations, pads=shape.dilations * 2
    )
    graph.outputs.append(result := build("Relu", sums))
    source.dtype = sums.dtype = result.dtype = weights.dtype = ir.DataType.FLOAT
    source.shape, weights.shape = planes.shape, ir.Shape(size)
    sums.shape = result.shape = ir.Shape([1, shape.outputs, *planes_shape[2:]])
    tidy(direct := ir.Model(graph, ir_version=IR_VERSION))
    layer = next(name_of(node) for node in graph if node.op_type == "Conv")
    yield ir.to_proto(direct).SerializeToString()
    for form in _FORMS:
        winograd.apply((model := direct.clone()).graph, {layer: form})
        tidy(model)
        yield ir.to_proto(model).SerializeToString()
