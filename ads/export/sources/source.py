"""What each source gives the export."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from ads.base.progress import Progress
from ads.datasets.dataset import Frames
from ads.export.quantise.plan import Range
from ads.export.quantise.targets import Target
from ads.export.request import Trainer
from ads.heads.head import Head
from ads.heads.parity import Parity
from ads.heads.registry import Heads
from ads.serve.model import Model
from ads.spec.card import Card


@dataclass(frozen=True)
class Calibrated:
    """A bare network in float, with the ranges that a calibrator chose. Other tensors get their full range."""

    network: ir.Model
    ranges: Mapping[str, Range]
    origin: str

    @classmethod
    def by_its_graph(cls, network: ir.Model) -> "Calibrated":
        """Leave all ranges to be measured on the graph."""
        return cls(network, {}, "the ONNX graph's ranges")


class Source(ABC):
    """A model that is ready for export, wherever it came from. The slow work waits until `graph` is asked for."""

    title: str
    """What the files are said to be checked against."""
    translator: str
    """The package that makes its graph."""
    can_fine_tune = False
    is_quantised = False
    """Another tool has made it an INT8 graph."""

    def __init__(self, card: Card, notes: Sequence[str], has_own_labels: bool, input_is_described: bool) -> None:
        self.card = card
        self.notes = notes
        self.has_own_labels = has_own_labels
        """It came with its classes."""
        self.input_is_described = input_is_described
        """The user, and not the model, said what its input is."""

    @property
    @abstractmethod
    def graph(self) -> ir.Model:
        """The bare network: from normalised pixels to each head's logits."""

    @property
    @abstractmethod
    def files(self) -> Mapping[str, bytes]:
        """The files that stay in the export folder as the reference, by name."""

    @abstractmethod
    def open_reference(self, heads: Heads) -> Model: ...

    @abstractmethod
    def explain_mismatch(self, head: Head, parity: Parity, frames: Frames) -> str:
        """Name the likely cause, and the fix."""

    def calibrate(self, frames: Frames, target: Target, progress: Progress) -> Calibrated:
        """A source may have a calibrator of its own."""
        return Calibrated.by_its_graph(self.graph)

    def fine_tune(self, target: Target, trainer: Trainer) -> Calibrated | None:
        """Return None if this source cannot be trained. Such a source refuses the request when it is opened."""
        return None
