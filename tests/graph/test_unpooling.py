"""Every lowering must equal PyTorch exactly, on both runtimes."""

import numpy as np
import onnx_ir as ir
import pytest
import torch
from torch import nn
from torch.nn import functional

from ads.export.assemble import lower_unpooling
from ads.export.from_torch import to_onnx
from tests.helpers import ONNX_RUNTIMES, run_graph


class RoundTrip(nn.Module):
    def __init__(self, **pool):
        super().__init__()
        self.pool = nn.MaxPool2d(**pool, return_indices=True)

    def forward(self, features):
        pooled, indices = self.pool(features)
        # Values that differ from window to window show which one a shared cell took.
        marked = pooled + torch.arange(1, pooled.shape[-1] + 1)
        return torch.ops.aten.max_unpool2d(marked, indices, features.shape[-2:])


def lowered_operators(network, shape):
    """Check the lowered graph against the network, and return its operators."""
    model = to_onnx(network.eval(), torch.zeros(shape))
    lower_unpooling(model)
    content, rng = ir.to_proto(model).SerializeToString(), np.random.default_rng(0)
    smooth, few_valued, constant = rng.normal(size=shape), rng.integers(-2, 1, shape), np.zeros(shape)
    for inputs in map(np.float32, (smooth, few_valued, constant)):
        expected = network(torch.from_numpy(inputs)).numpy()
        for runtime in ONNX_RUNTIMES:
            np.testing.assert_array_equal(run_graph(content, runtime, inputs)[0], expected, err_msg=runtime)
    uses_indices = any(node.op_type == "MaxPool" and len(node.outputs) > 1 for node in model.graph)
    return {node.op_type for node in model.graph} | ({"indices"} if uses_indices else set())


INDEXED = {"indices", "ScatterElements", "ScatterND", "MaxUnpool"}


@pytest.mark.parametrize(
    "shape", [(1, 1, 4, 4), (2, 3, 7, 5), (3, 4, 45, 60), (1, 3, 360, 480), (1, 2, 540, 960), (1, 2, 375, 1242)]
)
def test_2x2_unpooling_needs_no_indices_at_any_batch_or_size(shape):
    assert not lowered_operators(RoundTrip(kernel_size=2), shape) & INDEXED


@pytest.mark.parametrize(
    "pool",
    [
        {"kernel_size": 3},
        {"kernel_size": (2, 3)},
        {"kernel_size": 2, "ceil_mode": True},
        {"kernel_size": 3, "padding": 1},
        {"kernel_size": 2, "stride": 3},
        {"kernel_size": 2, "stride": 3, "dilation": 2},
    ],
    ids=str,
)
def test_any_windows_that_do_not_overlap_need_no_indices(pool):
    assert not lowered_operators(RoundTrip(**pool), (2, 3, 11, 13)) & INDEXED


@pytest.mark.parametrize(
    "pool", [{"kernel_size": 3, "stride": 2, "padding": 1}, {"kernel_size": 2, "stride": 1}], ids=str
)
def test_overlapping_windows_are_scattered_and_the_last_value_wins(pool):
    assert "ScatterElements" in lowered_operators(RoundTrip(**pool), (2, 3, 11, 13))


class Unusual(nn.Module):
    def __init__(self, unpool):
        super().__init__()
        self.unpool = unpool

    def forward(self, features):
        return self.unpool(*functional.max_pool2d(features, 2, return_indices=True))


@pytest.mark.parametrize(
    "unpool",
    [
        lambda pooled, indices: functional.max_unpool2d(pooled, indices.flip(1), 2),
        lambda pooled, indices: functional.max_unpool2d(pooled, indices, 2, output_size=(9, 11)),
    ],
    ids=["rearranged indices", "another size"],
)
def test_unpooling_that_does_not_mirror_its_pool_is_scattered(unpool):
    assert "ScatterElements" in lowered_operators(Unusual(unpool), (2, 3, 8, 10))


def test_two_unpools_may_share_one_pool():
    def twice(pooled, indices):
        return functional.max_unpool2d(pooled, indices, 2) + functional.max_unpool2d(pooled + 1, indices, 2)

    assert not lowered_operators(Unusual(twice), (1, 3, 8, 10)) & INDEXED
