"""Other ways from logits to class ids than upsampling every class by `Resize`, transposing and taking the argmax.

Bilinear upsampling is a product with a banded matrix. As that, it runs in a runtime's fastest kernel, leaves its result
in the layout that the argmax wants, and can be done a strip at a time, in the cache.
"""

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import Builder, input_of, made_by, producer_of, replace, shape_of

_BLOCK = 8  # The rows that one small matrix makes.
_PART_WIDTH = 40
_STRIP_CELLS = 1_000_000
_MAX_STRIPS = 32


@dataclass(frozen=True)
class Form:
    by_matrices: bool
    classes_last: bool

    def __str__(self) -> str:
        argmax = "argmax over the last axis" if self.classes_last else "argmax over planes"
        return f"upsampling by banded matrices, {argmax}" if self.by_matrices else argmax


@dataclass(frozen=True)
class CheapArgmax:
    mask_name: str
    """The output of the graph whose argmax is rewritten."""

    def forms(self, graph: ir.Graph) -> list[Form]:
        if _upsampling(_logits(self._argmax(graph))) is None:
            return [Form(by_matrices=False, classes_last=False)]
        return [Form(by_matrices=True, classes_last=False), Form(by_matrices=True, classes_last=True)]

    def apply(self, graph: ir.Graph, form: Form) -> None:
        build = Builder(graph)
        argmax = self._argmax(graph)
        logits = _logits(argmax)
        resize = _upsampling(logits)
        if form.by_matrices and resize is not None:
            class_ids = _by_matrices(build, input_of(resize), shape_of(logits)[2:], form.classes_last)
        else:
            class_ids = build("ArgMax", logits, axis=1, keepdims=0)
        replace(argmax.outputs[0], class_ids)

    def _argmax(self, graph: ir.Graph) -> ir.Node:
        node = producer_of(next(output for output in graph.outputs if output.name == self.mask_name))
        while node.op_type != "ArgMax":
            node = producer_of(input_of(node))
        return node


def _logits(argmax: ir.Node) -> ir.Value:
    transpose = producer_of(input_of(argmax))
    return input_of(transpose)


def _upsampling(logits: ir.Value) -> ir.Node | None:
    """Return the resize that makes the logits, if it is the usual bilinear one with pixel centres at the halves."""
    node = made_by(logits, "Resize")
    if node is None or input_of(node).shape is None:
        return None
    before = shape_of(node.inputs[0])
    after = shape_of(logits)
    settings = node.attributes
    is_usual = (
        settings.get_string("mode") == "linear"
        and settings.get_string("coordinate_transformation_mode", "half_pixel") in ("half_pixel", "pytorch_half_pixel")
        and before[:2] == after[:2]
        and all(have < want for have, want in zip(before[2:], after[2:], strict=True))
        # Given as a scale, a ratio that is no whole number need not be that of the sizes.
        and (len(node.inputs) == 4 or not np.remainder(after, before).any())
    )
    return node if is_usual else None


def _by_matrices(build: Builder, coarse: ir.Value, size: tuple[int, ...], classes_last: bool) -> ir.Value:
    _, classes, height, width = shape_of(coarse)
    across, across_weights = _bands(width, size[1])
    down, down_weights = _bands(height, size[0])
    covered = [len(down) * _BLOCK, len(across) * _BLOCK]
    if classes_last:
        rows = _widen_pixels(build, coarse, across, across_weights)
        shape = [-1, covered[1], classes]
        class_axis = 2
    else:
        rows = _widen_planes(build, coarse, across, across_weights)
        shape = [-1, classes, covered[1]]
        class_axis = 1
    count = min(math.ceil(classes * math.prod(covered) / _STRIP_CELLS), _MAX_STRIPS, len(down))
    strips = []
    for sources, weights in zip(np.array_split(down, count), np.array_split(down_weights, count), strict=True):
        fine = build("Reshape", build("MatMul", weights, build("Gather", rows, sources)), shape)
        strips.append(build("ArgMax", fine, axis=class_axis, keepdims=0))
    return build.fit(build("Unsqueeze", build("Concat", *strips, axis=0), [0]), covered, (0, 0), size)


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
    for blocks in np.array_split(np.arange(len(sources)), math.ceil(width / _PART_WIDTH)):
        start = int(sources[blocks].min())
        end = int(sources[blocks].max()) + 1
        is_read = (sources[blocks, :, None] == np.arange(start, end)).astype(np.float32)
        matrix = (weights[blocks] @ is_read).reshape(-1, end - start).T.copy()
        parts.append(build("MatMul", build("Slice", lines, [start], [end], [1]), matrix))
    return build("Reshape", build("Concat", *parts, axis=1), [height, -1])


def _bands(have: int, want: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Return, for each block of new rows, the old rows that it reads and what each new row takes of each of those."""
    new_rows = np.arange(math.ceil(want / _BLOCK) * _BLOCK)
    places = ((new_rows + 0.5) * have / want - 0.5).clip(0, have - 1).reshape(-1, _BLOCK)
    firsts = np.floor(places[:, :1])
    sources = firsts + np.arange(np.ceil(places - firsts).max() + 1)
    weights = (1 - np.abs(places[:, :, None] - sources[:, None])).clip(min=0)
    return sources.clip(max=have - 1).astype(np.int64), weights.astype(np.float32)
