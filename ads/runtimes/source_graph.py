"""An ONNX graph as its author wrote it, with NumPy before and after. It shares no code with the exported graph."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ads.artifact.model_file import ModelFile
from ads.base import files
from ads.base.errors import AdsError, UnavailableError, first_line
from ads.imaging.images import Frame, resize_nearest
from ads.runtimes import registry
from ads.runtimes.adapter import CONFIDENCE, FINITE, MASK, PROBABILITIES, Adapter, InUse, Outputs, Settings
from ads.spec.card import MIN_PROBABILITY, Card, Input, Own


def to_pixels(frame_bgr: Frame, spec: Input) -> NDArray[np.float32]:
    """1 x 3 x H x W, from a frame of the card's `frame_size`."""
    pixels = cv2.resize(frame_bgr.astype(np.float32), spec.size, interpolation=cv2.INTER_LINEAR)
    pixels = ((pixels[..., ::-1] if spec.channels == "rgb" else pixels) / 255 - spec.mean) / spec.std
    right, below = np.subtract(spec.padded_size, spec.size)
    return np.pad(pixels.transpose(2, 0, 1), ((0, 0), (0, below), (0, right)))[None].astype(np.float32, order="C")


def reading_of(card: Card) -> Own:
    """The graph that is kept for a PyTorch module already gives plain logits."""
    return card.own if card.own and card.own.source == "onnx" else Own("onnx", None)


def graph_input(frame_bgr: Frame, card: Card) -> Any:
    pixels = to_pixels(frame_bgr, card.input)
    return np.ascontiguousarray(pixels.transpose(0, 2, 3, 1)) if reading_of(card).input_layout == "nhwc" else pixels


def open_graph(file: ModelFile, settings: Settings) -> Adapter:
    """Any graph with one input, on the first CPU runtime that is installed."""
    runtime = registry.installed_onnx_runtimes()[0]
    try:
        return runtime.open(file, settings)
    except AdsError:
        raise
    except Exception as error:  # Each runtime has error types of its own.
        fix = "Check the file" if runtime.name == "onnxruntime" else "Install onnxruntime, which has more operators"
        raise UnavailableError(f"{runtime.name} cannot open {file.path} ({first_line(error)}). {fix}.") from error


def open_reference(file: ModelFile, settings: Settings) -> "Untouched":
    path = file.source_graph()
    return Untouched(ModelFile(path, file.card, files.read_bytes(path)), settings)


class Untouched:
    def __init__(self, file: ModelFile, settings: Settings) -> None:
        self._card, self._graph = file.card, open_graph(file, settings)

    def run(self, frames_bgr: NDArray[np.uint8], *more: NDArray[Any]) -> Outputs:
        spec, logits = self._card.input, self._logits(self._graph.run(graph_input(frames_bgr[0], self._card)))
        mask = resize_nearest(logits.argmax(axis=0).astype(np.uint8), spec.frame_size)
        outputs = {MASK: mask[None], FINITE: np.array([np.isfinite(logits).all()])}
        if self._card.scores and outputs[FINITE][0]:
            shares = np.exp(logits - logits.max(axis=0))
            shares /= shares.sum(axis=0)
            outputs[PROBABILITIES] = shares[None]
            outputs[CONFIDENCE] = resize_nearest(shares.max(axis=0), spec.frame_size)[None]
        return outputs

    def _logits(self, outputs: Outputs) -> NDArray[np.float32]:
        own, spec = reading_of(self._card), self._card.input
        scores = (next(iter(outputs.values())) if own.output is None else outputs[own.output]).astype(np.float32)
        planes = (
            scores if scores.ndim == 3 else scores[0].transpose(2, 0, 1) if own.output_layout == "nhwc" else scores[0]
        )
        planes = np.array([cv2.resize(plane, spec.padded_size, interpolation=cv2.INTER_LINEAR) for plane in planes])
        planes = planes[:, : spec.size.height, : spec.size.width]
        if len(planes) == 1:
            planes = np.concatenate([1 - planes if own.values == "probabilities" else np.zeros_like(planes), planes])
        return np.log(planes.clip(min=MIN_PROBABILITY)) if own.values == "probabilities" else planes

    def in_use(self) -> InUse:
        return self._graph.in_use()

    def close(self) -> None:
        self._graph.close()
