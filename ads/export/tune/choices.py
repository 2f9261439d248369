"""The forms that were chosen for a graph's parts and layers, and the graph that they make."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import onnx_ir as ir

from ads.export.parts import parts_of
from ads.graph.builder import tidy
from ads.graph.rewrites import winograd
from ads.spec.card import Card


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
            tidy(model)  # The next rewrite must not find the nodes that this one has replaced.
        winograd.apply(model.graph, self.layers)
        return model
