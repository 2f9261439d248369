"""Other ways from logits to class ids than upsampling every class by `Resize`, transposing and taking the argmax.

Bilinear upsampling is a product with a banded matrix. As that, it runs in a runtime's fastest kernel, leaves its result
in the layout that the argmax wants, and can be done a strip at a time, in the cache.
"""

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import Builder, input_of, producer_of, replace, shape_of, typed
from ads.graph.marks import mark, read_mark
from ads.heads.mask.upsampling import PLANES, Upsampling, find_coarse

_BLOCK = 8  # The rows that one small matrix makes.
_PART_WIDTH = 20
_STRIP_CELLS = 250_000
_MAX_STRIPS = 36  # Each is four nodes, which a runtime must compile.
_MIN_GROWTH = 3  # With less upsampling than this, the matrices gain nothing on ONNX Runtime.
_START_MARK = "tail_start"
_END_MARK = "tail_end"


@dataclass(frozen=True)
class Form:
    by_matrices: bool
    classes_last: bool

    def __str__(self) -> str:
        argmax = "argmax over the last axis" if self.classes_last else "argmax over planes"
        return f"upsampling by banded matrices, {argmax}" if self.by_matrices else argmax


_OVER_PLANES = Form(by_matrices=False, classes_last=False)
_BY_MATRICES = (Form(by_matrices=True, classes_last=False), Form(by_matrices=True, classes_last=True))
"""The first wins on both runtimes. The second may be faster still on ONNX Runtime, and is very slow on OpenVINO."""


@dataclass(frozen=True)
class _Start:
    """The mark on the node that hands the coarse scores, as planes, to the matrices."""

    mask_name: str
    form: Form
    upsampling: Upsampling


@dataclass(frozen=True)
class CheapArgmax:
    mask_name: str
    """The output of the graph whose argmax is rewritten."""
    finite_name: str
    has_scores: bool
    """Whether the graph also returns scores, for which it upsamples every class anyway."""

    def default_form(self, graph: ir.Graph) -> Form | None:
        coarse = find_coarse(self._logits(graph))
        if self.has_scores or coarse is None or coarse.upsampling.growth < _MIN_GROWTH:
            return None
        return _BY_MATRICES[0]

    def forms(self, graph: ir.Graph) -> list[Form]:
        marked = self._marked_start(graph)
        if marked is not None:
            return [form for form in _BY_MATRICES if form != marked[1].form]
        return [_OVER_PLANES] if find_coarse(self._logits(graph)) is None else list(_BY_MATRICES)

    def apply(self, graph: ir.Graph, form: Form) -> None:
        build = Builder(graph)
        if not form.by_matrices:
            replace(self._argmax(graph).outputs[0], build("ArgMax", self._logits(graph), axis=1, keepdims=0))
            return
        marked = self._marked_start(graph)
        if marked is None:
            end = self._argmax(graph)
            planes, upsampling = self._coarse_planes(build)
        else:
            end = next(node for node in graph if read_mark(node, _END_MARK, str) == self.mask_name)
            planes, upsampling = input_of(marked[0]), marked[1].upsampling
        start = typed(build("Identity", planes), ir.DataType.FLOAT, upsampling.shape)
        class_ids = _by_matrices(build, start, upsampling, form.classes_last)
        mark(producer_of(start), _START_MARK, _Start(self.mask_name, form, upsampling))
        mark(producer_of(class_ids), _END_MARK, self.mask_name)
        replace(end.outputs[0], class_ids)

    def _marked_start(self, graph: ir.Graph) -> tuple[ir.Node, _Start] | None:
        """A tail that has no marks is the plain one: a transpose and an argmax."""
        for node in graph:
            start = read_mark(node, _START_MARK, _Start)
            if start is not None and start.mask_name == self.mask_name:
                return node, start
        return None

    def _argmax(self, graph: ir.Graph) -> ir.Node:
        return _steps_back(graph, self.mask_name, "ArgMax")[-1]

    def _logits(self, graph: ir.Graph) -> ir.Value:
        transpose = producer_of(input_of(self._argmax(graph)))
        return input_of(transpose)

    def _coarse_planes(self, build: Builder) -> tuple[ir.Value, Upsampling]:
        """Find the coarse scores of a plain tail. The flag `finite` reads them too, or the upsampling would stay."""
        coarse = find_coarse(self._logits(build.graph))
        assert coarse is not None, "No form by matrices is offered otherwise."
        planes = coarse.scores if coarse.axes == PLANES else build("Transpose", coarse.scores, perm=coarse.axes)
        _, *checks = _steps_back(build.graph, self.finite_name, "ReduceSum")
        checks[-1].replace_input_with(0, planes)
        for node in checks:
            node.outputs[0].shape = None
        return planes, coarse.upsampling


