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
from ads.bench.page.evidence import EvidenceIndex, Shown
from ads.bench.report import Result
from ads.heads.accuracy import Metric
from ads.heads.comparison import SIZES
from ads.heads.head import Head
from ads.heads.registry import heads_of
from ads.imaging.drawing import Legend, legend_of
from ads.measure.figures import HeadFigures


@dataclass(frozen=True)
class _HeadSection:
    """What the page shows of one head."""

    title: str
    """It starts each heading, and is empty for a lone head."""
    id_prefix: str
    name: str | None
    """As a check has it."""
    figures: list[HeadFigures]
    """One for each result."""
    metric: Metric | None
    labelled_classes: list[str]
    legend: Legend
    scatter: charts.Scatter | None

    slices: dict[str, list[HeadFigures | None]]
    """By slice, one for each result."""
    exhibits: list[tuple[Result, list[Shown]]]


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
    environment.filters["found_of"] = figures.found_of
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    results = run.report.results
    rows = []
    for name in run.report.head_names:
        of_head = [result.figures_of(name) for result in results]
        rows += figures.of_head(name, [*figures.accuracy_rows(of_head), *figures.parity_rows(of_head)])
    evidence = EvidenceIndex(run)
    page = environment.get_template("report.html").render(
        report=run.report,
        evidence=evidence,
        sizes=SIZES,
        results=results,
        rows=[*rows, *figures.resource_rows(results)],
        heads=[_section(run, head, evidence) for head in heads_of(run.card).values()],
        histograms=charts.histograms(results),
    )
    files.write_bytes(path, page.encode())


def _section(run: BenchRun, head: Head, evidence: EvidenceIndex) -> _HeadSection:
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
    slices = {
        name: [result.slices[name].figures_of(head.name) if name in result.slices else None for result in results]
        for name in evidence.slice_names
    }
    exhibits = [(result, evidence.shown(result, head.name)) for result in results]
    exhibits = sorted((each for each in exhibits if each[1]), key=lambda each: not each[0].exit_code)
    return _HeadSection(
        title=f"{head.name}: " if run.card.has_several_heads else "",
        id_prefix=f"{head.name}-" if run.card.has_several_heads else "",
        name=head.name if run.card.has_several_heads else None,
        figures=of_head,
        metric=figures.metric_of(of_head),
        labelled_classes=list(dict.fromkeys(labelled)),
        legend=legend,
        scatter=charts.scatter(results, of_head),
        slices=slices,
        exhibits=exhibits,
    )
