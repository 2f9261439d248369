"""The forms that were chosen for a graph's parts and layers, and the graph that they make."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import onnx_ir as ir

from ads.graph.builder import tidy
from ads.graph.rewrites import folded_input, interleave, winograd
from ads.graph.rewrites.rewrite import Rewrite
from ads.heads.registry import heads_of
from ads.spec.card import Card

INPUT_PART = "input"


def parts_of(card: Card) -> dict[str, Rewrite]:
    """Return the parts that have other forms, by name. A rewrite that only sometimes gains is registered here."""
    parts: dict[str, Rewrite] = {"unpooling": interleave}
    for head in heads_of(card).values():
        for name, rewrite in head.graph().rewrites().items():
            parts[head.qualified(name)] = rewrite
    return {**parts, INPUT_PART: folded_input}


@dataclass(frozen=True)
class Choices:
    parts: Mapping[str, object] = field(default_factory=dict)
    layers: Mapping[str, winograd.Form] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.parts or self.layers)

    def joined(self, other: "Choices") -> "Choices":
        return Choices({**self.parts, **other.parts}, {**self.layers, **other.layers})

    def without(self, names: Collection[str]) -> "Choices":
        parts = {name: form for name, form in self.parts.items() if name not in names}
        layers = {name: form for name, form in self.layers.items() if name not in names}
        return Choices(parts, layers)

    def in_words(self) -> dict[str, str]:
        return {name: str(form) for name, form in (*self.parts.items(), *self.layers.items())}

    def applied(self, untuned: ir.Model, card: Card) -> ir.Model:
        model = untuned.clone()
        rewrites = parts_of(card)
        for name, form in self.parts.items():
            rewrites[name].apply(model.graph, form)
        tidy(model)
        winograd.apply(model.graph, self.layers)
        return model
