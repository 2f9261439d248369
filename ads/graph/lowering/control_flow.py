"""Writes out the branches, loops and lists of tensors that do not depend on the frame.

A list is carried as a SequenceConstruct node of its members, which is unused once all its readers are lowered.
"""

import numpy as np
import onnx_ir as ir

from ads.graph.builder import Builder, array_of, input_of, inputs_of, made_by, shape_of
from ads.graph.lowering.rule import CannotLowerError, Lowered, splice

_MAX_TRIPS = 4096


def is_sequence_operator(node: ir.Node) -> bool:
    return node.op_type == "SequenceConstruct"


def is_sequence(value: ir.Value) -> bool:
    return made_by(value, "SequenceConstruct") is not None


def lower_control_flow(build: Builder, node: ir.Node) -> Lowered:
    if node.op_type == "If":
        condition = array_of(node.inputs[0])
        if condition is None:
            return None
        return splice(build, node.attributes["then_branch" if condition.item() else "else_branch"].as_graph(), [])
    if node.op_type == "Loop":
        return _unroll(build, node)
    if node.op_type == "Scan":
        raise CannotLowerError(node, "is a kind of loop that export cannot unroll")
    if node.op_type == "SequenceEmpty":
        return build("SequenceConstruct")
    if node.op_type == "SplitToSequence":
        return _split(build, node)
    sequence = made_by(node.inputs[0], "SequenceConstruct") if node.inputs else None
    return None if sequence is None else _read_sequence(build, node, list(sequence.inputs))


def _unroll(build: Builder, node: ir.Node) -> Lowered:
    body = node.attributes["body"].as_graph()
    trips = array_of(node.inputs[0])
    starts = node.inputs[1] is None or array_of(node.inputs[1])
    if trips is None or trips.item() > _MAX_TRIPS or not starts or not _never_breaks(body):
        raise CannotLowerError(node, "has no fixed number of rounds", "Export the model by tracing, which unrolls it")
    carried = list(node.inputs[2:])
    rounds = []
    for trip in range(trips.item()):
        outputs = splice(build, body, [build.constant(np.int64(trip)), build.constant(True), *carried])
        rounds.append([build("Unsqueeze", value, [0]) for value in outputs[1 + len(carried) :]])
        carried = [*outputs[1 : 1 + len(carried)]]
    return [*carried, *(build("Concat", *values, axis=0) for values in zip(*rounds, strict=True))]


def _never_breaks(body: ir.Graph) -> bool:
    condition = body.outputs[0]
    while copy := made_by(condition, "Identity", "Cast"):
        condition = input_of(copy)
    return condition is body.inputs[1] or bool(array_of(condition))


def _split(build: Builder, node: ir.Node) -> Lowered:
    data, split = inputs_of(node, 2)
    axis = node.attributes.get_int("axis", 0)
    length = shape_of(data)[axis]
    sizes = np.array(1) if split is None else array_of(split)
    if sizes is None:
        return None
    starts = np.arange(0, length, sizes.item()) if sizes.ndim == 0 else np.cumsum(sizes) - sizes
    parts = [
        build("Slice", data, [start], [end], [axis]) for start, end in zip(starts, [*starts[1:], length], strict=True)
    ]
    if split is None and not node.attributes.get_int("keepdims", 1):
        parts = [build("Squeeze", part, [axis]) for part in parts]
    return build("SequenceConstruct", *parts)


def _read_sequence(build: Builder, node: ir.Node, members: list[ir.Value | None]) -> Lowered:
    if node.op_type == "Identity":
        return input_of(node)
    if node.op_type == "SequenceLength":
        return build.constant(np.int64(len(members)))
    if node.op_type == "ConcatFromSequence":
        axis = node.attributes.get_int("axis")
        if node.attributes.get_int("new_axis", 0):
            members = [build("Unsqueeze", member, [axis]) for member in members]
        return build("Concat", *members, axis=axis)
    position = inputs_of(node, 3)[2 if node.op_type == "SequenceInsert" else 1]
    place = array_of(position)
    if position is not None and place is None:
        return None
    if node.op_type == "SequenceInsert":
        members.insert(len(members) if place is None else place.item(), node.inputs[1])
    elif node.op_type == "SequenceErase":
        members.pop(-1 if place is None else place.item())
    elif node.op_type == "SequenceAt" and place is not None:
        return members[place.item()]
    else:
        return None
    return build("SequenceConstruct", *members)
