"""Puts finished files into the export folder."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from ads.artifact.model_file import VARIANTS, ModelFile
from ads.base import files
from ads.base.errors import InputError
from ads.spec.card import METADATA_KEY, Card


def require_replaceable(folder: Path, variants: Collection[str], kept: Mapping[str, bytes]) -> None:
    """An export replaces an earlier export, and never a file of the user's that happens to have its name."""
    paths = {variant: path for variant in VARIANTS if (path := folder / f"{variant}.onnx").is_file()}
    ours = {variant for variant, path in paths.items() if METADATA_KEY.encode() in files.read_bytes(path)}
    foreign = [path for variant, path in paths.items() if variant in variants and variant not in ours]
    for name, content in () if ours else kept.items():
        foreign += [path] if (path := folder / name).is_file() and files.read_bytes(path) != content else []
    if foreign:
        raise InputError(f"The export would replace {foreign[0]}, which ads did not write. Move it, or change -o.")


def publish(made: Sequence[ModelFile], kept: Mapping[str, bytes], refused: Collection[str] = ()) -> list[Path]:
    """Returns the earlier variants that were renamed, so that nobody ships them for these weights."""
    folder, written = made[0].path.parent, {file.card.variant for file in made}
    with ExitStack() as stack:  # Every file is written in full before any takes its place.
        for file in made:
            stack.enter_context(files.replacing(file.path)).write_bytes(file.content)
        for name, content in kept.items():
            stack.enter_context(files.replacing(folder / name)).write_bytes(content)
        return [
            path.replace(path.with_suffix(".onnx.stale"))
            for variant in VARIANTS
            if variant not in written and (path := folder / f"{variant}.onnx").exists()
            if variant in refused or not _belongs(path, made[0].card)
        ]


def _belongs(path: Path, card: Card) -> bool:
    try:
        return ModelFile.read(path).card.has_same_source(card)
    except InputError:
        return False
