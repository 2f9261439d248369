"""The parts of an assembled graph that have several forms."""

from ads.graph.rewrites import focus_stem, folded_input, interleave, joined_inputs, split_outputs
from ads.graph.rewrites.rewrite import Rewrite
from ads.heads.registry import heads_of
from ads.spec.card import Card

ROUNDING_PARTS = ("input", "stem", "joins", "splits")
"""Their other forms change the rounding inside the network, and so may move a tie."""


def parts_of(card: Card) -> dict[str, Rewrite]:
    """Return the rewrites by the name of their part. Export applies their default forms, and tuning times the rest."""
    parts: dict[str, Rewrite] = {
        "unpooling": interleave,
        "stem": focus_stem,
        "joins": joined_inputs,
        "splits": split_outputs,
    }
    for head in heads_of(card).values():
        for name, rewrite in head.graph().rewrites().items():
            parts[head.qualified(name)] = rewrite
    return {**parts, "input": folded_input}
