"""A 3x3 convolution with fewer multiplications (Lavin and Gray, 2016), in standard operators.

Each tile of the output costs (tile + 2)^2 multiplications for a pair of channels, where the direct form has 9 tile^2.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.graph.builder import (
    Builder,
    array_of,
    attributes_of,
    constant_of,
    has_static_shape,
    input_of,
    name_of,
    shape_of,
)
from ads.graph.rewrites.rows import Layouts, Places, Rows
from ads.graph.rewrites.silu import silu_of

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
        text = f"Winograd {self.tile}x{self.tile}, {self.band_tiles} tiles at a time"
        return f"{text}, weights first" if self.weights_first else text


def fits(node: ir.Node) -> bool:
    if node.op_type != "Conv":
        return False
    weights = array_of(node.inputs[1])
    return (
        weights is not None
        and weights.shape[2:] == (3, 3)
        and weights.dtype == np.float32
        and has_static_shape(input_of(node))
        and has_static_shape(node.outputs[0])
        and shape_of(node.inputs[0])[0] == 1
        and node.attributes.get_int("group", 1) == 1
        and set(node.attributes.get_ints("strides", (1,))) == {1}
        and tuple(node.attributes.get_ints("pads", ())) == dilations_of(node) * 2
    )


def dilations_of(node: ir.Node) -> tuple[int, ...]:
    return tuple(node.attributes.get_ints("dilations", (1, 1)))


def followers(node: ir.Node) -> list[ir.Node]:
    """Return the activations and residual sums that can be done on each band before it leaves the cache."""
    value = node.outputs[0]
    silu = silu_of(value)
    if silu:  # Its Mul stands for both nodes.
        return [silu[-1], *followers(silu[-1])]
    if len(value.uses()) != 1 or value.is_graph_output():
        return []
    (after,) = value.consumers()
    is_sum = after.op_type == "Add" and all(each is not None and each.shape == value.shape for each in after.inputs)
    return [after, *followers(after)] if is_sum or after.op_type in _ACTIVATIONS else []


def apply(graph: ir.Graph, forms: Mapping[str, Form]) -> None:
    """Rewrite each convolution that `forms` names in the form given for it."""
    chains: dict[ir.Node, list[ir.Node]] = {}  # A convolution and its followers, by the last of them.
    taken: set[ir.Node] = set()
    for node in graph:
        if node.name in forms:
            after = list(takewhile(lambda each: each not in taken, followers(node)))
            taken.update(after)
            chain = [node, *after]
            chains[chain[-1]] = chain
    layouts = Layouts(Builder(graph))
    for last in [node for node in graph if node in chains]:  # By then both sides of a sum have their layout.
        chain = chains[last]
        layouts.replace(last.outputs[0], _convolve(layouts, chain, forms[name_of(chain[0])]))


class _Tiling:
    """Where the tiles of a convolution's output lie. Rows of tiles are grouped into bands of equal size."""

    def __init__(self, node: ir.Node, form: Form) -> None:
        self.tile = form.tile
        self.height, self.width = shape_of(node.outputs[0])[2:]
        self.down, self.across = dilations_of(node)
        self.lefts = _origins(self.width, self.tile, self.across)
        tops = _origins(self.height, self.tile, self.down)
        wanted_height = max(1, form.band_tiles // len(self.lefts))
        band_count = min(math.ceil(len(tops) / wanted_height), _MAX_BANDS)
        band_height = math.ceil(len(tops) / band_count)
        # Tiles that lie below the plane fill up the last band.
        tops = np.pad(tops, (0, -len(tops) % band_height), constant_values=self.height)
        self.tops_by_band = tops.reshape(-1, band_height)

    def cells(self, tops: Places, margin: int) -> tuple[Places, Places]:
        """Return the y and x of one band's cells. Their axes are a tile's row, its column, and then the tiles."""
        steps = np.arange(-margin, self.tile + margin)[:, None]
        ys = steps * self.down + tops
        xs = steps * self.across + self.lefts
        return ys[:, None, :, None], xs[:, None]

    def join(self, build: Builder, bands: Sequence[ir.Value], channels: int) -> Rows:
        """Join the bands' results, and work out which row holds each pixel."""
        tops = self.tops_by_band.ravel()
        band_height = self.tops_by_band.shape[1]
        tiles_across = len(self.lefts)
        tiles_in_band = band_height * tiles_across
        steps = np.arange(self.tile)[:, None]
        band, row_in_band = np.divmod(np.arange(len(tops)), band_height)
        y_offsets = (band * self.tile + steps) * self.tile * tiles_in_band + row_in_band * tiles_across
        x_offsets = steps * tiles_in_band + np.arange(tiles_across)
        by_y = _inverse(tops + steps * self.down, y_offsets, self.height)
        by_x = _inverse(self.lefts + steps * self.across, x_offsets, self.width)
        return Rows.joined(build, bands, len(bands) * self.tile**2 * tiles_in_band, channels, by_y, by_x)


def _convolve(layouts: Layouts, chain: Sequence[ir.Node], form: Form) -> Rows:
    """Compute a convolution and its followers band by band, and return the output of the last of them."""
    build = layouts.build
    node = chain[0]
    source = layouts.rows_of(input_of(node))
    inputs = shape_of(node.inputs[0])[1]
    outputs = shape_of(node.outputs[0])[1]
    points = (form.tile + 2) ** 2
    input_transform, kernel_transform, output_transform = _transforms(form.tile)
    to_points = build.constant(input_transform)
    from_points = build.constant(output_transform)
    # These follow from constants, so the runtime computes them once, and the file keeps its size.
    # It is one node, since ONNX Runtime holds the result of every such step until it has loaded the whole graph.
    taps = constant_of(node, 1).transpose((2, 3, 0, 1) if form.weights_first else (2, 3, 1, 0))
    weights = build("Einsum", kernel_transform, taps.reshape(9, *taps.shape[2:]), equation="pt,tab->pab")

    tiling = _Tiling(node, form)
    bands = []
    for tops in tiling.tops_by_band:
        tiles = build("Reshape", source.gather(build, *tiling.cells(tops, margin=1)), [points, -1])
        tiles = build("Reshape", build("MatMul", to_points, tiles), [points, -1, inputs])
        products = build("Reshape", _multiply(build, tiles, weights, form), [points, -1])
        band = build("Reshape", build("MatMul", from_points, products), [-1, outputs])
        bands.append(_finish_band(layouts, band, chain, tiling.cells(tops, margin=0)))
    return tiling.join(build, bands, outputs)


def _multiply(build: Builder, tiles: ir.Value, weights: ir.Value, form: Form) -> ir.Value:
    if not form.weights_first:
        return build("MatMul", tiles, weights)
    products = build("MatMul", weights, build("Transpose", tiles, perm=[0, 2, 1]))
    return build("Transpose", products, perm=[0, 2, 1])


def _finish_band(layouts: Layouts, band: ir.Value, chain: Sequence[ir.Node], cells: tuple[Places, Places]) -> ir.Value:
    """Add the convolution's bias to one band, and apply its followers."""
    build = layouts.build
    node = chain[0]
    channels = shape_of(node.outputs[0])[1]
    if len(node.inputs) > 2 and node.inputs[2] is not None:
        band = build("Add", band, node.inputs[2])
    for earlier, follower in pairwise(chain):
        if follower.op_type == "Add":
            first, second = input_of(follower, 0), input_of(follower, 1)
            residual = layouts.rows_of(second if first is earlier.outputs[0] else first)
            band = build("Add", band, build("Reshape", residual.gather(build, *cells), [-1, channels]))
        elif follower.op_type == "Mul":
            band = build("Mul", band, build("Sigmoid", band))
        else:
            others = [value for value in follower.inputs if value is not earlier.outputs[0]]
            band = build(follower.op_type, band, *others, **attributes_of(follower))
    return band


def _transforms(tile: int) -> list[NDArray[np.float32]]:
    """Return the Toom-Cook transforms of the input, the kernel and the output, each for both axes at once."""

    def sampled(terms: int) -> NDArray[np.float64]:
        return np.vstack([np.vander(_POINTS[tile], terms, increasing=True), np.eye(terms)[-1]])

    # Scaled so that only the kernel's transform holds fractions that a float cannot.
    inverse = np.linalg.inv(sampled(tile + 2)).T
    scales = inverse[np.arange(tile + 2), [-2] * (tile + 1) + [-1]][:, None]
    along_one_axis = (inverse / scales).round(12), sampled(3) * scales, sampled(tile).T
    return [np.kron(each, each).astype(np.float32) for each in along_one_axis]


def _origins(length: int, tile: int, dilation: int) -> Places:
    """Return where tiles start. A dilated convolution is a plain one on each of several interleaved grids."""
    places = np.arange(length)
    return places[places // dilation % tile == 0]


def _inverse(places: Places, rows: Places, length: int) -> Places:
    order = np.zeros(length, np.int64)
    inside = places < length
    order[places[inside]] = rows[inside]
    return order
