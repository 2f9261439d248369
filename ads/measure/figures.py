"""What is measured of one head on a set of frames. These classes are part of the JSON report, key for key."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ads.heads.accuracy import Accuracy
from ads.heads.comparison import Mismatch
from ads.heads.parity import Parity
from ads.measure.budget import Cost


@dataclass(frozen=True)
class Objects:
    """Against the reference."""

    lost: dict[str, int]
    """Whole objects by class, however sure the reference is of them."""
    phantoms: dict[str, int]
    sure: dict[str, int]
    """How many mismatches of each type the reference is sure of."""
    listed: list[Mismatch]
    """The worst of each type, with their frames."""
    emptied_frames: int
    first_emptied_frames: list[str]
    sure_margin: float
    min_area: float
    changed_margin: float | None
    """The reference's margin below which nearly all changes lay. None if it has no margins."""


@dataclass(frozen=True)
class Offset:
    """The candidate's mean signed error."""

    mean: float
    count: int
    worst_frame_mean: float
    worst_frame_count: int
    worst_frame: str


def judged_offsets(offsets: Mapping[str, Offset], min_of_a_class: int) -> Iterator[tuple[str, str, Offset]]:
    """Yield what each offset measures, any class that it is of, and itself. A class that barely shows is left out."""
    for name, offset in offsets.items():
        measure, _, class_name = name.partition(".")
        if not class_name or offset.count >= min_of_a_class:
            yield measure, class_name, offset


@dataclass(frozen=True)
class Motion:
    """How the answers change from one frame to the next."""

    flicker: float | None
    """The share that changes beyond what does in the reference. None if no two frames are consecutive."""
    late_frames: int
    """Those whose answer is nearer to the reference's for the frame before."""
    timely_frames: int


@dataclass(frozen=True)
class Recall:
    found: int
    labelled: int


@dataclass(frozen=True, kw_only=True)
class HeadFigures:
    frames: int = 0
    labelled_frames: int = 0
    pixels_sha256: str | None = None
    """Of the frames that have this head's labels, or of all if none has. Their order does not matter."""
    labels_sha256: str | None = None
    score_threshold: float | None = None
    accuracy: Accuracy | None = None
    reference_accuracy: Accuracy | None = None
    stand_in_accuracy: Accuracy | None = None
    """For a lossy file on frames without labels: against what the reference is fairly sure of."""
    accuracy_drop: Cost | None = None
    """Against the reference."""
    stand_in_drop: Cost | None = None
    """What `stand_in_accuracy` falls short of the reference's own."""
    baseline_drop: Cost | None = None
    object_recall: dict[str, dict[str, Recall]] = field(default_factory=dict)
    """By class and by size."""
    parity: Parity | None = None
    parity_beyond_ties: Parity | None = None
    """None if the reference does not tell near-ties."""
    sure_parity: Parity | None = None
    """Over what the reference is sure of."""
    objects: Objects | None = None
    offsets: dict[str, Offset] = field(default_factory=dict)
    motion: Motion | None = None

    @property
    def near_ties(self) -> float | None:
        """The share of all pixels or boxes that differ only by taking the other side of a near-tie."""
        if self.parity is None or self.parity_beyond_ties is None:
            return None
        return self.parity_beyond_ties.agreement - self.parity.agreement
