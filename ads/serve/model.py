"""A loaded model: what the vehicle calls, and what `ads bench` times."""

import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ads.artifact.self_test import CLASS_LIMITS_KEY, SelfTest
from ads.artifact.tensors import FINITE, Outputs
from ads.base.errors import InferenceError, NonFiniteError, SelfTestError, first_line
from ads.heads.head import Array, Expected, Head
from ads.heads.registry import Heads
from ads.heads.result import Prediction, Results
from ads.imaging.images import Frame, decode_png, fit_frame, require_frame, size_of, tiled
from ads.runtimes.adapter import Adapter
from ads.serve.stream import Keep, Stream
from ads.spec.precision import FP32, Precision
from ads.system import forking

_MOST_CLASSES_NAMED = 3


class Model:
    """Made by `ads.load`. Several threads may share one, and their frames then run in turn."""

    def __init__(
        self,
        adapter: Adapter,
        heads: Heads,
        runtime: str,
        self_test: SelfTest | None = None,
        asked_precision: Precision = FP32,
    ) -> None:
        self.heads = heads
        self.card = next(iter(heads.values())).card
        self.runtime = runtime
        self.in_use = adapter.in_use()
        self._adapter: Adapter | None = adapter
        self._self_test = self_test
        self._asked_precision = asked_precision
        self._lock = threading.Lock()
        self._process = os.getpid()
        forking.never_free_in_a_child(self)

    def predict(self, frame_bgr: Frame) -> Any:
        """Run the network once, and return what each of its heads answers.

        Args:
            frame_bgr: A uint8 array of the shape H x W x 3, in BGR order and of any size.

        Returns:
            For one head, a `Segmentation` or `Detections`. For several, `Results`. Index any by a head's name.

        Raises:
            FrameError: The frame has the wrong type or shape. The next frame works.
            InferenceError: The runtime failed, the model is closed, or a head's scores were not finite.
        """
        return self._predict(self.heads, frame_bgr)

    def predict_head(self, head: Head, frame_bgr: Frame) -> Any:
        """Return the result of one of this model's heads, which may be set up in another way than it was loaded."""
        return self._predict({**self.heads, head.name: head}, frame_bgr)[head.name]

    def _predict(self, heads: Heads, frame_bgr: Frame) -> Prediction:
        require_frame(frame_bgr)
        fitted_bgr = fit_frame(np.ascontiguousarray(frame_bgr), self.card.input)
        outputs = self._run(fitted_bgr, [array for head in heads.values() for array in head.further_inputs()])
        results = {}
        for name, head in heads.items():
            prefix = head.qualified("")
            own = {key.removeprefix(prefix): array for key, array in outputs.items() if key.startswith(prefix)}
            if not own[FINITE][0]:
                raise NonFiniteError(head.about(f"{head.why_not_finite()} on {self.runtime}. Check the model."))
            results[name] = head.decode(own, fitted_bgr, size_of(frame_bgr))
        return Results(results) if self.card.has_several_heads else results[name]

    def _run(self, fitted_bgr: Frame, further_inputs: Sequence[Array]) -> Outputs:
        forking.require_process(self._process)
        with self._lock:
            if self._adapter is None:
                raise InferenceError("This model is closed. Call ads.load again.")
            try:
                return self._adapter.run(fitted_bgr[None], *further_inputs)
            except Exception as error:  # Each runtime has error types of its own.
                raise InferenceError(f"{self.runtime} failed on this frame: {first_line(error)}.") from error

    def stream(self, frames: Iterable[Frame], keep: Keep = "all") -> Stream:
        """Return the results for `frames`, which another thread reads meanwhile.

        With `keep="all"` every frame runs, in order. With "newest" it is always the latest, as a live camera needs.
        """
        return Stream(self.predict, frames, keep)

    def self_test(self) -> None:
        """Raise `SelfTestError` unless each head gives its expected answer for the file's test frame.

        It is safe to call at any time.
        """
        test = self._self_test
        assert test is not None, "Every published file has one."
        heads = {name: head.for_self_test(test.heads[name]) for name, head in self.heads.items()}
        result = self._predict(heads, tiled(decode_png(test.tile_png), self.card.input.frame_size))
        for name, head in heads.items():
            misses = _self_test_misses(head, test.heads[name], result[name], self._asked_precision)
            if misses:
                miss = head.about("; ".join(misses))
                raise SelfTestError(
                    f"The self-test failed: on {self.runtime} {self.in_use.version} ({self.in_use.device}, "
                    f"{self.in_use.precision}), {miss}. Use another runtime, device or variant; "
                    "`ads bench` compares them."
                )

    def close(self) -> None:
        """Wait for a running frame, then free the runtime's memory and threads."""
        if os.getpid() != self._process:
            return
        with self._lock:
            adapter = self._adapter
            self._adapter = None
            if adapter is not None:
                adapter.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _self_test_misses(head: Head, expected: Expected, result: Any, precision: Precision) -> list[str]:
    """Say how a head's result misses the limit of its whole answer, and those of its classes."""
    misses = []
    agreement = head.self_test_agreement(expected, result)
    needed = expected["min_agreement"] * (1 - precision.self_test_slack)
    if agreement < needed:
        misses.append(f"{agreement:.2%} of the test frame's answer is right, and {needed:.2%} must be")
    if CLASS_LIMITS_KEY not in expected:
        return misses
    shares = head.self_test_class_agreement(expected, result)
    limits = np.multiply(expected[CLASS_LIMITS_KEY], 1 - precision.self_test_class_slack)
    lost = [
        f"{share:.0%} of the class {name} came back, and {limit:.0%} must"
        for name, share, limit in zip(head.labels.names, shares, limits, strict=True)
        if share < limit
    ]
    if len(lost) > _MOST_CLASSES_NAMED:
        lost[_MOST_CLASSES_NAMED:] = [f"{len(lost)} classes fall short in all"]
    return misses + lost
