"""How well a head answers on labelled frames, in terms that hold for every kind."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar


@dataclass(frozen=True)
class Metric:
    """What a kind's accuracy is measured in. The gate makes its keys from this."""

    name: str
    """The score of one class, such as "IoU"."""
    mean: str
    """The mean over the classes, such as "mIoU"."""
    min_labels: int
    """The labelled pixels or boxes that a class needs to be judged. With fewer, a few objects decide its score."""
    floors: Mapping[str, str]
    """The titles of the members of `Accuracy` that a gate file can bound, each with a key `min_MEMBER`."""
    class_floors: Mapping[str, str]
    """The same, for the members that have a figure for each class."""

    @property
    def drop_option(self) -> str:
        """The option of export, and the key of a description, that bounds what INT8 may cost in the mean."""
        return f"max_{self.mean.lower()}_drop"


class Accuracy(ABC):
    """Each kind has a dataclass of this. Its fields are the keys of the report, and `kind` is one of them."""

    metric: ClassVar[Metric]

    if TYPE_CHECKING:

        def __getattr__(self, key: str) -> Any: ...

    @property
    @abstractmethod
    def overall(self) -> float: ...

    @property
    @abstractmethod
    def by_class(self) -> dict[str, float | None]: ...

    @property
    @abstractmethod
    def counts(self) -> dict[str, int]:
        """The labelled pixels or boxes of each class."""

    def summary(self) -> dict[str, float]:
        """Return the figures that say most, by title."""
        return {title: getattr(self, member) for member, title in self.metric.floors.items()}

    def figures(self) -> dict[str, float | None]:
        """Return all that a report's table shows, by title."""
        return {**self.summary()}

    def class_remark(self, name: str) -> str:
        """Return what a table shows beside a class's score."""
        return ""


@dataclass(frozen=True, kw_only=True)
class Schema1Accuracy(Accuracy):
    """Schema 1 gives every report the keys of both masks and boxes. Those of the other kind are null or empty."""

    kind: str
    miou: float | None = None
    pixel_accuracy: float | None = None
    mean_class_accuracy: float | None = None
    class_iou: dict[str, float | None] = field(default_factory=dict)
    """None for a class that is neither labelled nor predicted."""
    class_pixels: dict[str, int] = field(default_factory=dict)
    ap: float | None = None
    ap50: float | None = None
    class_ap: dict[str, float | None] = field(default_factory=dict)
    class_ap50: dict[str, float | None] = field(default_factory=dict)
    class_precision: dict[str, float | None] = field(default_factory=dict)
    """The share of the boxes found that overlap a labelled one by half."""
    class_boxes: dict[str, int] = field(default_factory=dict)
    recall_by_size: dict[str, float | None] = field(default_factory=dict)
