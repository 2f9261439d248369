"""`ads demo`."""

from pathlib import Path

import click

from ads.base.errors import CheckFailedError, InputError
from ads.cli.bench_table import show_report
from ads.cli.export import show_export
from ads.cli.int8 import show_attempt
from ads.cli.options import PATH, POSITIVE, require_extra
from ads.cli.terminal import progress_bar, say
from ads.cli.train import show_validation

_SCENES = "synthetic-scenes"


@click.command()
@click.option("-o", "--output", type=PATH, default="ads-demo", help="The folder for all that it makes.")
@click.option("--minutes", type=POSITIVE, default=1.5, help="How long to train.")
def demo(output: Path, minutes: float) -> None:
    """Train, export and bench a tiny SegNet on synthetic scenes. Downloads nothing."""
    require_extra("train")
    from ads.bench import harness, plan, report
    from ads.datasets import sources, synthetic
    from ads.export import pipeline
    from ads.export.quantise.run import Int8Request
    from ads.export.sources.torch_source import export_checkpoint
    from ads.models import checkpoint
    from ads.models.registry import describe
    from ads.runtimes.registry import installed_onnx_runtimes
    from ads.spec.card import Budget, Size
    from ads.train import loop
    from ads.train.recipe import Recipe
    from ads.train.start import Start

    installed_onnx_runtimes()
    scenes, run, exports = output / _SCENES, output / "run", output / "export"
    if not scenes.is_dir() and any((output / name).exists() for name in ("run", "export", "report.json", "masks.png")):
        raise InputError(f"{output} holds files that the demo would replace. Choose another -o.")

    say("Drawing synthetic road scenes. Scores on them say nothing about real roads.", "bold")
    synthetic.write_dataset(scenes, Size(192, 128), {"train": 200, "val": 16, "test": 24})
    dataset = sources.open_dataset(scenes)
    with progress_bar() as progress:
        say("\nTraining segnet-slim", "bold")
        recipe = Recipe(minutes=minutes, crop=Size(96, 96))
        loop.train(
            Start(describe("segnet-slim")), dataset, loop.Output(run, "overwrite"), recipe, progress, show_validation
        )
        say("\nExporting", "bold")
        # So brief a training leaves a network that rounding moves more than a finished one.
        budget = Budget(overall=0.03, each_class=0.06)
        int8 = Int8Request(
            dataset.split("train").spread(32), dataset.split("val"), budget=budget, on_attempt=show_attempt
        )
        request = pipeline.Request(frames=dataset.split("val"), int8=int8)
        show_export(exported := export_checkpoint(run / checkpoint.NAME, exports, request, progress))
        say("\nBenching", "bold")
        outcome = harness.bench(exports, plan.Request(scenes, "test"), progress).report
    report.write_json(outcome, output / "report.json")
    show_report(outcome)
    _draw(scenes, exports, output / "masks.png")
    say(f"\nThe masks are in {output / 'masks.png'}, and the report in {output / 'report.json'}.")
    if exported.refusals:
        raise CheckFailedError("INT8 missed its budget, as shown above. Train for longer with --minutes.")
    raise click.exceptions.Exit(outcome.exit_code)


def _draw(scenes: Path, exports: Path, path: Path) -> None:
    import ads
    from ads.datasets.sources import open_frames
    from ads.imaging.drawing import colourise, sheet
    from ads.imaging.images import write_image

    with ads.load(exports) as model:
        labels, rows = model.card.labels, []
        for sample in open_frames(scenes, "test").spread(3):
            masks = (sample.mask, model.predict(sample.frame_bgr).mask)
            rows.append([sample.frame_bgr, *(colourise(mask, labels) for mask in masks if mask is not None)])
    headings = ["frame", "labels", f"{model.runtime}, fp32"]
    write_image(path, sheet("ads demo: synthetic scenes", headings, rows, labels))
