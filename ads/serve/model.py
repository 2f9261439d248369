"""A loaded model: what the vehicle calls, and what `ads bench` times."""

import os
import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ads.artifact.self_test import SelfTest
from ads.base.errors import InferenceError, NonFiniteError, SelfTestError, first_line
from ads.heads.boxes.result import Detections
from ads.heads.mask.crf import refine
from ads.heads.mask.result import Segmentation
from ads.imaging.images import Frame, fit_frame, require_frame, size_of
from ads.runtimes.adapter import FINITE, Adapter
from ads.serve.stream import Keep, Stream
from ads.spec.card import Card, Task
from ads.system import forking

_RESULTS: dict[Task, type[Segmentation] | type[Detections]] = {"segmentation": Segmentation, "detection": Detections}


def further_inputs(card: Card) -> list[NDArray[np.float32]]:
    """What the graph takes besides the frame."""
    return (
        [np.array([card.detector.score_threshold], np.float32)] if card.detector and card.detector.nms_in_graph else []
    )


class Model:
    """Made by `ads.load`. Several threads may share one, and their frames then run in turn."""

    def __init__(
        self, adapter: Adapter, card: Card, runtime: str, self_test: SelfTest | None = None, crf: bool = False
    ) -> None:
        self.card = card
        self.runtime = runtime
        self.in_use = adapter.in_use()
        self._adapter: Adapter | None = adapter
        self._self_test = self_test
        self._crf = crf
        self._lock = threading.Lock()
        self._process = os.getpid()
        forking.never_free_in_a_child(self)

    def predict(self, frame_bgr: Frame) -> Any:
        """From a uint8 frame of shape H x W x 3, in BGR order and of any size, to a `Segmentation` or `Detections`."""
        return self._answer(frame_bgr, self.card, self._crf)

    def _answer(self, frame_bgr: Frame, card: Card, crf: bool) -> Segmentation | Detections:
        require_frame(frame_bgr)
        forking.require_process(self._process)
        batch = fit_frame(np.ascontiguousarray(frame_bgr), card.input)[None]
        with self._lock:
            if self._adapter is None:
                raise InferenceError("This model is closed. Call ads.load again.")
            try:
                outputs = self._adapter.run(batch, *further_inputs(card))
            except Exception as error:  # Each runtime has error types of its own.
                raise InferenceError(f"{self.runtime} failed on this frame: {first_line(error)}.") from error
        if not outputs[FINITE][0]:
            raise NonFiniteError(f"The network's scores hold NaN or infinity on {self.runtime}. Check its weights.")
        outputs = refine(batch[0], outputs) if crf else outputs
        return _RESULTS[card.task].from_outputs(outputs, card, size_of(frame_bgr))

    def stream(self, frames: Iterable[Frame], keep: Keep = "all") -> Stream:
        """Results for `frames`, which another thread reads meanwhile.

        With `all`, every frame in order. With `newest`, always the latest, as a live camera needs.
        """
        return Stream(self.predict, frames, keep)

    def self_test(self) -> None:
        """Raise `SelfTestError` unless the file's test frame gets its expected answer. Safe at any time."""
        test = self._self_test
        assert test is not None, "Every published file has one."
        card = self.card.with_score_threshold(test.score_threshold)
        agreement = test.agreement(self._answer(test.frame(card.input.frame_size), card, crf=False))
        if agreement < test.min_agreement:
            raise SelfTestError(
                f"The self-test failed: on {self.runtime} {self.in_use.version} ({self.in_use.device}, "
                f"{self.in_use.precision}), {agreement:.2%} of the test frame's answer is right, and "
                f"{test.min_agreement:.2%} must be. Use another runtime, device or variant; `ads bench` compares them."
            )

    def close(self) -> None:
        """Wait for a running frame, then free the runtime's memory and threads."""
        if os.getpid() != self._process:
            return
        with self._lock:
            adapter, self._adapter = self._adapter, None
            if adapter is not None:
                adapter.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
