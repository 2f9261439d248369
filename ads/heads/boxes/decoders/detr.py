"""The decoder `detr` (Carion et al., 2020). A row has a query's logits, then its centre and size as fractions.

With a softmax, the last logit means no object, and a query gives its best class only. Deformable DETR and RT-DETR
have a sigmoid for each class in its place. None of them needs suppression.
"""

from typing import TYPE_CHECKING

import numpy as np

from ads.datasets.known import COCO, COCO_91
from ads.heads.boxes.decoders import centred
from ads.heads.boxes.decoders.decoder import Decoder, are_scores, slice_columns
from ads.heads.head import AmbiguousError, Array, MisfitError
from ads.spec.detector import Detector, Reading
from ads.spec.stated_input import NORMALISATIONS, StatedInput

if TYPE_CHECKING:
    import onnx_ir as ir

    from ads.graph.builder import Builder


_USUAL_SIGMOID_LOGIT = -1


class Detr(Decoder):
    usual_input = StatedInput(channels="rgb", resize="stretch").over(NORMALISATIONS["imagenet"])
    needs_suppression = False

    @classmethod
    def input_for(cls, reading: Reading) -> StatedInput:
        """Deformable DETR takes ImageNet's mean and std, and RT-DETR takes none."""
        return StatedInput(channels="rgb", resize="stretch") if reading.activation == "sigmoid" else cls.usual_input

    @property
    def row_width(self) -> int:
        return self.classes + (4 if self.reading.activation == "sigmoid" else 5)

    def needs(self) -> str:
        words = f"logits of the shape (1, N, {self.row_width - 4}), and then boxes of (1, N, 4)"
        if self.classes == len(COCO.labels):
            words += f". For a model that has COCO's {len(COCO_91.labels)} ids, give the labels {COCO_91.name}"
        return words

    def fits_width(self, width: int) -> bool:
        return width == self.row_width or (self.reading.activation is None and width == self.classes + 4)

    def recognise(self, rows: Array) -> Detector:
        if not are_scores(rows[..., -4:]):
            raise MisfitError("After its logits it must return boxes as fractions from 0 to 1")
        if rows.shape[2] != self.row_width:
            raise AmbiguousError(
                f"It has {self.classes} logits for as many labels. If the last one means no object, take it out of "
                'the labels. If each class has a sigmoid of its own, as in RT-DETR, write activation = "sigmoid".'
            )
        logits = rows[0, :, :-4]
        if logits.min() >= 0 and np.allclose(logits.sum(axis=1), 1, atol=0.01):
            raise MisfitError("It must return logits, and these are probabilities")
        # Most queries find nothing. Under a softmax their last logit wins, and under sigmoids all theirs are low.
        last_never_wins = (logits.argmax(axis=1) < self.classes).all()
        if self.reading.activation is None and last_never_wins and np.median(logits.max(axis=1)) < _USUAL_SIGMOID_LOGIT:
            raise AmbiguousError(
                'Its last logit may mean no object, or be a class. Write activation = "softmax" for the first. For the '
                'second, write activation = "sigmoid", and give a label for each logit, with N/A for an unused one.'
            )
        return self.detector.with_reading(activation=self.reading.activation or "softmax")

    def in_graph(self, build: "Builder", rows: "ir.Value") -> tuple["ir.Value", "ir.Value"]:
        end = self.row_width
        logits = slice_columns(build, rows, 0, end - 4)
        size = np.array(self.size, np.float32)
        centres = build("Mul", slice_columns(build, rows, end - 4, end - 2), size)
        sides = build("Mul", slice_columns(build, rows, end - 2, end), size)
        corners = centred.corners_in_graph(build, centres, sides)
        if self.reading.activation == "sigmoid":
            return corners, build("Sigmoid", logits)
        shares = slice_columns(build, build("Softmax", logits, axis=2), 0, self.classes)
        is_best = build("Equal", build("ArgMax", shares, axis=2, keepdims=1), np.arange(self.classes))
        return corners, build("Where", is_best, shares, np.float32(0))

    def in_numpy(self, rows: Array) -> tuple[Array, Array]:
        logits = rows[..., :-4]
        corners = centred.corners_in_numpy(rows[..., -4:-2], rows[..., -2:]) * np.tile(self.size, 2)
        if self.reading.activation == "sigmoid":
            return corners, np.exp(-np.logaddexp(0, -logits))
        shares = np.exp(logits - np.logaddexp.reduce(logits, axis=2, keepdims=True))[..., :-1]
        best = shares.argmax(axis=2, keepdims=True)
        scores = np.zeros_like(shares)
        np.put_along_axis(scores, best, np.take_along_axis(shares, best, axis=2), axis=2)
        return corners, scores
