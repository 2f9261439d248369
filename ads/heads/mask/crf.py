"""The fully connected CRF of Krähenbühl and Koltun (2011), which pulls a mask's edges onto the frame's."""

import importlib.util

import numpy as np

from ads.artifact.tensors import Outputs
from ads.base.arguments import option
from ads.base.errors import InputError, UnavailableError
from ads.heads.mask.result import CONFIDENCE, MASK, PROBABILITIES
from ads.imaging.images import Frame, resize_frame, size_of
from ads.spec.card import Card

# Chosen on CamVid's `val`. Distances are in pixels of a frame this wide, and grow with it.
_WIDTH = 480
_SMOOTHNESS = {"distance": 1, "weight": 1}
_APPEARANCE = {"distance": 10, "colour": 5, "weight": 2}
_ITERATIONS = 5
_MIN_PROBABILITY = 1e-8


def require_crf(card: Card) -> None:
    if not card.scores:
        raise InputError(
            f"The CRF needs each class's score, and this file has none. Export it with {option('scores', True)}."
        )
    if importlib.util.find_spec("pydensecrf") is None:
        raise UnavailableError(
            "The CRF is not installed. With a C++ compiler, in a clone of ads, run: pip install '.[crf]'"
        )


def refine(frame_bgr: Frame, outputs: Outputs) -> Outputs:
    """Return the refined outputs, at the size that the network saw."""
    from pydensecrf.densecrf import DenseCRF2D

    probabilities = outputs[PROBABILITIES][0]
    size = size_of(probabilities[0])
    classes = len(probabilities)
    scale = size.width / _WIDTH
    field = DenseCRF2D(*size, classes)
    field.setUnaryEnergy(np.ascontiguousarray(-np.log(probabilities.clip(_MIN_PROBABILITY)).reshape(classes, -1)))
    field.addPairwiseGaussian(sxy=_SMOOTHNESS["distance"] * scale, compat=_SMOOTHNESS["weight"])
    field.addPairwiseBilateral(
        sxy=_APPEARANCE["distance"] * scale,
        srgb=_APPEARANCE["colour"],
        rgbim=resize_frame(frame_bgr, size).copy(),  # It refuses a read-only array.
        compat=_APPEARANCE["weight"],
    )
    refined = np.array(field.inference(_ITERATIONS)).reshape(1, *probabilities.shape)
    return {MASK: refined.argmax(axis=1).astype(np.uint8), CONFIDENCE: refined.max(axis=1), PROBABILITIES: refined}
