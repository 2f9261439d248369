"""Checks where a run's reports are to go, before the run."""

from pathlib import Path

from ads.base import files
from ads.base.arguments import option
from ads.base.errors import InputError

_SUFFIXES = {"json": ".json", "html": ".html", "junit": ".xml"}


def require_report_paths(**by_option: Path | None) -> None:
    """No two options may name one file. An option that is no report, such as `baseline`, names a file that is read."""
    given = {name: path for name, path in by_option.items() if path is not None}
    if len({path.resolve() for path in given.values()}) < len(given):
        *others, last = map(option, by_option)
        raise InputError(f"Two of {', '.join(others)} and {last} name one file. Give each its own.")
    for name, path in given.items():
        if name in _SUFFIXES:
            files.require_report_path(path, _SUFFIXES[name])
