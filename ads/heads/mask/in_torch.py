"""The mask head in PyTorch."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ads.artifact.tensors import FINITE
from ads.heads.head import MIN_PROBABILITY
from ads.heads.in_torch import TorchHead, is_finite
from ads.heads.mask.result import CONFIDENCE, MASK, PROBABILITIES
from ads.heads.mask.settings import MaskSettings
from ads.imaging.images import nearest_places
from ads.spec.frame import Input


class TorchMask(TorchHead):
    rows: Tensor
    columns: Tensor

    def __init__(self, spec: Input, settings: MaskSettings, with_scores: bool) -> None:
        super().__init__()
        self._spec = spec
        self._settings = settings
        self._with_scores = with_scores
        self.register_buffer("rows", torch.from_numpy(nearest_places(spec.size.height, spec.frame_size.height)))
        self.register_buffer("columns", torch.from_numpy(nearest_places(spec.size.width, spec.frame_size.width)))

    def read(self, outputs: Sequence[Tensor], pixels: Tensor) -> Tensor:
        scores = outputs[0]
        if scores.ndim == 3:
            scores = scores[:, None]
        elif self._settings.layout == "hwc":
            scores = scores.permute(0, 3, 1, 2)
        if scores.shape[-2:] != pixels.shape[-2:]:
            aligned = self._settings.align_corners
            scores = functional.interpolate(scores, pixels.shape[-2:], mode="bilinear", align_corners=aligned)
        are_shares = self._settings.values == "probabilities"
        if scores.shape[1] == 1:
            first_class = 1 - scores if are_shares else torch.zeros_like(scores)
            scores = torch.cat([first_class, scores], dim=1)
        return scores.clamp(min=MIN_PROBABILITY).log() if are_shares else scores

    def forward(self, logits: Tensor) -> dict[str, Tensor]:
        logits = logits[..., : self._spec.size.height, : self._spec.size.width]
        outputs = {MASK: self._at_frame_size(logits.max(dim=1).indices.byte()), FINITE: is_finite(logits)}
        if self._with_scores:
            outputs[PROBABILITIES] = logits.softmax(dim=1)
            outputs[CONFIDENCE] = self._at_frame_size(outputs[PROBABILITIES].amax(dim=1))
        return outputs

    def _at_frame_size(self, plane: Tensor) -> Tensor:
        if self._spec.frame_size == self._spec.size:
            return plane
        return plane.index_select(2, self.columns).index_select(1, self.rows)
