"""A generated frame and the answers that a file must give for it, kept in the file's metadata."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ads.base.errors import InputError
from ads.spec.card import Card

SELF_TEST_KEY = "ads.self_test"


@dataclass(frozen=True)
class SelfTest:
    tile_png: bytes
    """Repeated from the top left corner, it fills the frame. A whole frame would outweigh a small network."""
    heads: dict[str, dict[str, Any]]
    """For each head, what it must answer. The keys belong to the head's kind."""

    def to_json(self) -> str:
        """The keys of a lone head stand beside the tile."""
        answers = {"heads": self.heads} if len(self.heads) > 1 else next(iter(self.heads.values()))
        return msgspec.json.encode({"tile_png": self.tile_png, **answers}).decode()

    @classmethod
    def from_json(cls, text: str, card: Card, path: Path) -> "SelfTest":
        try:
            stored = msgspec.json.decode(text)
            tile_png = base64.b64decode(stored.pop("tile_png"))
            answers = {name: stored["heads"][name] if card.has_several_heads else stored for name in card.heads}
        except (msgspec.DecodeError, KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"{path} has no sound self-test. Export it again.") from error
        return cls(tile_png, answers)
