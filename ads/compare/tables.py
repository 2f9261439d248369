"""A comparison as rows of text, for the terminal and the page alike."""

from collections.abc import Sequence
from dataclasses import dataclass

from ads.base.text import counted, points_gained, some_of
from ads.compare.changes import LABELS
from ads.compare.report import Changes, Comparison, Estimate, HeadComparison, Resampled, Scores, SetAccuracy, Tilt

LEGEND = (
    "Accuracy is in percent and changes in points, with any 95% intervals in brackets. * marks a change whose interval "
    "excludes zero. A change of the mean is over the labelled classes that both models have."
)


@dataclass(frozen=True)
class Cell:
    text: str
    interval: str = ""
    direction: int = 0
    """1 or -1 for a change whose interval excludes zero."""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.text, self.interval, "*" if self.direction else "")))


Row = tuple[str, list[Cell]]
"""A title, a cell for each model, and then one for each later model's change."""


def headings(report: Comparison) -> list[str]:
    names = [model.name for model in report.models]
    return [*names, *(f"change to {name}" for name in names[1:])]


def run_rows(report: Comparison) -> list[Row]:
    models = report.models
    blanks = [Cell("")] * (len(models) - 1)
    times = [Cell(f"{model.latency_ms.p50:.2f}") for model in models]
    rows = [
        ("variant", [*(Cell(model.variant) for model in models), *blanks]),
        ("input", [*(Cell(model.input_size) for model in models), *blanks]),
        ("latency p50, ms", [*times, *(Cell(f"{model.latency_ratio:.2f} times") for model in models[1:])]),
    ]
    missed = [Cell(f"{model.deadlines.missed} of {model.deadlines.frames}") for model in models if model.deadlines]
    if missed:
        rows.append(("missed deadlines", [*missed, *blanks]))
    return rows


def class_rows(report: Comparison, head: HeadComparison) -> list[Row]:
    """Return the mean, and then each class that has labels."""
    if head.accuracy is None:
        return []
    accuracy = head.accuracy
    names = [name for scores in accuracy.scores.values() for name, score in scores.classes.items() if score]
    rows = [(f"  {name}", _cells(report, accuracy, name)) for name in dict.fromkeys(names)]
    return [(head.mean, _cells(report, accuracy, None)), *rows]


def slice_rows(report: Comparison, head: HeadComparison) -> list[Row]:
    """A slice that has all the frames would only repeat the mean."""
    return [
        (f"{head.mean}, {name} ({counted(accuracy.frames, 'frame')})", _cells(report, accuracy, None))
        for name, accuracy in head.slices.items()
        if head.accuracy is not None and accuracy.frames < head.accuracy.frames
    ]


def resampled_in_words(resampled: Resampled) -> str:
    endings = {"block": " of consecutive frames"}
    words = ", ".join(counted(count, unit) + endings.get(unit, "") for unit, count in resampled.units.items())
    return words if resampled.groups == sum(resampled.units.values()) else f"{words}, in {resampled.groups} groups"


def changes_in_words(model: str, changes: Changes) -> list[str]:
    lost = changes.lost
    gained = changes.gained
    if changes.against == LABELS:
        return [
            f"{model} is worse on {_frames(lost)}, and loses {_objects(lost)}.",
            f"{model} is better on {_frames(gained)}, and gains {_objects(gained)}.",
        ]
    return [
        f"{model} differs from the first model on {_frames(lost)}.",
        f"{model} lacks {_objects(lost)} that the first model has, and adds {_objects(gained)}.",
    ]


def _frames(tilt: Tilt) -> str:
    return _with_examples(counted(tilt.frames, "frame"), [each.frame for each in tilt.listed_frames[:1]], "most on ")


def _objects(tilt: Tilt) -> str:
    by_class = [f"{count} {name}" for name, count in tilt.objects.items()]
    return _with_examples(counted(sum(tilt.objects.values()), "object"), by_class)


def _with_examples(text: str, examples: Sequence[str], prefix: str = "") -> str:
    return f"{text} ({prefix}{some_of(examples, 5)})" if examples else text


def _cells(report: Comparison, accuracy: SetAccuracy, class_name: str | None) -> list[Cell]:
    """Return the cells of one class, or without one those of the mean."""

    def estimate_in(scores: Scores | None) -> Estimate | None:
        if scores is None:
            return None
        return scores.overall if class_name is None else scores.classes.get(class_name)

    cells = [_score_cell(estimate_in(accuracy.scores.get(model.name))) for model in report.models]
    return cells + [_change_cell(estimate_in(accuracy.differences.get(model.name))) for model in report.models[1:]]


def _score_cell(estimate: Estimate | None) -> Cell:
    if estimate is None:
        return Cell("absent")
    text = f"{100 * estimate.value:.2f}"
    if estimate.low is None or estimate.high is None:
        return Cell(text)
    return Cell(text, f"[{100 * estimate.low:.1f}, {100 * estimate.high:.1f}]")


def _change_cell(estimate: Estimate | None) -> Cell:
    if estimate is None:
        return Cell("-")
    text = points_gained(-estimate.value)
    if estimate.low is None or estimate.high is None:
        return Cell(text)
    direction = 0
    if estimate.excludes_zero:
        direction = 1 if estimate.value > 0 else -1
    return Cell(text, f"[{points_gained(-estimate.low)}, {points_gained(-estimate.high)}]", direction)
