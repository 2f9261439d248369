"""The head of boxes in PyTorch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ads.artifact.tensors import FINITE
from ads.heads.boxes.decoders.decoder import Decoder
from ads.heads.boxes.decoders.finished import CLASS, COLUMNS, SCORE
from ads.heads.boxes.result import BOXES, CLASS_SCORES
from ads.heads.in_torch import TorchHead, is_finite
from ads.spec.frame import Input


class TorchBoxes(TorchHead):
    """It gives the outputs of a graph that leaves suppression to `predict`."""

    origin: Tensor
    to_frame: Tensor
    class_places: Tensor

    def __init__(self, spec: Input, decoder: Decoder) -> None:
        super().__init__()
        self._decoder = decoder
        fitted, left, top = spec.place_in_network(spec.frame_size)
        across = spec.frame_size.width / fitted.width
        down = spec.frame_size.height / fitted.height
        self.register_buffer("origin", torch.tensor([left, top, left, top], dtype=torch.float32))
        self.register_buffer("to_frame", torch.tensor([across, down, across, down], dtype=torch.float32))

        self.register_buffer("class_places", torch.tensor(decoder.reading.class_places, dtype=torch.long))

    def read(self, outputs: Sequence[Tensor], pixels: Tensor) -> Tensor:
        reading = self._decoder.reading
        if reading.form == "finished":
            return self._best_detections(outputs, pixels.dtype)
        if reading.form == "maps":
            return torch.cat([output.flatten(2) for output in outputs], dim=2).transpose(1, 2)
        if reading.form == "transposed":
            return torch.cat(list(outputs), dim=1).transpose(1, 2)
        return torch.cat(list(outputs), dim=2)

    def _best_detections(self, outputs: Sequence[Tensor], dtype: torch.dtype) -> Tensor:
        reading = self._decoder.reading
        most = self._decoder.detector.max_boxes
        parts = [output.to(dtype).reshape(-1, width) for output, width in zip(outputs, reading.widths, strict=True)]
        table = torch.cat(parts, dim=1)
        rows = torch.stack([table[:, reading.columns.index(name)] for name in COLUMNS], dim=1)
        rows = torch.cat([rows, rows.new_zeros(most, len(COLUMNS))])
        return rows[rows[:, SCORE].topk(most).indices][None]

    def forward(self, logits: Tensor) -> dict[str, Tensor]:
        corners, scores = self._decoder.in_torch(logits)
        if len(self.class_places):
            scores = scores.index_select(2, self.class_places)
        finite = is_finite(logits)
        if self._decoder.reading.form == "finished":
            finite &= (logits[..., CLASS] < self._decoder.classes).all()
        return {BOXES: (corners - self.origin) * self.to_frame, CLASS_SCORES: scores, FINITE: finite}
