"""The figures of a report as rows of text, one cell for each result. The terminal and the page both show them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ads.base.text import percent
from ads.bench.report import Result
from ads.heads.confusion import Accuracy, mean_of

Row = tuple[str, list[str]]

_STATES = ("ok", "FAIL", "error")


def accuracy_rows(results: Sequence[Result]) -> list[Row]:
    return [
        *_row("mIoU", results, "accuracy.miou"),
        *_row("pixel accuracy", results, "accuracy.pixel_accuracy"),
        *_row("mean class accuracy", results, "accuracy.mean_class_accuracy"),
        *_row("AP", results, "accuracy.ap"),
        *_row("AP50", results, "accuracy.ap50"),
        *(
            row
            for size in ("small", "medium", "large")
            for row in _row(f"recall, {size}", results, f"accuracy.recall_by_size.{size}")
        ),
        *_row("score threshold", results, "score_threshold", "{:g}".format),
        *_row(
            f"{mean_of(measure_of(results))} drop, points",
            results,
            "accuracy_drop.overall",
            lambda drop: f"{round(100 * drop, 2) + 0:.2f}",
        ),
    ]


def measure_of(results: Sequence[Result]) -> str:
    return next((result.accuracy.measure for result in results if result.accuracy), "IoU")


def class_rows(results: Sequence[Result]) -> list[Row]:
    """For a detector, each cell has the AP and then the precision."""
    accuracies = [result.accuracy for result in results]
    return [
        row
        for name in max((each.by_class if each else {} for each in accuracies), key=len)
        for row in _cells(
            f"{'IoU' if measure_of(results) == 'IoU' else 'AP / precision,'} {name}",
            [each if each and each.by_class[name] is not None else None for each in accuracies],
            partial(_class_cell, name),
        )
    ]


def _class_cell(name: str, accuracy: Accuracy) -> str:
    precision = accuracy.class_precision.get(name)
    after = "" if accuracy.ap is None else " /    -" if precision is None else f" / {precision:.2f}"
    return f"{accuracy.by_class[name]:.4f}{after}"


def parity_rows(results: Sequence[Result]) -> list[Row]:
    return [
        *_row("parity", results, "parity.agreement", percent),
        *_row("parity, worst frame", results, "parity.worst_frame_agreement", percent),
        *_row("parity, near-ties aside", results, "parity_beyond_ties.agreement", percent),
    ]


def cost_rows(results: Sequence[Result]) -> list[Row]:
    tenths = "{:.1f}".format
    names = {"p50": "p50", "p90": "p90", "p99": "p99", "p999": "p99.9", "max": "max"}
    return [
        *(
            row
            for key, name in names.items()
            for row in _row(f"latency {name}, ms", results, f"latency_ms.{key}", tenths)
        ),
        *_row("missed deadlines", results, "deadlines", lambda paced: f"{paced.missed} of {paced.frames}"),
        *_row("load, ms", results, "load_ms", "{:.0f}".format),
        *_row("first frame, ms", results, "first_frame_ms", tenths),
        *_row("CPU time a frame, ms", results, "cpu_ms", tenths),
        *_row("peak memory, MB", results, "peak_memory_mb", "{:.0f}".format),
        *_row("integer convolutions", results, "integer_convolutions", str),
        *_row("version", results, "in_use.version", lambda version: version.split("+")[0]),
        *_row("threads", results, "in_use.threads", str),
        *_row("check", results, "exit_code", _STATES.__getitem__),
    ]


def _row(title: str, results: Sequence[Result], place: str, show: Callable[[Any], str] = "{:.4f}".format) -> list[Row]:
    values: list[Any] = list(results)
    for name in place.split("."):
        values = [value.get(name) if isinstance(value, dict) else getattr(value, name, None) for value in values]
    return _cells(title, values, show)


def _cells(title: str, values: Sequence[Any], show: Callable[[Any], str]) -> list[Row]:
    """No row where nothing was measured."""
    cells = ["-" if value is None else show(value) for value in values]
    return [(title, cells)] if any(value is not None for value in values) else []
