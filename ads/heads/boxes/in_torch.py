"""The head of boxes in PyTorch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ads.artifact.tensors import FINITE
from ads.heads.boxes.decoders.decoder import Decoder
from ads.heads.boxes.result import BOXES, CLASS_SCORES
from ads.heads.in_torch import TorchHead, is_finite
from ads.spec.frame import Input


class TorchBoxes(TorchHead):
    """It gives the outputs of a graph that leaves suppression to `predict`."""

    origin: Tensor
    to_frame: Tensor

    def __init__(self, spec: Input, decoder: Decoder) -> None:
        super().__init__()
        self._decoder = decoder
        fitted, left, top = spec.place_in_graph()
        across = spec.frame_size.width / fitted.width
        down = spec.frame_size.height / fitted.height
        self.register_buffer("origin", torch.tensor([left, top, left, top], dtype=torch.float32))
        self.register_buffer("to_frame", torch.tensor([across, down, across, down], dtype=torch.float32))

    def read(self, outputs: Sequence[Tensor], pixels: Tensor) -> Tensor:
        return torch.cat(list(outputs), dim=2)

    def forward(self, logits: Tensor) -> dict[str, Tensor]:
        corners, scores = self._decoder.in_torch(logits)
        return {BOXES: (corners - self.origin) * self.to_frame, CLASS_SCORES: scores, FINITE: is_finite(logits)}
