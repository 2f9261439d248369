"""`ads predict`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from ads.base.errors import InputError
from ads.cli.options import COUNT, PATH, score_threshold_option
from ads.cli.signals import on_termination
from ads.cli.terminal import console, progress_bar


@click.command()
@click.argument("model", type=PATH, metavar="DIR_OR_ONNX")
@click.argument("source", metavar="INPUT")
@click.option(
    "-o",
    "--output",
    "outputs",
    required=True,
    multiple=True,
    metavar="OUTPUT",
    help="A video, an image, a folder, a .jsonl file, or - for JSON Lines on stdout. Repeatable.",
)
@click.option("--runtime", metavar="NAME[:OPTIONS]", help="[default: onnxruntime if installed, else openvino]")
@click.option("--variant", metavar="NAME", help="fp32, fp16 or int8.  [default: the folder's most precise]")
@click.option("--threads", type=COUNT, help="CPU threads for the runtime.  [default: the cores, up to 4]")
@click.option("--frames", type=COUNT, help="Stop after this many frames.")
@click.option("--masks", is_flag=True, help="Write images as class ids, not as overlays.")
@click.option(
    "--labels", metavar="SCHEME_OR_FILE", help="With --masks, write the ids of this scheme, such as cityscapes."
)
@score_threshold_option
@click.option("--crf", is_flag=True, help="Refine the masks with a CRF. Needs an export with --scores.")
@click.option("--min-area", type=COUNT, default=1, metavar="PIXELS", help="The smallest region or box in JSON Lines.")
@click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")
def predict(
    model: Path,
    source: str,
    outputs: tuple[str, ...],
    runtime: str | None,
    variant: str | None,
    threads: int | None,
    frames: int | None,
    labels: str | None,
    score_threshold: float | None,
    crf: bool,
    **style: Any,
) -> None:
    """Run a model on an image, a folder of images, a video or a camera.

    INPUT is a path, or a camera's index such as 0. A camera runs until Ctrl-C.
    """
    import ads
    from ads.datasets.label_choice import find_scheme
    from ads.predict import feeds, run, writers
    from ads.runtimes.choice import Choice
    from ads.system.processor import thread_count

    if len({Path(output).resolve() for output in outputs}) < len(outputs):
        raise InputError("Two of the outputs are the same. Give each -o a place of its own.")
    if labels is not None and not style["masks"]:
        raise InputError("--labels chooses the ids in masks. Add --masks, or leave it out.")
    choice = Choice.parse(runtime or "", thread_count(threads))
    options: dict[str, Any] = {**choice.settings.options, "crf": crf, "score_threshold": score_threshold}
    with ExitStack() as stack:
        loaded = stack.enter_context(ads.load(model, choice.name or None, threads=threads, variant=variant, **options))
        if style["masks"] and loaded.card.detector is not None:
            raise InputError(f"{model} detects boxes, and has no masks. Write pictures, or a .jsonl file.")
        style["ids"] = None if labels is None else find_scheme(labels).stored_ids(loaded.card.labels)
        feed = feeds.open_feed(source, frames)
        chosen = [writers.choose_writer(output, feed, writers.Style(**style)) for output in outputs]
        if feed.live:  # For a camera a signal is the normal end, and must not cut a write short.
            stack.enter_context(on_termination(lambda number: feed.stop.set(), interrupt_too=True))
        summary = run.predict(loaded, feed, chosen, stack.enter_context(progress_bar(redirect_stdout=False)))
    dropped = f", {summary.dropped} dropped" if feed.live else ""
    console(stderr="-" in outputs).print(
        f"Wrote {', '.join('stdout' if output == '-' else output for output in outputs)}: "
        f"{summary.frames} {'frame' if summary.frames == 1 else 'frames'}{dropped} in {summary.seconds:.1f} s, "
        f"on {loaded.runtime}, {loaded.card.variant}.",
        soft_wrap=True,
    )
    if summary.error is not None:
        raise summary.error
