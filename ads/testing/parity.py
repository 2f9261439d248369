"""The gate as one assertion, for a user's own test suite."""

from collections.abc import Sequence

from ads.api.bench import bench_model
from ads.base.arguments import PathLike
from ads.bench.report import Report


def assert_parity(
    model: PathLike,
    data: PathLike | None = None,
    *,
    runtime: str | None = None,
    split: str | None = None,
    frames: int | None = 20,
    labels: str | None = None,
    reference: PathLike | None = None,
    gate: PathLike | None = None,
    factory: str | None = None,
    waive: str | Sequence[str] | None = None,
) -> Report:
    """Call `ads.bench_model`, whose arguments these are, and fail with its reasons. Having no reference fails too."""
    __tracebackhide__ = True
    report = bench_model(
        model,
        data=data,
        runtime=runtime,
        split=split,
        frames=frames,
        labels=labels,
        reference=reference,
        gate=gate,
        factory=factory,
        waive=waive,
    )
    if not report.passed:
        raise AssertionError("\n".join([f"{model}: {report.verdict}", *report.reasons(), *report.notes]))
    return report
