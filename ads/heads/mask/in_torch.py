"""The mask head in PyTorch."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ads.artifact.tensors import FINITE
from ads.heads.head import MIN_PROBABILITY
from ads.heads.in_torch import TorchHead, is_finite
from ads.heads.mask.result import CONFIDENCE, MASK, PROBABILITIES
from ads.heads.mask.settings import OVER_HALF, MaskSettings
from ads.imaging.images import IGNORE, nearest_places
from ads.spec.frame import Input


class TorchMask(TorchHead):
    rows: Tensor
    columns: Tensor

    def __init__(self, spec: Input, settings: MaskSettings, classes: int, with_scores: bool) -> None:
        super().__init__()
        self._settings = settings
        self._classes = classes
        self._with_scores = with_scores
        fitted, left, top = spec.place_in_network(spec.frame_size)
        self._window = (..., slice(top, top + fitted.height), slice(left, left + fitted.width))
        self._resizes = fitted != spec.frame_size
        self.register_buffer("rows", torch.from_numpy(nearest_places(fitted.height, spec.frame_size.height)))
        self.register_buffer("columns", torch.from_numpy(nearest_places(fitted.width, spec.frame_size.width)))

    def read(self, outputs: Sequence[Tensor], pixels: Tensor) -> Tensor:
        scores = self._as_planes(outputs[0].to(pixels.dtype))
        if self._settings.has_ids:
            for axis in (2, 3):
                if scores.shape[axis] != pixels.shape[axis]:
                    places = nearest_places(scores.shape[axis], pixels.shape[axis])
                    scores = scores.index_select(axis, torch.tensor(places.tolist(), device=scores.device))
            return scores
        if self._settings.values == "sigmoid-logits":
            scores = scores.sigmoid()
        if self._settings.has_sigmoids:
            scores = torch.cat([scores, torch.full_like(scores[:, :1], OVER_HALF)], dim=1)
        if scores.shape[-2:] != pixels.shape[-2:]:
            aligned = self._settings.align_corners
            scores = functional.interpolate(scores, pixels.shape[-2:], mode="bilinear", align_corners=aligned)
        are_shares = self._settings.values == "probabilities"
        if scores.shape[1] == 1:
            first_class = 1 - scores if are_shares else torch.zeros_like(scores)
            scores = torch.cat([first_class, scores], dim=1)
        return scores.clamp(min=MIN_PROBABILITY).log() if are_shares else scores

    def _as_planes(self, scores: Tensor) -> Tensor:
        grid = self._settings.grid
        is_last = self._settings.layout == "hwc"
        if grid is not None:
            scores = scores.reshape((1, *grid, -1) if is_last else (1, -1, *grid))
        if scores.ndim == 3:
            return scores[:, None]
        return scores.permute(0, 3, 1, 2) if is_last else scores

    def forward(self, logits: Tensor) -> dict[str, Tensor]:
        logits = logits[self._window]
        if self._settings.has_ids:
            class_ids = logits[:, 0]
            is_known = ((class_ids >= 0) & (class_ids < self._classes)) | (class_ids == IGNORE)
            return {MASK: self._at_frame_size(class_ids.byte()), FINITE: is_known.all().reshape(1)}
        class_ids = logits.max(dim=1).indices.byte()
        if self._settings.has_sigmoids:
            class_ids = class_ids.masked_fill(class_ids == self._classes, IGNORE)
        outputs = {MASK: self._at_frame_size(class_ids), FINITE: is_finite(logits)}
        if self._with_scores:
            shares = logits[:, : self._classes] if self._settings.has_sigmoids else logits.softmax(dim=1)
            best = shares.amax(dim=1)
            outputs[PROBABILITIES] = shares
            outputs[CONFIDENCE] = self._at_frame_size(best.maximum(1 - best) if self._settings.has_sigmoids else best)
        return outputs

    def _at_frame_size(self, plane: Tensor) -> Tensor:
        if not self._resizes:
            return plane
        return plane.index_select(2, self.columns).index_select(1, self.rows)
