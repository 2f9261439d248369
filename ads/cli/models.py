"""`ads models`."""

from typing import TYPE_CHECKING

import click

from ads.cli.options import SIZE, require_extra
from ads.cli.terminal import say, show_table, table

if TYPE_CHECKING:
    from ads.spec.card import Size

_CLASSES = 11


@click.command()
@click.option("--size", type=SIZE, default="480x360", metavar="WxH", help="The frame size to count operations at.")
def models(size: "Size") -> None:
    """List the networks that `ads train` builds."""
    require_extra("export")
    from ads.models import registry
    from ads.models.census import take_census

    registry.require_size(size)
    listed = table(["--model", "--backbone"], ["M weights", "GMAC"])
    listed.add_column("")
    for name, entry in registry.ZOO.items():
        counted = take_census(registry.describe(name), _CLASSES, size)
        options = ", ".join(f"{key}={value}" for key, value in entry.options.items())
        figures = f"{counted.parameters / 1e6:.1f}", f"{counted.multiply_adds / 1e9:.1f}"
        listed.add_row(name, entry.backbone or "-", *figures, "\n".join(filter(None, (entry.summary, options))))
    show_table(listed)
    say(f"GMAC is billions of multiply-adds, at {size} with {_CLASSES} classes. Change a KEY=N with --option.")
