"""What enters and leaves each convolution of a PyTorch network, sampled as `ads.graph.taps` samples a graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ads.artifact.model_file import ModelFile
from ads.graph.layers import layer_of_weights
from ads.graph.taps import SAMPLED_CELLS, LayerSample
from ads.imaging.images import Frame
from ads.models.pipeline import Pipeline
from ads.runtimes.pytorch.source import load_source
from ads.spec.frame import Input


class _Watcher(TorchFunctionMode):
    """Functions rather than modules, since a module may pad before its convolution or activate after its norm."""

    def __init__(self, names: dict[Tensor, str]) -> None:
        super().__init__()
        self._names = names
        self._latest = None
        self.layers: list[LayerSample] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in (torch.conv2d, torch.conv_transpose2d) and len(args) > 1:
            name = layer_of_weights(self._names.get(args[1], f"convolution {len(self.layers)}"))
            shapes = tuple(args[0].shape), tuple(result.shape)
            self.layers.append(LayerSample(name, shapes, _sample(args[0]), [_sample(result)]))
            self._latest = result
        elif func is torch.nn.functional.batch_norm and args and args[0] is self._latest:
            self.layers[-1].outputs.append(_sample(result))
        return result


def sample_network(file: ModelFile, frame_bgr: Frame) -> list[LayerSample]:
    return sample_module(load_source(file), file.card.input, frame_bgr)


def sample_module(network: nn.Module, spec: Input, frame_bgr: Frame) -> list[LayerSample]:
    pipeline = Pipeline(network, spec)
    with torch.no_grad(), _Watcher({tensor: name for name, tensor in network.named_parameters()}) as watcher:
        pipeline(torch.tensor(frame_bgr)[None])
    return watcher.layers


def _sample(tensor: Tensor) -> NDArray[np.float32]:
    return tensor.numpy().ravel()[SAMPLED_CELLS % tensor.numel()]
