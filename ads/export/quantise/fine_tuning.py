"""Quantisation-aware fine-tuning, through torchao."""

import copy
from dataclasses import replace

import numpy as np
import onnx_ir as ir
import torch
from torch import nn

from ads.base.arguments import option
from ads.base.errors import InputError, first_line
from ads.export.from_torch import to_onnx
from ads.export.quantise.targets import Target
from ads.export.request import Trainer
from ads.graph.builder import array_of, input_of
from ads.spec.card import Card
from ads.system.quiet import quietly

_MIN_NORM_WEIGHT = 1e-6


def fine_tune(network: nn.Module, card: Card, target: Target, trainer: Trainer) -> ir.Model:
    """Return a graph of the fine-tuned weights, with the quantisers that they were tuned under."""
    example = torch.zeros(2, 3, *card.input.padded_size[::-1])
    with quietly():
        from torchao.quantization import pt2e
        from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_qat_pt2e
        from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

        config = x86.get_default_x86_inductor_quantization_config(is_qat=True)
        # Unfused and with no moving average, a channel's scale is its largest weight over the limit, as ours will be.
        observer = pt2e.FakeQuantize.with_args(
            observer=pt2e.MovingAveragePerChannelMinMaxObserver, averaging_constant=1.0, eps=2**-24
        )
        limit = target.weight_limit
        weight = replace(config.weight, quant_min=-limit, quant_max=limit, observer_or_fake_quant_ctr=observer)
        quantizer = x86.X86InductorQuantizer().set_global(replace(config, weight=weight))
        # It trains on batches, and is exported for one frame.
        batch = ({0: torch.export.Dim("batch")},)
        try:
            graph = torch.export.export(_trainable_copy(network), (example,), dynamic_shapes=batch).module()
            for name in _classifiers(graph.graph):
                quantizer.set_module_name_qconfig(name, None)
            simulated = prepare_qat_pt2e(graph, quantizer)
        except Exception as error:  # Tracing raises many kinds.
            raise InputError(
                f"torchao cannot trace this network for fine-tuning ({first_line(error)}). "
                f"Leave out {option('qat_minutes')}."
            ) from error
        trainer(simulated)
        quantised = pt2e.move_exported_model_to_eval(convert_pt2e(simulated.cpu(), fold_quantize=False))
    model = to_onnx(quantised, example[:1])
    _keep_rounded_weights(model, limit)
    return model


@torch.no_grad()
def _trainable_copy(network: nn.Module) -> nn.Module:
    """Return a copy in which no batch norm's weight is 0, as it is in a dead channel. torchao divides by them."""
    network = copy.deepcopy(network).train()
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d) and layer.weight is not None:
            layer.weight[layer.weight.abs() < _MIN_NORM_WEIGHT] = _MIN_NORM_WEIGHT
    return network


def _classifiers(graph: torch.fx.Graph) -> list[str]:
    """Name the modules that make the logits. They stay in float, so they are tuned in float."""
    calls = [node for node in graph.nodes if node.op == "call_function"]
    convolutions = {node for node in calls if str(node.target).startswith(("aten.conv", "aten.linear"))}
    feeding: set[torch.fx.Node] = set()
    for node in reversed(graph.nodes):
        if node in convolutions or node in feeding:
            feeding.update(node.all_input_nodes)
    names = []
    for node in convolutions - feeding:
        innermost_name, _ = list(node.meta["nn_module_stack"].values())[-1]
        names.append(innermost_name)
    return names


def _keep_rounded_weights(model: ir.Model, limit: int) -> None:
    """Round the weights, since the rounded network is what was trained. The floats only gathered the gradients."""
    for node in model.graph:
        weights = array_of(node.inputs[0]) if node.op_type == "QuantizeLinear" else None
        if weights is not None:
            # Not the quantiser's own scales: they are one step old, and tuned weights sit at the edges of their steps.
            scales = np.abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True).clip(min=1e-12) / limit
            input_of(node).const_value = ir.tensor((weights / scales).round() * scales)
