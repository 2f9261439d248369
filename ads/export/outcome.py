"""What an export returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ads.artifact.model_file import ModelFile
from ads.base.errors import CheckFailedError
from ads.heads.accuracy import Accuracy
from ads.heads.parity import Parity


@dataclass
class ExportReport:
    files: dict[str, ModelFile] = field(default_factory=dict)
    """By variant."""
    reference: str = ""
    """What the files were checked against."""
    checked_on: str = ""
    parity: dict[str, dict[str, dict[str, Parity]]] = field(default_factory=dict)
    """By variant, runtime and head. INT8 is judged by its accuracy instead, which its card records."""
    int8_latency_ms: dict[str, tuple[float, float]] = field(default_factory=dict)
    """FP32's and INT8's, by runtime."""
    compression_ms: tuple[float, ...] = ()
    """FP32's and the compressed file's, on the runtime that it was made for."""
    candidates_ms: dict[str, float] = field(default_factory=dict)
    """The median time of each file that the compressed one was chosen from, by its name."""
    compressed_p99_ms: float | None = None
    """It is measured if there is a deadline."""
    trade_off: Path | None = None
    """A plot of the time and the accuracy of all that compression tried."""
    input_is_described: bool = False
    """The user described the model's input, and parity cannot show whether they were right."""
    accuracy: dict[str, Accuracy] = field(default_factory=dict)
    """For such a model, that of each head that has labels."""
    preview: Path | None = None
    """A picture of the model's answer on some of the user's frames."""
    notes: list[str] = field(default_factory=list)
    refusals: dict[str, str] = field(default_factory=dict)
    """Why a variant that was asked for is missing. The others are sound, and were written."""

    def note_renamed(self, paths: Iterable[Path]) -> None:
        self.notes += [
            f"Renamed an earlier file to {path}, since it does not belong with this export." for path in paths
        ]


class Exported(dict[str, Path]):
    """The paths of the files by variant. `report` has what was measured, and the notes."""

    def __init__(self, report: ExportReport) -> None:
        super().__init__({variant: file.path for variant, file in report.files.items()})
        self.report = report


class VariantRefusedError(CheckFailedError):
    """A lossy variant missed its limits. `exported` has the other files, which are sound and were written."""

    exported: Exported
