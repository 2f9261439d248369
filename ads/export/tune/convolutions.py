"""Times each shape of convolution by itself, to find its best Winograd form and what that promises."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx_ir as ir

from ads.graph.builder import IR_VERSION, OPSET, Builder, name_of, serialise, shape_of, tidy, typed
from ads.graph.rewrites import winograd
from ads.measure.timing import time_in_turns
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
_FLOAT = ir.DataType.FLOAT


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
class Alternative:
    """The best other form of the layers that have one shape."""

    layers: list[str]
    form: winograd.Form
    gain: float
    """Between changes of layout. Among other Winograd layers it is higher."""


def by_shape(graph: ir.Graph) -> dict[Shape, list[str]]:
    """Group the layers that might gain by their shape, those with the most work first."""
    found = defaultdict(list)
    for node in filter(winograd.fits, graph):
        outputs, inputs = shape_of(node.inputs[1])[:2]
        if min(inputs, outputs) >= _MIN_CHANNELS:
            height, width = shape_of(node.outputs[0])[2:]
            found[Shape(inputs, outputs, height, width, winograd.dilations_of(node))].append(name_of(node))
    return dict(sorted(found.items(), key=lambda item: -item[0].work * len(item[1])))


def best_alternative(shape: Shape, layers: list[str], open_graph: Callable[[bytes], Adapter]) -> Alternative:
    tile_rows = max(_MAX_TRIAL_CELLS // shape.width // 4, 2)
    height = min(shape.height, tile_rows * 4 * shape.dilations[0])
    planes = np.random.default_rng(0).integers(256, size=(1, shape.inputs, height, shape.width), dtype=np.uint8)
    with ExitStack() as stack:
        adapters = [stack.enter_context(closing(open_graph(content))) for content in _trials(shape, planes.shape)]
        rounds = time_in_turns([partial(adapter.run, planes) for adapter in adapters], _ROUNDS)
    direct_ms, *forms_ms = np.min(rounds, axis=0)
    return Alternative(layers, _FORMS[np.argmin(forms_ms)], float(direct_ms / min(forms_ms)))


def _trials(shape: Shape, planes_shape: tuple[int, ...]) -> Iterator[bytes]:
    """Yield the graph of the direct form, and then that of each Winograd form."""
    direct = _direct_form(shape, planes_shape)
    layer = next(name_of(node) for node in direct.graph if node.op_type == "Conv")
    yield serialise(direct)
    for form in _FORMS:
        model = direct.clone()
        winograd.apply(model.graph, {layer: form})
        tidy(model)
        yield serialise(model)


def _direct_form(shape: Shape, planes_shape: tuple[int, ...]) -> ir.Model:
    """Build one convolution with random weights, and a ReLU after it."""
    planes = ir.val("planes", ir.DataType.UINT8, planes_shape)
    graph = ir.Graph([planes], [], nodes=[], opset_imports={"": OPSET}, name="trial")
    build = Builder(graph)
    weights_shape = (shape.outputs, shape.inputs, 3, 3)
    output_shape = (1, shape.outputs, *planes_shape[2:])
    weights = build.constant(np.random.default_rng(0).standard_normal(weights_shape, np.float32))
    typed(weights, _FLOAT, weights_shape)
    bias = np.ones(shape.outputs, np.float32)
    source = typed(build("Cast", planes, to=_FLOAT), _FLOAT, planes_shape)
    sums = build("Conv", source, weights, bias, dilations=shape.dilations, pads=shape.dilations * 2)
    typed(sums, _FLOAT, output_shape)
    graph.outputs.append(typed(build("Relu", sums), _FLOAT, output_shape))
    model = ir.Model(graph, ir_version=IR_VERSION)
    tidy(model)
    return model
