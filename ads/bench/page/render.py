"""Fills the template. It escapes every value, so names and paths stay text."""

import base64
from dataclasses import dataclass
from pathlib import Path

import jinja2

from ads.base import files
from ads.base.text import percent, points_gained
from ads.bench import figures
from ads.bench.harness import BenchRun
from ads.bench.page import charts
from ads.bench.report import HeadFigures, Result
from ads.heads.accuracy import Metric
from ads.heads.head import Head
from ads.heads.registry import heads_of
from ads.imaging.drawing import Legend, legend_of
from ads.measure.checks import check_name
from ads.measure.worst_frames import WorstFrame


@dataclass(frozen=True)
class _HeadSection:
    """What the page shows of one head."""

    title: str
    """It starts each heading, and is empty for a lone head."""
    id_prefix: str
    check_prefix: str
    figures: list[HeadFigures]
    """One for each result."""
    metric: Metric | None
    labelled_classes: list[str]
    legend: Legend
    scatter: charts.Scatter | None
    worst: list[tuple[Result, list[WorstFrame]]]


def write_html(run: BenchRun, path: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ads.bench.page", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = percent
    environment.filters["points_gained"] = points_gained
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    results = run.report.results
    rows = []
    for name in run.report.head_names:
        of_head = [result.figures_of(name) for result in results]
        rows += figures.of_head(name, [*figures.accuracy_rows(of_head), *figures.parity_rows(of_head)])
    page = environment.get_template("report.html").render(
        report=run.report,
        results=results,
        rows=[*rows, *figures.resource_rows(results)],
        heads=[_section(run, head) for head in heads_of(run.card).values()],
        histograms=charts.histograms(results),
    )
    files.write_bytes(path, page.encode())


def _section(run: BenchRun, head: Head) -> _HeadSection:
    results = run.report.results
    of_head = [result.figures_of(head.name) for result in results]
    labelled = [name for each in of_head if each.accuracy for name, count in each.accuracy.counts.items() if count]
    # A class that is nowhere would only lengthen the tables. A detector may have 80.
    parities = [each.parity for each in of_head if each.parity]
    legend = [
        (name, colour)
        for name, colour in legend_of(head.labels)
        if not parities or any(each.class_pixels[name] or each.class_differing_pixels[name] for each in parities)
    ]
    worst = [(result, run.worst_frames.get((result.title, head.name), [])) for result in results]
    worst = [(result, frames) for result, frames in worst if frames and frames[0].pictures]
    worst.sort(key=lambda each: (not each[0].exit_code, each[1][0].agreement))
    return _HeadSection(
        title=f"{head.name}: " if run.card.has_several_heads else "",
        id_prefix=f"{head.name}-" if run.card.has_several_heads else "",
        check_prefix=check_name(head, ""),
        figures=of_head,
        metric=figures.metric_of(of_head),
        labelled_classes=list(dict.fromkeys(labelled)),
        legend=legend,
        scatter=charts.scatter(results, of_head),
        worst=worst,
    )
