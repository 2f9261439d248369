"""A checkpoint that `ads train` wrote, or its folder. It is the source of any request that no other recognises."""

from pathlib import Path

from ads.artifact.folder import CHECKPOINT_NAME
from ads.artifact.model_file import has_card
from ads.base import files
from ads.base.arguments import option
from ads.base.errors import InputError
from ads.export.request import Request
from ads.export.sources.source import Source
from ads.system.installation import require_extra

TITLE = "a checkpoint, which describes itself"
OPTIONS: tuple[str, ...] = ()

_STATE_DICT_SUFFIXES = (".pt", ".pth", ".ckpt", ".tar", ".bin")


def recognises(request: Request) -> bool:
    path = Path(request.source)
    if path.suffix.lower() in _STATE_DICT_SUFFIXES:
        raise InputError(
            f"{path} does not say which network it fits. Add {option('model', 'NAME')}, or give your own code as the "
            f"source, such as pkg.module:factory, with {option('weights', str(path))}."
        )
    folder = path if path.is_dir() else path.parent
    if path.exists() and (folder / "config.json").is_file() and not _is_ours(path):
        raise InputError(
            f"{path} is a model of Hugging Face's, and does not hold its code. Write a function that returns it, "
            "with `from_pretrained`, and give that as the source, such as model.py:build."
        )
    return True


def _is_ours(path: Path) -> bool:
    weights = path / CHECKPOINT_NAME if path.is_dir() else path
    return weights.is_file() and has_card(files.read_bytes(weights))


def open_source(request: Request) -> Source:
    require_extra("export")
    from ads.export.sources.torch_source import TorchSource
    from ads.models import checkpoint, registry

    path = checkpoint.locate(Path(request.source))
    loaded = checkpoint.load(path)
    card = request.settle(loaded.card)
    registry.require_size(card.input.size)
    return TorchSource(loaded.network, card, files.read_bytes(path), has_own_labels=True)
