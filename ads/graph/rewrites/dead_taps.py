"""Drops the taps of a dilated convolution that only ever see padding, as in ASPP on a small plane."""

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, array_of, made_by, name_of, shape_of


def drop_dead_taps(model: ir.Model) -> None:
    for node in [node for node in model.graph if node.op_type == "Conv" and _is_centred(node)]:
        # Under INT8 the integers are cut, and their scales stay.
        holder, place = (quantised, 0) if (quantised := made_by(node.inputs[1], "DequantizeLinear")) else (node, 1)
        if (weights := array_of(stored := holder.inputs[place])) is None or stored is None:
            continue
        dilations, radii = np.array(node.attributes.get_ints("dilations", ())), np.array(weights.shape[2:]) // 2
        live = np.minimum(radii, (np.array(shape_of(node.inputs[0])[2:]) - 1) // dilations)
        if (live == radii).all() or len(stored.uses()) > 1 or (quantised and len(quantised.successors()) > 1):
            continue
        rows, columns = map(slice, radii - live, radii + live + 1)
        kept = weights[:, :, rows, columns].copy()
        holder.replace_input_with(place, cut := Builder(model.graph).constant(kept))
        cut.name = model.graph.initializers.pop(name_of(stored)).name
        if quantised:
            quantised.outputs[0].shape = ir.Shape(kept.shape)
        for name, values in (
            ("kernel_shape", kept.shape[2:]),
            ("pads", np.tile(live * dilations, 2)),
            ("dilations", np.where(live, dilations, 1)),
        ):
            node.attributes[name] = ir.AttrInt64s(name, list(map(int, values)))


def _is_centred(node: ir.Node) -> bool:
    shapes = [None if value is None else value.shape for value in node.inputs[:2]]
    dilations = np.array(node.attributes.get_ints("dilations", (1, 1)))
    if dilations.max() == 1 or not all(shape is not None and shape.is_static() and len(shape) == 4 for shape in shapes):
        return False
    reach = (np.array(shape_of(node.inputs[1])[2:]) - 1) * dilations
    is_odd = all(side % 2 for side in shape_of(node.inputs[1])[2:])
    return is_odd and np.array_equal(node.attributes.get_ints("pads", ()), np.tile(reach // 2, 2))
