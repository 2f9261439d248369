"""Other ways from logits to class ids than upsampling every class by `Resize`, transposing and taking the argmax.

Bilinear upsampling is a product with a banded matrix. As that, it runs in a runtime's fastest kernel, leaves its result
in the layout that the argmax wants, and can be done a strip at a time, in the cache.
"""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import Builder, input_of, made_by, replace, shape_of
from ads.runtimes.adapter import MASK

_BLOCK = 8  # The rows that one small matrix makes.
_PART_WIDTH = 40
_STRIP_CELLS = 1_000_000
_MAX_STRIPS = 32


@dataclass(frozen=True)
class Form:
    by_matrices: bool
    classes_last: bool

    def __str__(self) -> str:
        argmax = f"argmax over {'the last axis' if self.classes_last else 'planes'}"
        return f"upsampling by banded matrices, {argmax}" if self.by_matrices else argmax


def forms(graph: ir.Graph) -> list[Form]:
    if (argmax := _argmax_of_mask(graph)) is None:
        return []
    return [Form(True, False), Form(True, True)] if _upsampling(_logits(argmax)) else [Form(False, False)]


def apply(graph: ir.Graph, form: Form) -> None:
    build, argmax = Builder(graph), _argmax_of_mask(graph)
    assert argmax is not None
    logits = _logits(argmax)
    if form.by_matrices and (resize := _upsampling(logits)):
        class_ids = _by_matrices(build, input_of(resize), shape_of(logits)[2:], form.classes_last)
    else:
        class_ids = build("ArgMax", logits, axis=1, keepdims=0)
    replace(argmax.outputs[0], class_ids)


def _argmax_of_mask(graph: ir.Graph) -> ir.Node | None:
    node = next((output.producer() for output in graph.outputs if output.name == MASK), None)
    while node is not None and node.op_type != "ArgMax":
        node = input_of(node).producer()
    return node


def _logits(argmax: ir.Node) -> ir.Value:
    transpose = made_by(argmax.inputs[0], "Transpose")
    assert transpose is not None
    return input_of(transpose)


def _upsampling(logits: ir.Value) -> ir.Node | None:
    """The usual bilinear resize, with pixel centres at the halves, if that is what makes the logits."""
    if (node := made_by(logits, "Resize")) is None or input_of(node).shape is None:
        return None
    before, after, settings = shape_of(node.inputs[0]), shape_of(logits), node.attributes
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
    (across, across_weights), (down, down_weights) = _bands(width, size[1]), _bands(height, size[0])
    covered = [len(down) * _BLOCK, len(across) * _BLOCK]
    rows = (_widen_pixels if classes_last else _widen_planes)(build, coarse, across, across_weights)
    shape = [-1, covered[1], classes] if classes_last else [-1, classes, covered[1]]
    count = min(-(-classes * covered[0] * covered[1] // _STRIP_CELLS), _MAX_STRIPS, len(down))
    strips = []
    for sources, weights in zip(np.array_split(down, count), np.array_split(down_weights, count), strict=True):
        fine = build("Reshape", build("MatMul", weights, build("Gather", rows, sources)), shape)
        strips.append(build("ArgMax", fine, axis=1 + classes_last, keepdims=0))
    return build.fit(build("Unsqueeze", build("Concat", *strips, axis=0), [0]), covered, (0, 0), size)


def _widen_pixels(
    build: Builder, coarse: ir.Value, sources: NDArray[np.int64], weights: NDArray[np.float32]
) -> ir.Value:
    """Each row at its new width, with a pixel's classes together."""
    _, classes, height, width = shape_of(coarse)
    columns = build("Reshape", build("Transpose", coarse, perm=[0, 3, 2, 1]), [width, -1])
    wide = build("Reshape", build("MatMul", weights, build("Gather", columns, sources)), [-1, height, classes])
    return build("Reshape", build("Transpose", wide, perm=[1, 0, 2]), [height, -1])


def _widen_planes(
    build: Builder, coarse: ir.Value, sources: NDArray[np.int64], weights: NDArray[np.float32]
) -> ir.Value:
    """The same, with one class after another. Dense matrices on a few wide parts spare the transpose of the result."""
    height, width = shape_of(coarse)[2:]
    lines, parts = build("Reshape", build("Transpose", coarse, perm=[0, 2, 1, 3]), [-1, width]), []
    for blocks in np.array_split(np.arange(len(sources)), -(-width // _PART_WIDTH)):
        start, end = int(sources[blocks].min()), int(sources[blocks].max()) + 1
        is_read = (sources[blocks, :, None] == np.arange(start, end)).astype(np.float32)
        matrix = (weights[blocks] @ is_read).reshape(-1, end - start).T.copy()
        parts.append(build("MatMul", build("Slice", lines, [start], [end], [1]), matrix))
    return build("Reshape", build("Concat", *parts, axis=1), [height, -1])


def _bands(have: int, want: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """For each block of new rows, the old rows that it reads, and what each new row takes of each of those."""
    places = ((np.arange(want + -want % _BLOCK) + 0.5) * have / want - 0.5).clip(0, have - 1).reshape(-1, _BLOCK)
    firsts = np.floor(places[:, :1])
    sources = firsts + np.arange(np.ceil(places - firsts).max() + 1)
    weights = (1 - np.abs(places[:, :, None] - sources[:, None])).clip(min=0)
    return sources.clip(max=have - 1).astype(np.int64), weights.astype(np.float32)
