"""PyTorch on an NVIDIA GPU: the whole network is one CUDA graph, between buffers in pinned memory.

A network that cannot be captured runs layer by layer, and `in_use` says so.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ads.artifact.model_file import ModelFile
from ads.base.errors import UnavailableError
from ads.heads.registry import heads_of
from ads.runtimes.adapter import InUse, Settings, cuda_index
from ads.runtimes.pytorch.capture import can_be_captured
from ads.runtimes.pytorch.eager import Eager, round_weights_to_bf16
from ads.runtimes.pytorch.source import load_source
from ads.runtimes.pytorch.tf32 import without_tf32

_WARM_UP_FRAMES = 3  # cuDNN chooses its kernels and allocates on first use, which a capture does not allow.
_FIRST_WITH_BF16 = (8, 0)  # The compute capability of Ampere.


def require_gpu() -> None:
    if not torch.cuda.is_available():
        raise UnavailableError("PyTorch finds no CUDA device. Check the driver with nvidia-smi.")


def devices() -> list[str]:
    return [f"cuda:{index} ({torch.cuda.get_device_name(index)})" for index in range(torch.cuda.device_count())]


@contextmanager
def _fastest_kernels() -> Iterator[None]:
    """Let cuDNN time its kernels for each layer, and put the caller's setting back afterwards."""
    before = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


class TorchCuda(Eager):
    @torch.inference_mode()
    def __init__(self, file: ModelFile, settings: Settings) -> None:
        index = cuda_index(settings.device)
        if index >= torch.cuda.device_count():
            raise UnavailableError(f"PyTorch finds no cuda:{index}, only {', '.join(devices())}. Choose one of those.")
        device = f"cuda:{index}"
        dtype = torch.float16 if settings.precision == "fp16" else torch.float32
        in_bf16 = settings.precision == "bf16"
        if in_bf16 and torch.cuda.get_device_capability(index) < _FIRST_WITH_BF16:
            raise UnavailableError(f"{torch.cuda.get_device_name(index)} has no bf16. Choose the precision fp16.")
        # Tensor cores want the channels last. cuDNN's kernels for true FP32 want them first.
        layout = torch.channels_last if dtype == torch.float16 or in_bf16 else torch.contiguous_format
        network = load_source(file).to(device, dtype, memory_format=layout)  # type: ignore[call-overload]
        if in_bf16:
            round_weights_to_bf16(network)
        heads = heads_of(file.card)
        super().__init__(network, file.card.input, heads, settings.threads, device, dtype, layout, in_bf16)

        self._host_frame = self.blank_frame().pin_memory()
        self._frame = self._host_frame.to(device)
        self._stream = torch.cuda.Stream(device)
        self._stream.wait_stream(torch.cuda.current_stream(device))
        self._graph: torch.cuda.CUDAGraph | None = None
        with torch.cuda.device(device), torch.cuda.stream(self._stream), _fastest_kernels():
            for _ in range(_WARM_UP_FRAMES):
                self._outputs = self._compute_exactly()
            if can_be_captured(self._compute_exactly, self._frame.device):
                self._graph = torch.cuda.CUDAGraph()
                # "thread_local" lets models in other threads go on running meanwhile.
                with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                    self._outputs = self._compute_exactly()
        self._host_outputs = {
            name: torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
            for name, tensor in self._outputs.items()
        }

    def _compute_exactly(self) -> dict[str, Tensor]:
        """A graph keeps the kernels that it captured, so later changes to torch's flags do not reach it."""
        with without_tf32(), torch.autocast("cuda", enabled=False):
            return self._compute(self._frame)

    def _infer(self, frames_bgr: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
        self._host_frame.numpy()[:] = frames_bgr
        with torch.cuda.stream(self._stream):
            self._frame.copy_(self._host_frame, non_blocking=True)
            if self._graph is None:
                self._outputs = self._compute_exactly()
            else:
                self._graph.replay()
            for name, tensor in self._outputs.items():
                self._host_outputs[name].copy_(tensor, non_blocking=True)
        self._stream.synchronize()
        return {name: tensor.numpy().copy() for name, tensor in self._host_outputs.items()}

    def in_use(self) -> InUse:
        in_use = super().in_use()
        if self._graph is None:
            return replace(in_use, device=f"{in_use.device} without a CUDA graph")
        return in_use

    def close(self) -> None:
        del self._graph, self._outputs, self._frame, self._host_frame, self._host_outputs
        super().close()
