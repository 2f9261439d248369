"""Unpooling as it stands in a graph before it is lowered to standard operators.

`ads::UnpoolPlanes(values, indices)` is torch's `max_unpool2d`: each index counts cells within its own
plane. No published file holds this operator.
"""

import onnx_ir as ir

DOMAIN = "ads"
UNPOOL = "UnpoolPlanes"


def find_unpools(graph: ir.Graph) -> list[ir.Node]:
    return [node for node in graph if (node.domain, node.op_type) == (DOMAIN, UNPOOL)]
