"""TOML as users type it: keys in any letter case, and a message for each slip."""

import difflib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec

from ads.base import files
from ads.base.errors import InputError

_MAX_BYTES = 1_000_000


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return msgspec.toml.decode(files.read_text(path, _MAX_BYTES).replace("\r\n", "\n").replace("\r", "\n"))
    except msgspec.DecodeError as error:
        raise InputError(
            f"{path} is not TOML: {error}. Write `key = value`, with quotes around words and # before comments."
        ) from error


def known_name(given: str, names: Collection[str], kind: str, path: Path) -> str:
    """The one of `names` that is meant, whatever the letter case and the separators."""
    by_plain = {_plain(name): name for name in names}
    if given in names or _plain(given) in by_plain:
        return given if given in names else by_plain[_plain(given)]
    close = difflib.get_close_matches(_plain(given), by_plain, n=1)
    hint = f"Did you mean {by_plain[close[0]]!r}?" if close else f"Choose from: {', '.join(names)}."
    raise InputError(f"{path}: {given!r} is no {kind}. {hint}")


def with_known_keys(table: Mapping[str, Any], names: Collection[str], kind: str, path: Path) -> dict[str, Any]:
    known = {}
    for given, value in table.items():
        if (name := known_name(given, names, kind, path)) in known:
            raise InputError(f"{path} has {name!r} twice. Remove one.")
        known[name] = value
    return known


def _plain(name: str) -> str:
    return " ".join(name.lower().replace("_", " ").replace("-", " ").split())
