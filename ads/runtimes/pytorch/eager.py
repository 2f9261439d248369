"""A network in eager PyTorch, giving the outputs that its exported graph gives."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ads.imaging.images import resize_nearest
from ads.models.pipeline import Pipeline
from ads.models.yolo import decode
from ads.runtimes.adapter import BOXES, CLASS_SCORES, CONFIDENCE, FINITE, MASK, PROBABILITIES, InUse, Outputs
from ads.spec.card import Card, Detector
from ads.system.quiet import quietly


@contextmanager
def limited_threads(threads: int) -> Iterator[None]:
    """torch has one thread count for the whole program, so the caller's is put back."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Eager:
    """Takes ownership of `network`. With the defaults, it is the reference: untouched, FP32, on the CPU."""

    def __init__(
        self,
        network: nn.Module,
        card: Card,
        threads: int,
        device: str = "cpu",
        dtype: torch.dtype = torch.float32,
        layout: torch.memory_format = torch.contiguous_format,
        is_placed: bool = False,
    ) -> None:
        """A network that `is_placed` keeps its weights as they are, which IPEX may have packed for training."""
        self._card, self._threads = card, threads
        self._pipeline = Pipeline(network, card.input, layout).eval()
        moved = self._pipeline.preprocess if is_placed else self._pipeline
        moved.to(device, dtype, memory_format=layout)  # type: ignore[call-overload]

    def run(self, frames_bgr: NDArray[np.uint8], *more: NDArray[Any]) -> Outputs:
        # The caller may be inside an autocast of its own.
        with torch.inference_mode(), torch.autocast("cpu", enabled=False), limited_threads(self._threads):
            arrays = self._infer(frames_bgr)
        for name in arrays.keys() & {MASK, CONFIDENCE}:
            arrays[name] = resize_nearest(arrays[name][0], self._card.input.frame_size)[None]
        return arrays

    def compile(self) -> None:
        self._pipeline.compile(dynamic=False)
        with quietly():
            self.warm_up(1)

    def warm_up(self, frames: int) -> None:
        for _ in range(frames):
            self.run(self.blank_frame().numpy())

    def blank_frame(self) -> Tensor:
        return torch.zeros(1, *self._card.input.frame_size[::-1], 3, dtype=torch.uint8)

    def _infer(self, frames_bgr: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
        frames = torch.tensor(frames_bgr, device=self._pipeline.preprocess.mean.device)
        return {name: tensor.cpu().numpy() for name, tensor in self._compute(frames).items()}

    def _compute(self, frames_bgr: Tensor) -> dict[str, Tensor]:
        logits = self._pipeline(frames_bgr).float()
        if self._card.detector is not None:
            return self._boxes(logits, self._card.detector)
        outputs = {MASK: logits.max(dim=1).indices.byte(), FINITE: logits.sum().isfinite().reshape(1)}
        if self._card.scores:
            outputs[PROBABILITIES] = logits.softmax(dim=1)
            outputs[CONFIDENCE] = outputs[PROBABILITIES].amax(dim=1)
        return outputs

    def _boxes(self, logits: Tensor, detector: Detector) -> dict[str, Tensor]:
        """As a graph gives them that leaves suppression to `predict`."""
        spec = self._card.input
        corners, (fitted, *origin) = decode(logits, detector.heads, *spec.padded_size[::-1]), spec.place_in_graph()
        moved = [(corners[..., at] - origin[at % 2]) * (spec.frame_size[at % 2] / fitted[at % 2]) for at in range(4)]
        scores = logits[..., 5:].sigmoid() * logits[..., 4:5].sigmoid()
        return {BOXES: torch.stack(moved, dim=-1), CLASS_SCORES: scores, FINITE: logits.sum().isfinite().reshape(1)}

    def in_use(self) -> InUse:
        mean = self._pipeline.preprocess.mean
        return InUse(str(torch.__version__), str(mean.device), f"fp{mean.itemsize * 8}", self._threads)

    def close(self) -> None:
        del self._pipeline
