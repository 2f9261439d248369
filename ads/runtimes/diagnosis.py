"""What is installed here, and whether it works. Each runtime is tried in a process of its own, as it may crash."""

import pkgutil
import subprocess
import sys
from dataclasses import dataclass, field
from importlib import metadata
from typing import Literal

import msgspec

from ads.base.errors import UnavailableError
from ads.runtimes import registry
from ads.system.processes import crash_report, start_code, take_stdout

_TIMEOUT_S = 120


@dataclass(frozen=True)
class Finding:
    state: Literal["ready", "absent", "unavailable", "broken"]
    """`unavailable` is installed and sound, but lacks a device or a version that it needs."""
    detail: str = ""
    devices: list[str] = field(default_factory=list)


def examine(name: str) -> Finding:
    command = [sys.executable, "-c", start_code(__name__), name]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return Finding("broken", f"It did not load within {_TIMEOUT_S} seconds. Reinstall it.")
    if done.returncode == 0 and done.stdout:
        return msgspec.json.decode(done.stdout, type=Finding)
    return Finding("broken", f"{crash_report(done.returncode, done.stderr)}. Reinstall it.")


def _examine_here(name: str) -> Finding:
    try:
        runtime = registry.find(name)
        if not runtime.installed:
            return Finding("absent", runtime.install_hint)
        runtime.require_importable()
    except UnavailableError as error:
        return Finding("broken", str(error))
    try:
        runtime.require()
    except UnavailableError as error:
        return Finding("unavailable", str(error))
    providers = metadata.packages_distributions()
    packages = dict.fromkeys(package for module in runtime.modules for package in providers.get(module, []))
    versions = ", ".join(f"{package} {metadata.version(package)}" for package in packages)
    return Finding("ready", versions, pkgutil.resolve_name(runtime.devices)() if runtime.devices else [])


def main() -> None:
    with take_stdout() as channel:
        channel.write(msgspec.json.encode(_examine_here(sys.argv[1])))
