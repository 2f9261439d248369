"""`ads models`."""

import click

import ads
from ads.cli.terminal import say, show_table, table

_CLASSES = 11


@click.command()
@click.option("--size", default="480x360", metavar="WxH", help="The frame size to count operations at.")
def models(size: str) -> None:
    """List the networks that `ads train` builds."""
    listed = table(["--model", "--backbone"], ["M weights", "GMAC"])
    listed.add_column("")
    for model in ads.list_models(size, _CLASSES):
        options = ", ".join(f"{key}={value}" for key, value in model.options.items())
        figures = f"{model.parameters / 1e6:.1f}", f"{model.multiply_adds / 1e9:.1f}"
        listed.add_row(model.name, model.backbone or "-", *figures, f"{model.summary}\n{options}".strip())
    show_table(listed)
    say(f"GMAC is billions of multiply-adds, at {size} with {_CLASSES} classes. Change a KEY=N with --option.")
