"""Fills the template. It escapes every value, so names and paths stay text."""

import base64
from importlib import resources
from pathlib import Path

import jinja2

from ads.base import files
from ads.compare import tables
from ads.compare.page.pictures import Shown, show
from ads.compare.run import CompareRun
from ads.imaging.drawing import legend_of


def write_html(run: CompareRun, path: Path, with_pictures: bool) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ads.compare.page", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    shown: dict[tuple[str, str, str], list[Shown]] = {}
    legends = {}
    if with_pictures:
        for head, finders in run.finders.items():
            for model, finder in finders.items():
                names = (run.report.models[0].name, model)
                legends[head, model] = dict.fromkeys([*legend_of(finder.first.labels), *legend_of(finder.later.labels)])
                for side, tally in (("lost", finder.lost), ("gained", finder.gained)):
                    shown[head, model, side] = [show(each, finder, names) for each in tally.examples()]
    page = environment.get_template("comparison.html").render(
        report=run.report, tables=tables, shown=shown, legends=legends, bench_style=_bench_style()
    )
    files.write_bytes(path, page.encode())


def _bench_style() -> str:
    """Take the style sheet of bench's page, so that the two keep one look."""
    template = resources.files("ads.bench.page").joinpath("report.html").read_text(encoding="utf-8")
    return template.partition("<style>")[2].partition("</style>")[0]
