"""Serves several cameras with one budget of threads."""

import copy
import os
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from ads.base.errors import CameraError, FrameError, InferenceError, InputError
from ads.serve.intake import Arrival, Bell, Intake, Keep, stop_all
from ads.serve.model import Model
from ads.system.forking import require_process

State = Literal["running", "stalled", "faulty", "failed", "ended"]

_CHECKS_PER_STALL = 4


@dataclass(frozen=True)
class CameraStatus:
    """How one camera of a rig is doing."""

    camera: str
    state: State
    """It is "stalled" while no frame comes, "faulty" while its frames are refused, and "failed" once it has raised."""
    received: int
    dropped: int
    """The frames that a newer one replaced before they could run."""
    silent_s: float
    """The time since its last frame."""
    error: BaseException | None
    """Why it is faulty, or has failed."""


OnStatus = Callable[[CameraStatus], None]


@dataclass
class _Camera:
    name: str
    intake: Intake
    models: Sequence[Model]
    refusal: FrameError | None = None
    """Why its last frame was refused."""
    refused_by: Model | None = None
    """The model that refused it. An answer from another of the camera's models does not clear the refusal."""
    reported: State = "running"
    """The state that `on_status` was last given."""


class Rig(Iterator[Any]):
    """Made by `ads.open_rig`. Loop over it for the results of all its cameras.

    Frames run one at a time, in the thread that loops, so the models never use more threads than one of them has.
    The cameras take turns, and one with no frame waiting is passed over.
    """

    def __init__(
        self,
        cameras: Mapping[str, Iterable[Any] | None],
        models: Mapping[str, Sequence[Model]],
        keep: Keep = "newest",
        stall_s: float = 1.0,
        on_status: OnStatus | None = None,
        owned: Sequence[Model] = (),
    ) -> None:
        """`owned` are the models that are closed with the rig."""
        self.models = models
        """The models of each camera, by the camera's name."""
        self._stall_s = stall_s
        self._on_status = on_status
        self._process = os.getpid()
        self._bell = Bell()
        self._cameras = {
            name: _Camera(name, Intake(frames, keep, self._bell), models[name]) for name, frames in cameras.items()
        }
        intakes = [camera.intake for camera in self._cameras.values()]
        if keep == "all" and not all(intake.has_source for intake in intakes):
            raise InputError("Frames that are handed to `put` cannot be held back. Leave out `keep`.")
        self._turns = deque(self._cameras.values())
        self._to_run: deque[tuple[_Camera, Model, Arrival]] = deque()
        """The frame whose turn it is, once for each model that has yet to run it."""
        self._has_raised = False
        # It runs once: at `close`, or when the rig is no longer referred to. It is `alive` until then.
        self._stop = weakref.finalize(self, _shut_down, intakes, owned)
        for intake in intakes:
            intake.start()

    def put(self, camera: str, frame: Any, timestamp: Any = None) -> None:
        """Hand in a frame of a camera that was given as None, as from a driver's callback. It never waits."""
        if camera not in self._cameras or self._cameras[camera].intake.has_source:
            raise InputError(f"This rig has no camera {camera!r} that takes frames by `put`. Give it as None.")
        self._cameras[camera].intake.put(frame, timestamp)

    def status(self) -> dict[str, CameraStatus]:
        """Return each camera's status. Any thread may call it."""
        return {name: self._status_of(camera) for name, camera in self._cameras.items()}

    def __next__(self) -> Any:
        require_process(self._process)
        while self._stop.alive:
            # This is read before a frame is taken, or a last frame that arrives between the two would be lost.
            had_ended = all(each.intake.has_ended for each in self._cameras.values())
            if not self._to_run:
                self._report_changes()
                self._take_a_frame()
            if self._to_run:
                camera, model, arrival = self._to_run.popleft()
                result = self._run(camera, model, arrival)
                if result is not None:
                    return result
            elif had_ended:
                if self._stop.alive:  # Closing ends the intakes too, and a closed rig reports nothing.
                    self._report_changes()
                    self._raise_for_failures()
                break
            else:
                self._bell.wait(self._stall_s / _CHECKS_PER_STALL)
        raise StopIteration

    def _take_a_frame(self) -> None:
        """Queue one frame of the next camera in turn that has a frame waiting."""
        for _ in range(len(self._turns)):
            camera = self._turns[0]
            self._turns.rotate(-1)
            arrival = camera.intake.take()
            if arrival is not None:
                # Each result has a frame of its own, since the caller may paint on one before the next model runs.
                arrivals = [arrival, *(replace(arrival, frame=copy.copy(arrival.frame)) for _ in camera.models[1:])]
                self._to_run.extend((camera, model, own) for model, own in zip(camera.models, arrivals, strict=True))
                return

    def _run(self, camera: _Camera, model: Model, arrival: Arrival) -> Any:
        """Return the model's result, or None if it refuses the frame or the rig has been closed meanwhile."""
        try:
            result = model.answer(arrival, camera.name)
        except FrameError as error:
            camera.refusal = error
            camera.refused_by = model
            return None
        except InferenceError as error:
            if self._stop.alive:
                raise type(error)(f"camera {camera.name}: {error}") from error
            return None
        if camera.refused_by is model:
            camera.refusal = None
        return result

    def _status_of(self, camera: _Camera) -> CameraStatus:
        # Other threads change these. Each is read once, so that the state and its error always belong together.
        # The end is read first, because the reader stores its error before it marks the end.
        intake = camera.intake
        has_ended = intake.has_ended
        error = intake.error
        refusal = camera.refusal
        silent_s = time.perf_counter() - intake.last_arrival_s

        state: State
        if error is not None:
            state = "failed"
        elif refusal is not None:
            state = "faulty"
            error = refusal
        elif has_ended and intake.is_empty:
            state = "ended"
        elif silent_s > self._stall_s and intake.is_empty:
            state = "stalled"
        else:
            state = "running"
        return CameraStatus(camera.name, state, intake.received, intake.dropped, silent_s, error)

    def _report_changes(self) -> None:
        if self._on_status is None:
            return
        for camera in self._cameras.values():
            status = self._status_of(camera)
            if status.state != camera.reported:
                camera.reported = status.state
                self._on_status(status)

    def _raise_for_failures(self) -> None:
        """Raise `CameraError` once if cameras are failed or faulty, unless `on_status` has already been told."""
        if self._on_status is not None or self._has_raised:
            return
        errors = {name: status.error for name, status in self.status().items() if status.error is not None}
        if not errors:
            return
        self._has_raised = True
        causes = "; ".join(f"{name} with {type(error).__name__}: {error}" for name, error in errors.items())
        first_error = next(iter(errors.values()))
        raise CameraError(f"No camera is left. These failed: {causes}") from first_error

    def close(self) -> None:
        """End the loop, stop reading, and close the models that the rig loaded.

        Any thread or signal handler may call it, at any moment.
        """
        self._stop()

    def __enter__(self) -> "Rig":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _shut_down(intakes: Sequence[Intake], models: Sequence[Model]) -> None:
    stop_all(intakes)
    for model in models:
        model.close()
