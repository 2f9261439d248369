"""Drops the taps of a dilated convolution that only ever see padding, as in ASPP on a small plane."""

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, array_of, has_static_shape, input_of, made_by, name_of, shape_of


def drop_dead_taps(model: ir.Model) -> None:
    for node in [node for node in model.graph if node.op_type == "Conv" and _is_centred(node)]:
        _drop_from(model.graph, node)


def _drop_from(graph: ir.Graph, node: ir.Node) -> None:
    # Under INT8 the integers are cut, and their scales stay.
    dequantiser = made_by(node.inputs[1], "DequantizeLinear")
    stored = input_of(dequantiser) if dequantiser else input_of(node, 1)
    weights = array_of(stored)
    is_shared = len(stored.uses()) > 1 or (dequantiser is not None and len(dequantiser.successors()) > 1)
    if weights is None or is_shared:
        return
    dilations = np.array(node.attributes.get_ints("dilations", ()))
    radii = np.array(weights.shape[2:]) // 2
    plane = np.array(shape_of(node.inputs[0])[2:])
    live_radii = np.minimum(radii, (plane - 1) // dilations)
    if (live_radii == radii).all():
        return
    rows, columns = map(slice, radii - live_radii, radii + live_radii + 1)
    kept = weights[:, :, rows, columns].copy()
    cut = Builder(graph).constant(kept)
    if dequantiser:
        dequantiser.replace_input_with(0, cut)
        dequantiser.outputs[0].shape = ir.Shape(kept.shape)
    else:
        node.replace_input_with(1, cut)
    cut.name = graph.initializers.pop(name_of(stored)).name
    for name, values in (
        ("kernel_shape", kept.shape[2:]),
        ("pads", np.tile(live_radii * dilations, 2)),
        ("dilations", np.where(live_radii > 0, dilations, 1)),
    ):
        node.attributes[name] = ir.AttrInt64s(name, list(map(int, values)))


def _is_centred(node: ir.Node) -> bool:
    """Return whether a convolution is dilated, and padded so that its middle tap lies on the output's cell."""
    dilations = np.array(node.attributes.get_ints("dilations", (1, 1)))
    if dilations.max() == 1:
        return False
    if not all(has_static_shape(value) and len(shape_of(value)) == 4 for value in (input_of(node), input_of(node, 1))):
        return False
    kernel = np.array(shape_of(node.inputs[1])[2:])
    reach = (kernel - 1) * dilations
    is_odd = all(side % 2 == 1 for side in kernel)
    return is_odd and np.array_equal(node.attributes.get_ints("pads", ()), np.tile(reach // 2, 2))
