"""The forms that were chosen for a graph's parts, and the graph that they make."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import onnx_ir as ir

from ads.graph.builder import tidy
from ads.graph.rewrites import folded_input, interleave, winograd
from ads.heads.mask import cheap_argmax

PARTS: dict[str, Any] = {"unpooling": interleave, "tail": cheap_argmax, "input": folded_input}
"""A part that a graph has once. Its module lists its `forms` in a graph, and can `apply` one."""


@dataclass(frozen=True)
class Plan:
    parts: Mapping[str, object] = field(default_factory=dict)
    layers: Mapping[str, winograd.Form] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.parts or self.layers)

    def with_part(self, name: str, form: object) -> "Plan":
        return replace(self, parts={**self.parts, name: form})

    def with_layers(self, layers: Mapping[str, winograd.Form]) -> "Plan":
        return replace(self, layers={**self.layers, **layers})

    def without(self, names: Collection[str]) -> "Plan":
        parts, layers = (
            {name: form for name, form in each.items() if name not in names} for each in (self.parts, self.layers)
        )
        return Plan(parts, layers)  # type: ignore[arg-type]

    def choices(self) -> dict[str, str]:
        return {name: str(form) for name, form in (*self.parts.items(), *self.layers.items())}

    def applied(self, untuned: ir.Model) -> ir.Model:
        model = untuned.clone()
        for name, form in self.parts.items():
            PARTS[name].apply(model.graph, form)
        tidy(model)
        winograd.apply(model.graph, self.layers)
        return model
