"""What the harness and a worker process tell each other, as lines of JSON."""

from dataclasses import dataclass

import msgspec

from ads.datasets.class_map import ClassMap
from ads.datasets.label_choice import LabelChoice
from ads.measure.evaluate import Measurement
from ads.measure.worst_frames import WorstFrame
from ads.runtimes.adapter import InUse, Settings


@dataclass(frozen=True)
class Workload:
    """The frames, named so that each process can open them for itself."""

    data: str | None
    split: str | None
    frames: int | None
    width: int
    height: int
    choice: LabelChoice


@dataclass(frozen=True)
class Reference:
    """A model file to run, or else masks saved earlier."""

    description: str
    path: str
    sha256: str | None = None
    kind: str | None = None
    """For what the export folder keeps, "torch" or "graph". For another file, its runtime. None for masks."""


class Record(msgspec.Struct, tag=True):
    """Write the reference's masks."""


class Measure(msgspec.Struct, tag=True):
    class_map: ClassMap | None
    fps: float | None
    timed_frames: int | None
    crf: bool = False


class Explain(msgspec.Struct, tag=True):
    """Look for the cause of a mismatch."""

    frame_index: int


@dataclass(frozen=True)
class Job:
    task: Record | Measure | Explain
    workload: Workload
    settings: Settings
    factory: str | None
    score_threshold: float | None
    reference: Reference | None = None
    masks: str | None = None
    """The folder of the reference's masks."""
    file: str = ""
    runtime: str = ""


class Advanced(msgspec.Struct, tag=True):
    fraction: float


class Measured(msgspec.Struct, tag=True):
    in_use: InUse
    load_ms: float
    measurement: Measurement
    peak_memory_mb: float | None
    worst_frames: list[WorstFrame]
    integer_convolutions: int | None
    self_test_failure: str | None


class Done(msgspec.Struct, tag=True):
    cause: str | None = None


class Failed(msgspec.Struct, tag=True):
    kind: str
    """The name of the error's class, or "Crash"."""
    message: str


Outcome = Measured | Done | Failed
Message = Advanced | Outcome
