"""The mask head in the ONNX graph: from the logits to the mask, the flag `finite` and the scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from ads.artifact.tensors import FINITE
from ads.base.errors import InputError
from ads.graph.builder import Builder, finite_flag, input_of, made_by, shape_of, typed
from ads.graph.rewrites.rewrite import Rewrite
from ads.heads.head import MIN_PROBABILITY
from ads.heads.mask.cheap_argmax import CheapArgmax
from ads.heads.mask.result import CONFIDENCE, MASK, PROBABILITIES
from ads.heads.mask.settings import MaskSettings
from ads.spec.frame import Input

_FLOAT = ir.DataType.FLOAT


@dataclass(frozen=True)
class MaskGraph:
    spec: Input
    classes: int
    settings: MaskSettings
    with_scores: bool
    mask_name: str
    """The full name of the graph's output."""

    @property
    def _logits_shape(self) -> tuple[int, ...]:
        return 1, self.classes, self.spec.padded_size.height, self.spec.padded_size.width

    def read(self, build: Builder, outputs: Sequence[ir.Value]) -> ir.Value:
        scores = outputs[0]
        shape = shape_of(scores)
        if scores.dtype != _FLOAT:
            scores = build("Cast", scores, to=_FLOAT)
        if len(shape) == 3:
            scores = build("Unsqueeze", scores, [1])
            shape = (1, *shape)
        elif self.settings.layout == "hwc":
            scores = build("Transpose", scores, perm=[0, 3, 1, 2])
            shape = (1, shape[3], *shape[1:3])
        if shape[2:] != self._logits_shape[2:]:
            sizes = [*shape[:2], *self._logits_shape[2:]]
            rule = "align_corners" if self.settings.align_corners else "half_pixel"
            scores = build("Resize", scores, None, None, sizes, mode="linear", coordinate_transformation_mode=rule)
        are_shares = self.settings.values == "probabilities"
        if shape[1] == 1:
            first_class = build("Sub", np.float32(1), scores) if are_shares else build("Mul", scores, np.float32(0))
            scores = build("Concat", first_class, scores, axis=1)
        if are_shares:
            scores = build("Log", build("Max", scores, np.float32(MIN_PROBABILITY)))
        return typed(scores, _FLOAT, self._logits_shape)

    def tail(self, build: Builder, logits: ir.Value) -> dict[str, ir.Value]:
        if shape_of(logits) != self._logits_shape:
            raise InputError(
                f"The network returns {shape_of(logits)}, but its card calls for logits of {self._logits_shape}. "
                "Check its classes and its stride."
            )
        plane = [1, self.spec.frame_size.height, self.spec.frame_size.width]
        winners = build("ArgMax", build("Transpose", logits, perm=[0, 2, 3, 1]), axis=3, keepdims=0)
        # TensorRT makes uint8 only from floats, and only as a graph's last step.
        class_ids = self._at_frame_size(build, build("Cast", build("Unsqueeze", winners, [1]), to=_FLOAT))
        resize = made_by(logits, "Resize")  # The scores before upsampling are fewer, and say the same.
        outputs = {
            MASK: typed(build("Cast", class_ids, to=ir.DataType.UINT8), ir.DataType.UINT8, plane),
            FINITE: finite_flag(build, input_of(resize) if resize else logits, axis=1, rank=4),
        }
        if self.with_scores:
            shares = build("Softmax", logits, axis=1)
            confidence = self._at_frame_size(build, build("ReduceMax", shares, [1], keepdims=1))
            outputs[CONFIDENCE] = typed(confidence, _FLOAT, plane)
            shape = [1, self.classes, self.spec.size.height, self.spec.size.width]
            outputs[PROBABILITIES] = typed(self._without_padding(build, shares), _FLOAT, shape)
        return outputs

    def rewrites(self) -> Mapping[str, Rewrite]:
        return {"tail": CheapArgmax(self.mask_name)}

    def _without_padding(self, build: Builder, planes: ir.Value) -> ir.Value:
        return build.fit(planes, self.spec.padded_size[::-1], (0, 0), self.spec.size[::-1])

    def _at_frame_size(self, build: Builder, plane: ir.Value) -> ir.Value:
        """Cut off the padding, and give each pixel of the camera the value under its centre."""
        plane = self._without_padding(build, plane)
        # Gather, because runtimes round a nearest-neighbour Resize differently.
        for axis, have, want in zip((3, 2), self.spec.size, self.spec.frame_size, strict=True):
            if have != want:
                plane = build("Gather", plane, ((np.arange(want) + 0.5) * have // want).astype(np.int64), axis=axis)
        return build("Squeeze", plane, [1])