def _steps_back(graph: ir.Graph, output_name: str, op_type: str) -> list[ir.Node]:
    """List the nodes from an output back to the nearest of that type, following the first input of each."""
    nodes = [producer_of(next(output for output in graph.outputs if output.name == output_name))]
    while nodes[-1].op_type != op_type:
        nodes.append(producer_of(input_of(nodes[-1])))
    return nodes


def _by_matrices(build: Builder, coarse: ir.Value, upsampling: Upsampling, classes_last: bool) -> ir.Value:
    classes = upsampling.shape[1]
    (down, down_weights), (across, across_weights) = map(_bands, upsampling.matrices())
    covered = [len(down) * _BLOCK, len(across) * _BLOCK]
    if classes_last:
        rows = _widen_pixels(build, coarse, across, across_weights)
        shape = [-1, covered[1], classes]
        class_axis = 2
    else:
        rows = _widen_planes(build, coarse, across, across_weights)
        shape = [-1, classes, covered[1]]
        class_axis = 1
    step = _blocks_in_a_strip(len(down), classes * _BLOCK * covered[1])
    strips = []
    for first in range(0, len(down), step):
        sources = down[first : first + step]
        weights = down_weights[first : first + step]
        fine = build("Reshape", build("MatMul", weights, build("Gather", rows, sources)), shape)
        strips.append(build("ArgMax", fine, axis=class_axis, keepdims=0))
    return build.fit(build("Unsqueeze", build("Concat", *strips, axis=0), [0]), covered, (0, 0), upsampling.size)


def _blocks_in_a_strip(blocks: int, cells_in_a_block: int) -> int:
    """The number is even, since threads share a strip's product by whole blocks."""
    wanted = max(_STRIP_CELLS / cells_in_a_block, blocks / _MAX_STRIPS)
    return 2 * math.ceil(wanted / 2)


def _widen_pixels(
    build: Builder, coarse: ir.Value, sources: NDArray[np.int64], weights: NDArray[np.float32]
) -> ir.Value:
    """Return each row at its new width, with a pixel's classes together."""
    _, classes, height, width = shape_of(coarse)
    columns = build("Reshape", build("Transpose", coarse, perm=[0, 3, 2, 1]), [width, -1])
    wide = build("Reshape", build("MatMul", weights, build("Gather", columns, sources)), [-1, height, classes])
    return build("Reshape", build("Transpose", wide, perm=[1, 0, 2]), [height, -1])


def _widen_planes(
    build: Builder, coarse: ir.Value, sources: NDArray[np.int64], weights: NDArray[np.float32]
) -> ir.Value:
    """Return each row at its new width, with one class after another.

    Dense matrices on a few wide parts spare the transpose of the result.
    """
    height, width = shape_of(coarse)[2:]
    lines = build("Reshape", build("Transpose", coarse, perm=[0, 2, 1, 3]), [-1, width])
    parts = []
    for blocks in np.array_split(np.arange(len(sources)), min(math.ceil(width / _PART_WIDTH), len(sources))):
        start = int(sources[blocks].min())
        end = int(sources[blocks].max()) + 1
        is_read = (sources[blocks, :, None] == np.arange(start, end)).astype(np.float32)
        matrix = (weights[blocks] @ is_read).reshape(-1, end - start).T.copy()
        parts.append(build("MatMul", build("Slice", lines, [start], [end], [1]), matrix))
    return build("Reshape", build("Concat", *parts, axis=1), [height, -1])


def _bands(matrix: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Return, for each block of new rows, the old rows that it reads and what each new row takes of each of those."""
    want, have = matrix.shape
    blocks = np.pad(matrix, ((0, -want % _BLOCK), (0, 0))).reshape(-1, _BLOCK, have)
    is_read = np.asarray(blocks.any(axis=1))
    firsts = is_read.argmax(axis=1)
    ends = have - is_read[:, ::-1].argmax(axis=1)
    reach = (ends - firsts).max()
    sources = np.minimum(firsts, have - reach)[:, None] + np.arange(reach)
    weights = np.take_along_axis(blocks, sources[:, None], axis=2)
    return sources.astype(np.int64), weights.astype(np.float32)
