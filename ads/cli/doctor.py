"""`ads doctor`."""

import platform
import sys
from importlib import metadata

import click

from ads.base.errors import UnavailableError
from ads.cli.options import EXTRAS, require_extra
from ads.cli.terminal import progress_bar, say

_STYLES = {"ready": "green", "absent": "dim", "unavailable": "yellow", "broken": "red"}


@click.command()
def doctor() -> None:
    """Show the processor, the runtimes that work here, and what to install for the others.

    Exits with 1 if packages clash, a runtime is broken, or none is ready.
    """
    from ads.system.installation import clashes

    say(f"ads {metadata.version('ads-toolchain')}, Python {platform.python_version()} at {sys.executable}")
    for problem in (problems := clashes()):  # First, since a clash may break the imports below.
        say(problem, "red")

    from ads.runtimes import diagnosis, registry
    from ads.system import processor

    features = processor.features()
    say(f"{platform.platform()}\n{processor.processor_name()}, {processor.usable_cores()} usable cores")
    say(f"  features: {', '.join(features) or 'none known'}")
    say(f"  INT8 target: {processor.int8_target(features)}")
    with progress_bar() as progress:
        progress("Trying each runtime", 0.0)
        findings = {name: diagnosis.examine(name) for name in registry.names()}
    say("\nRuntimes", "bold")
    for name, finding in findings.items():
        devices = f"; devices: {', '.join(finding.devices)}" if finding.devices else ""
        say(f"  {name:<18}{finding.state:<13}{finding.detail}{devices}", _STYLES[finding.state])
    say("\nCommands", "bold")
    for extra in EXTRAS:
        try:
            require_extra(extra)
            say(f"  {extra:<18}ready", "green")
        except UnavailableError as error:
            say(f"  {extra:<18}{'absent':<13}{error}", "dim")

    states = {finding.state for finding in findings.values()}
    if "ready" not in states:
        say("\nNo runtime is ready. Install onnxruntime or openvino, as shown above.", "red")
    raise click.exceptions.Exit(1 if problems or "broken" in states or "ready" not in states else 0)
