"""The parts of an assembled graph that have several forms."""

from ads.graph.rewrites import folded_input, interleave
from ads.graph.rewrites.rewrite import Rewrite
from ads.heads.registry import heads_of
from ads.spec.card import Card

INPUT_PART = "input"


def parts_of(card: Card) -> dict[str, Rewrite]:
    """Return the rewrites by the name of their part. Export applies their default forms, and tuning times the rest."""
    parts: dict[str, Rewrite] = {"unpooling": interleave}
    for head in heads_of(card).values():
        for name, rewrite in head.graph().rewrites().items():
            parts[head.qualified(name)] = rewrite
    return {**parts, INPUT_PART: folded_input}
