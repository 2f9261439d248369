"""Chooses the runtimes of a bench run, and the interpreter that each one runs in."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

from ads.artifact.model_file import ModelFile
from ads.base.errors import InputError, UnavailableError
from ads.runtimes import registry
from ads.runtimes.choice import RuntimeChoice

_PRINT_VERSION = "from importlib import metadata; print('ads', metadata.version('ads-toolchain'))"


@dataclass(frozen=True)
class Candidate:
    """A runtime that is to be benched."""

    choice: RuntimeChoice
    python: str | None
    required: bool
    """It was asked for by name, so it is never left out."""
    variants: tuple[str, ...] = ()
    obstacle: str | None = None
    """Why it cannot run."""


def choose_candidates(
    asked: Sequence[str], pythons: Mapping[str, Path], threads: int, file: ModelFile, precision: str | None = None
) -> list[Candidate]:
    """Naming an interpreter for a runtime asks for it too. `precision` is for each runtime that names none itself."""
    interpreters = {name.lower(): _interpreter(path) for name, path in pythons.items()}
    choices = [RuntimeChoice.parse(text, threads) for text in asked or registry.names()]
    listed = {choice.name for choice in choices}
    choices += [RuntimeChoice.parse(name, threads) for name in interpreters if name not in listed]
    candidates = []
    choices = [choice.with_precision(precision) for choice in choices]
    for choice in dict.fromkeys(choices):
        required = bool(asked) or choice.name in interpreters
        candidates.append(_examined(Candidate(choice, interpreters.get(choice.name), required), file))
    return candidates


def _examined(candidate: Candidate, file: ModelFile) -> Candidate:
    """A misspelt name or option raises, where a runtime that is merely missing does not stop the others."""
    try:
        runtime = registry.find(candidate.choice.name)
    except UnavailableError as error:
        return replace(candidate, obstacle=str(error))
    settings = candidate.choice.settings
    if settings.precision is not None and "precision" not in runtime.options and not candidate.required:
        return replace(candidate, obstacle=f"{runtime.name} cannot be asked for a precision.")
    runtime.require_options(settings)
    try:
        if candidate.python is None:
            runtime.require_installed()
        runtime.require_variant(file)
        if runtime.needs_weights:
            file.source_weights()
    except (UnavailableError, InputError) as error:
        return replace(candidate, obstacle=str(error))
    return replace(candidate, variants=runtime.variants)


def _interpreter(path: Path) -> str:
    """The path is not resolved, since an environment's interpreter is a link that leads out of it."""
    path = path.expanduser().absolute()
    if path.is_dir():
        path /= "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
    python = str(path)
    try:
        answer = subprocess.run([python, "-c", _PRINT_VERSION], stdin=subprocess.DEVNULL, capture_output=True)
    except OSError as error:
        raise InputError(f"Cannot run {python}: {error.strerror}. Give a Python, or its environment.") from error
    version = metadata.version("ads-toolchain")
    if answer.stdout.split()[-2:] != [b"ads", version.encode()]:
        raise InputError(f"{python} does not have ads {version}. Install this release of ads in that environment.")
    return python
