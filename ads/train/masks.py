"""What training minimises. The auxiliary heads live here, so no checkpoint or export ever holds one."""

import torch
from torch import Tensor, nn

from ads.imaging.images import IGNORE
from ads.models.layers import Tap, conv, conv_bn_relu
from ads.models.pipeline import Pipeline
from ads.spec.card import Card
from ads.train.losses import at_size_of, cross_entropy, dice
from ads.train.recipe import Recipe

_AUX_WIDTH = 64


class Objective(nn.Module):
    """From frames and masks to the loss."""

    class_weights: Tensor

    def __init__(self, network: nn.Module, card: Card, class_weights: Tensor, recipe: Recipe, loss_stride: int) -> None:
        super().__init__()
        self._scored = (..., slice(None, None, loss_stride), slice(None, None, loss_stride))
        self.pipeline, self._recipe = Pipeline(network, card.input, torch.channels_last), recipe
        self.register_buffer("class_weights", class_weights, persistent=False)
        self.aux_heads = nn.ModuleList(
            nn.Sequential(conv_bn_relu(tap.width, _AUX_WIDTH, 3), conv(_AUX_WIDTH, len(card.labels)))
            for tap in self._taps()
        )
        self.to(memory_format=torch.channels_last)

    @property
    def network(self) -> nn.Module:
        return self.pipeline.network

    def forward(self, frames_bgr: Tensor, masks: Tensor) -> Tensor:
        tapped: dict[nn.Module, Tensor] = {}
        taps = self._taps()
        hooks = [tap.register_forward_hook(lambda tap, inputs, output: tapped.update({tap: output})) for tap in taps]
        try:
            logits = self.pipeline(frames_bgr)[self._scored].contiguous()
        finally:
            for hook in hooks:
                hook.remove()
        loss = cross_entropy(logits, masks[self._scored], self.class_weights)
        if self._recipe.dice_weight:
            loss = loss + self._recipe.dice_weight * dice(logits, masks[self._scored])
        # An auxiliary head is scored at its own stride, where that costs next to nothing.
        stride, (height, width) = self.pipeline.preprocess.spec.stride, masks.shape[-2:]
        padded = nn.functional.pad(masks, (0, -width % stride, 0, -height % stride), value=IGNORE)
        for tap, head in zip(taps, self.aux_heads, strict=True):
            coarse = head(tapped[tap])
            loss = loss + self._recipe.aux_weight * cross_entropy(
                coarse, at_size_of(padded, coarse), self.class_weights
            )
        return loss

    def _taps(self) -> list[Tap]:
        return [layer for layer in self.network.modules() if isinstance(layer, Tap) and self._recipe.aux_weight]
