"""From the outputs of a user's ONNX file to a decoder's rows, in NumPy. The exported graph shares no code with it."""

from collections.abc import Sequence

import numpy as np

from ads.heads.boxes.decoders.finished import COLUMNS, SCORE
from ads.heads.head import Array
from ads.spec.detector import Detector, Reading


def read_rows(outputs: Sequence[Array], detector: Detector) -> Array:
    reading = detector.how_read
    arrays = [output.astype(np.float32) for output in outputs]
    if reading.form == "finished":
        found = finished_rows(arrays, reading)
        best = found[np.argsort(-found[:, SCORE], kind="stable")[: detector.max_boxes]]
        return np.pad(best, ((0, detector.max_boxes - len(best)), (0, 0)))[None]
    if reading.form == "maps":
        return np.concatenate([array.reshape(*array.shape[:2], -1) for array in arrays], axis=2).swapaxes(1, 2)
    if reading.form == "transposed":
        return np.concatenate(arrays, axis=1).swapaxes(1, 2)
    return np.concatenate(arrays, axis=2)


def finished_rows(outputs: Sequence[Array], reading: Reading) -> Array:
    """Return detections x `COLUMNS`."""
    table = np.hstack([output.reshape(-1, width) for output, width in zip(outputs, reading.widths, strict=True)])
    return table[:, [reading.columns.index(name) for name in COLUMNS]]
