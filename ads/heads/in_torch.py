"""What the kinds of head have in common in PyTorch."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ads.heads.registry import heads_of
from ads.models.own import named_outputs
from ads.spec.card import Card
from ads.spec.origin import LUMA_RGB


class TorchHead(nn.Module):
    """A head in PyTorch. Its `forward` takes the logits, and returns the graph's outputs by name."""

    def read(self, outputs: Sequence[Tensor], pixels: Tensor) -> Tensor:
        """Turn the outputs of a user's module, which was given `pixels`, into the head's logits."""
        return outputs[0]


def is_finite(logits: Tensor) -> Tensor:
    return logits.sum().isfinite().reshape(1)


class OwnNetwork(nn.Module):
    """Makes a user's module answer as the zoo does: with a lone head's logits, or with a tuple for several heads."""

    def __init__(self, model: nn.Module, card: Card) -> None:
        super().__init__()
        self.model = model
        self._is_grey = card.own is not None and card.own.is_grey
        self._readers = [(head.head_card.outputs, head.in_torch()) for head in heads_of(card).values()]

    def forward(self, pixels: Tensor) -> Tensor | tuple[Tensor, ...]:
        if self._is_grey:
            red, green, blue = torch.split(pixels, 1, dim=1)
            pixels = LUMA_RGB[0] * red + LUMA_RGB[1] * green + LUMA_RGB[2] * blue
        outputs = named_outputs(self.model(pixels))
        logits = [head.read([outputs[name] for name in names], pixels) for names, head in self._readers]
        return logits[0] if len(logits) == 1 else tuple(logits)
