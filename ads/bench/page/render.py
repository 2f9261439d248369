"""Fills the template. It escapes every value, so names and paths stay text."""

import base64
from pathlib import Path

import jinja2

from ads.base import files
from ads.base.text import percent
from ads.bench import figures
from ads.bench.harness import Run
from ads.bench.page import charts


def write_html(run: Run, path: Path) -> None:
    loader = jinja2.PackageLoader("ads.bench.page", ".")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": percent, "base64": lambda content: base64.b64encode(content).decode()}
    results = run.report.results
    pictured = [result for result in results if run.worst_frames.get(result.title)]
    # A class that is nowhere would only lengthen the tables: a detector may have 80.
    parities = [result.parity for result in results if result.parity]
    seen = [
        name
        for name in run.labels.names
        if not parities or any(each.class_pixels[name] or each.class_differing_pixels[name] for each in parities)
    ]
    page = environment.get_template("report.html").render(
        report=run.report,
        results=results,
        rows=[*figures.accuracy_rows(results), *figures.parity_rows(results), *figures.cost_rows(results)],
        classes=list(
            dict.fromkeys(
                name for each in results if each.accuracy for name, count in each.accuracy.counts.items() if count
            )
        ),
        measure=figures.measure_of(results),
        legend=[
            (name, colour)
            for name, colour in zip(run.labels.names, run.labels.colours_rgb, strict=True)
            if name in seen
        ],
        scatter=charts.scatter(results),
        histograms=charts.histograms(results),
        worst=[
            (result, run.worst_frames[result.title])
            for result in sorted(
                pictured, key=lambda each: (not each.exit_code, run.worst_frames[each.title][0].agreement)
            )
        ],
    )
    files.write_bytes(path, page.encode())
