"""`ads info`."""

from pathlib import Path

import click

import ads
from ads.cli.options import FILE, PATH
from ads.cli.terminal import say, say_all, show_table, table


@click.command()
@click.argument("model", type=PATH, metavar="DIR_OR_ONNX")
@click.option("--json", type=FILE, help="Also write it to this file.")
def info(model: Path, json: Path | None) -> None:
    """Show any ONNX file's inputs and outputs, and the card of one that ads wrote."""
    for found in ads.model_info(model, json=json):
        say(f"{found.path}: {found.size_bytes / 1e6:.1f} MB, opset {found.opset}, SHA-256 {found.sha256}", "bold")
        tensors = table(["", "name", "type", "shape"], [])
        for role, listed in (("input", found.inputs), ("output", found.outputs)):
            for tensor in listed:
                shape = "unknown" if tensor.shape is None else " x ".join(map(str, tensor.shape)) or "one value"
                tensors.add_row(role, tensor.name, tensor.dtype, shape)
        show_table(tensors)
        say_all(found.in_words() or ["It has no ads card. `ads export` makes a file that has one."])
        say()
