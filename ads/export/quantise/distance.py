"""A smooth measure of how far a quantised network is from the float one.

Accuracy on a few hundred frames is too noisy to choose between two plans: rounding wins as many close calls as it
loses. So plans are chosen by this distance, and only the chosen one is held to the budget.
"""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.datasets.dataset import Frames
from ads.export.probe import probe_logits
from ads.heads.registry import heads_of
from ads.spec.card import Card
from ads.spec.precision import INT8

_MAX_PLACES = 50_000
_MIN_CLASS_MASS = 100.0


class Distance:
    """The squared change in the class probabilities, in which all classes count alike."""

    def __init__(self, exact: ir.Model, card: Card, frames: Frames) -> None:
        self._card = card
        self._samples = list(frames)
        self._scorings = {name: head.scoring(INT8) for name, head in heads_of(card).items()}
        self._exact = list(self._shares(exact))
        self._masses = {
            head: sum(frame[head].sum(axis=1) for frame in self._exact) + _MIN_CLASS_MASS for head in self._scorings
        }

    def __call__(self, network: ir.Model) -> float:
        total = 0.0
        for exact, rounded in zip(self._exact, self._shares(network), strict=True):
            for head, masses in self._masses.items():
                total += float(np.mean(((rounded[head] - exact[head]) ** 2).sum(axis=1) / masses))
        return total if np.isfinite(total) else np.inf

    def _shares(self, network: ir.Model) -> Iterator[dict[str, NDArray[np.float32]]]:
        """Yield classes x places for each head. A large frame is thinned out, so that its size takes no memory."""
        for logits in probe_logits(network, self._card, self._samples):
            shares = {head: scoring.shares(logits[head]) for head, scoring in self._scorings.items()}
            yield {head: each[:, :: 1 + each.shape[1] // _MAX_PLACES].copy() for head, each in shares.items()}
