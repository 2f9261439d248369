"""A 3x3 convolution with fewer multiplications (Lavin and Gray, 2016), in standard operators.

Each tile of the output costs (tile + 2)^2 multiplications for a pair of channels, where the direct form has 9 tile^2.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import Builder, array_of, input_of, name_of, shape_of
from ads.graph.rewrites.rows import Layouts, Places, Rows

_POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 0.5, -2)}
"""Where the polynomials are sampled, besides infinity. Reciprocal pairs round least. Larger tiles gain nothing."""
_ACTIVATIONS = ("Relu", "LeakyRelu", "Clip")
_MAX_BANDS = 48  # Each is a dozen nodes, which a runtime must compile.


@dataclass(frozen=True)
class Form:
    tile: int
    band_tiles: int
    """About so many tiles go through all the steps together, while they are in the cache."""
    weights_first: bool = False
    """ONNX Runtime repacks a batched product's second factor on every call, so that should be the smaller one."""

    def __str__(self) -> str:
        return (
            f"Winograd {self.tile}x{self.tile}, {self.band_tiles} tiles at a time"
            + ", weights first" * self.weights_first
        )


def fits(node: ir.Node) -> bool:
    if node.op_type != "Conv" or (weights := array_of(node.inputs[1])) is None or weights.shape[2:] != (3, 3):
        return False
    return (
        weights.dtype == np.float32
        and all(value.shape is not None and value.shape.is_static() for value in (input_of(node), node.outputs[0]))
        and shape_of(node.inputs[0])[0] == node.attributes.get_int("group", 1) == 1
        and set(node.attributes.get_ints("strides", (1,))) == {1}
        and tuple(node.attributes.get_ints("pads", ())) == dilations_of(node) * 2
    )


def dilations_of(node: ir.Node) -> tuple[int, ...]:
    return tuple(node.attributes.get_ints("dilations", (1, 1)))


def followers(node: ir.Node) -> list[ir.Node]:
    """The activations and residual sums that can be done on each band before it leaves the cache."""
    value = node.outputs[0]
    if len(value.uses()) != 1 or value.is_graph_output():
        return []
    (after,) = value.consumers()
    is_sum = after.op_type == "Add" and all(each is not None and each.shape == value.shape for each in after.inputs)
    return [after, *followers(after)] if is_sum or after.op_type in _ACTIVATIONS else []


def apply(graph: ir.Graph, forms: Mapping[str, Form]) -> None:
    """To the convolutions that `forms` names."""
    by_last: dict[ir.Node, tuple[ir.Node, list[ir.Node]]] = {}
    taken: set[ir.Node] = set()
    for node in [node for node in graph if node.name in forms]:
        after = list(takewhile(lambda each: each not in taken, followers(node)))
        taken.update(after)
        by_last[(node, *after)[-1]] = node, after
    layouts = Layouts(Builder(graph))
    for last in [node for node in graph if node in by_last]:  # By then both sides of a sum have their layout.
        node, after = by_last[last]
        layouts.replace(last.outputs[0], _convolve(layouts, node, after, forms[name_of(node)]))


def _convolve(layouts: Layouts, node: ir.Node, after: Sequence[ir.Node], form: Form) -> Rows:
    """The output of the last of `after`, or of `node` if there is none."""
    build, source, tile = layouts.build, layouts.rows_of(input_of(node)), form.tile
    inputs, (_, outputs, height, width) = shape_of(node.inputs[0])[1], shape_of(node.outputs[0])
    to_points, kernel_to_points, from_points = map(build.constant, _transforms(tile))
    points, (down, across) = (tile + 2) ** 2, dilations_of(node)
    turned = partial(build, "Transpose", perm=[0, 2, 1])
    # These follow from constants, so the runtime computes them once, and the file keeps its size.
    taps = build("Reshape", build("Transpose", node.inputs[1], perm=[2, 3, 1, 0]), [9, -1])
    weights = build("Reshape", build("MatMul", kernel_to_points, taps), [points, inputs, outputs])

    weights = turned(weights) if form.weights_first else weights

    tops, lefts = _origins(height, tile, down), _origins(width, tile, across)
    count = min(-(-len(tops) // max(1, form.band_tiles // len(lefts))), _MAX_BANDS)
    band_height = -(-len(tops) // count)
    tops = np.pad(tops, (0, -len(tops) % band_height), constant_values=height).reshape(-1, band_height)

    def cells(band_tops: Places, steps: Places) -> tuple[Places, Places]:
        """A tile's row, its column, and then the tiles."""
        return (steps[:, None] * down + band_tops)[:, None, :, None], (steps[:, None] * across + lefts)[:, None]

    bands = []
    for band_tops in tops:
        tiles = build("Reshape", source.gather(build, *cells(band_tops, np.arange(-1, tile + 1))), [points, -1])
        tiles = build("Reshape", build("MatMul", to_points, tiles), [points, -1, inputs])
        products = (
            turned(build("MatMul", weights, turned(tiles))) if form.weights_first else build("MatMul", tiles, weights)
        )
        band = build("Reshape", build("MatMul", from_points, build("Reshape", products, [points, -1])), [-1, outputs])
        if len(node.inputs) > 2 and node.inputs[2] is not None:
            band = build("Add", band, node.inputs[2])
        for earlier, each in zip((node, *after), after, strict=False):
            others = [value for value in each.inputs if value is not earlier.outputs[0]]
            if each.op_type == "Add":
                added = layouts.rows_of(input_of(each, int(each.inputs[0] is earlier.outputs[0])))
                others = [build("Reshape", added.gather(build, *cells(band_tops, np.arange(tile))), [-1, outputs])]
            band = build(each.op_type, band, *others, **{name: a.value for name, a in each.attributes.items()})
        bands.append(band)

    tiles_in_band, steps = band_height * len(lefts), np.arange(tile)[:, None]
    which, within = np.divmod(np.arange(tops.size), band_height)
    by_y = _inverse(
        tops.ravel() + steps * down, (which * tile + steps) * tile * tiles_in_band + within * len(lefts), height
    )
    by_x = _inverse(lefts + steps * across, steps * tiles_in_band + np.arange(len(lefts)), width)
    return Rows.joined(build, bands, len(bands) * tile**2 * tiles_in_band, outputs, by_y, by_x)


def _transforms(tile: int) -> list[NDArray[np.float32]]:
    """Of the input, the kernel and the output, each for both axes at once. This is the Toom-Cook construction."""

    def sampled(terms: int) -> NDArray[np.float64]:
        return np.vstack([np.vander(_POINTS[tile], terms, increasing=True), np.eye(terms)[-1]])

    # Scaled so that only the kernel's transform holds fractions that a float cannot.
    inverse = np.linalg.inv(sampled(tile + 2)).T
    scales = inverse[np.arange(tile + 2), [-2] * (tile + 1) + [-1]][:, None]
    along_one_axis = (inverse / scales).round(12), sampled(3) * scales, sampled(tile).T
    return [np.kron(each, each).astype(np.float32) for each in along_one_axis]


def _origins(length: int, tile: int, dilation: int) -> Places:
    """A dilated convolution is a plain one on each of several interleaved grids."""
    places = np.arange(length)
    return places[places // dilation % tile == 0]


def _inverse(places: Places, rows: Places, length: int) -> Places:
    order, inside = np.zeros(length, np.int64), places < length
    order[places[inside]] = rows[inside]
    return order
