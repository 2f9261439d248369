"""`ads bench`."""

from pathlib import Path
from typing import Any

import click

from ads.base import files
from ads.base.errors import InputError
from ads.cli.bench_table import show_report
from ads.cli.options import COUNT, FILE, PATH, Number, factory_option, labels_option, score_threshold_option
from ads.cli.terminal import progress_bar

_SUFFIXES = {"json": ".json", "html": ".html", "junit": ".xml"}


@click.command()
@click.argument("model", type=PATH, metavar="DIR_OR_ONNX")
@click.option("--data", type=PATH, help="A dataset, a folder of frames or a video.  [default: synthetic scenes]")
@labels_option
@click.option("--split", metavar="NAME", help="The part of the dataset.  [default: val]")
@click.option(
    "--runtime",
    "runtimes",
    multiple=True,
    metavar="NAME[:OPTIONS]",
    help="Such as openvino:device=GPU. Repeatable.  [default: all that can run here]",
)
@click.option(
    "--python", "pythons", multiple=True, metavar="NAME=PATH", help="Run that runtime in another environment."
)
@click.option("--frames", type=COUNT, help="Use at most this many frames, evenly spaced.")
@click.option("--threads", type=COUNT, help="CPU threads for each runtime.  [default: the cores, up to 4]")
@click.option("--reference", type=PATH, help="An ONNX file or saved masks to compare with, in place of the source.")
@click.option("--save-reference", type=PATH, help="Keep the reference's masks in this new folder.")
@click.option("--crf", is_flag=True, help="Measure with the CRF too. Needs an export with --scores.")
@score_threshold_option
@factory_option
@click.option("--class-map", type=FILE, help="A TOML file that maps the model's classes to the dataset's.")
@click.option("--fps", type=Number(0.1, 10_000), help="Replay frames at this rate, and count missed deadlines.")
@click.option(
    "--timed-frames", type=click.IntRange(1, 1_000_000), help="Time this many frames, in a pass of their own."
)
@click.option(
    "--timeout", type=Number(1, 86_400), default=300, help="Seconds of silence after which a runtime has hung."
)
@click.option("--gate", type=FILE, help="A TOML file of limits.")
@click.option("--baseline", type=FILE, help="The JSON report of the last release, to compare with.")
@click.option("--json", type=FILE, help="Write the report to this file.")
@click.option("--html", type=FILE, help="Write it as one page.")
@click.option("--junit", type=FILE, help="Write it as JUnit XML.")
def bench(model: Path, pythons: tuple[str, ...], **request: Any) -> None:
    """Measure accuracy, parity and latency on each runtime, and judge them."""
    from ads.bench import harness, junit, plan, report
    from ads.bench.page.render import write_html

    outputs = {name: path for name in _SUFFIXES if (path := request.pop(name)) is not None}
    _require_report_paths(outputs, request["baseline"])
    with progress_bar() as progress:
        run = harness.bench(model, plan.Request(pythons=dict(map(_parse_python, pythons)), **request), progress)
    if "json" in outputs:
        report.write_json(run.report, outputs["json"])
    if "junit" in outputs:
        junit.write_junit(run.report, outputs["junit"])
    if "html" in outputs:
        write_html(run, outputs["html"])
    show_report(run.report)
    raise click.exceptions.Exit(run.report.exit_code)


def _require_report_paths(outputs: dict[str, Path], baseline: Path | None) -> None:
    places = [path.resolve() for path in (*outputs.values(), baseline) if path is not None]
    if len(set(places)) < len(places):
        raise InputError("Two of --json, --html, --junit and --baseline name one file. Give each its own.")
    for name, path in outputs.items():
        if str(path) == "-":
            raise InputError(f"The table goes to stdout. Give --{name} a file.")
        files.require_writable_file(path)
        if path.suffix.lower() != _SUFFIXES[name] and path.exists() and path.stat().st_size:
            raise InputError(
                f"The report would replace {path}, which is no {_SUFFIXES[name]} file. Choose another name."
            )


def _parse_python(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if not (name.strip() and path):
        raise InputError(f"--python {text} names no runtime and path. Write, for example, ipex=.venv-ipex.")
    return name.strip(), Path(path)
