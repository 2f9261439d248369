"""Finds the fastest plan. Each change must win a duel of whole graphs: what is fast alone may not be so there."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import onnx_ir as ir

from ads.artifact.model_file import ModelFile
from ads.base.progress import Progress, tracked
from ads.export.assemble import as_file
from ads.export.tune import convolutions
from ads.export.tune.choices import PARTS, Plan
from ads.export.tune.duel import Duel, duel
from ads.imaging.images import Frame
from ads.runtimes.adapter import Adapter, Settings
from ads.runtimes.runtime import Runtime
from ads.serve.loading import open_model
from ads.serve.model import Model

_TRIALS_S, _SEARCH_S = 45, 130  # After these, no further shape is tried, and no further duel begun.
_DUEL_S = 2.5
_PROMISES = (float("inf"), 1.2, 1.0, 0.85, 0.7)
"""Layers join in these groups, by their gain alone. One that loses alone may gain by sparing a change of layout."""


@dataclass(frozen=True)
class Arena:
    untuned: ModelFile
    model: ir.Model
    runtime: Runtime
    settings: Settings
    frame_bgr: Frame
    progress: Progress

    def build(self, plan: Plan) -> ModelFile:
        return as_file(plan.applied(self.model), self.untuned.card, self.untuned.path) if plan else self.untuned

    def open(self, file: ModelFile) -> Model:
        return open_model(file, self.runtime, self.settings)

    def open_graph(self, content: bytes) -> Adapter:
        return self.runtime.open(replace(self.untuned, content=content), self.settings)

    def duel(self, holder: Model, challenger: Model) -> Duel:
        return duel(partial(holder.predict, self.frame_bgr), partial(challenger.predict, self.frame_bgr), _DUEL_S)


def search(arena: Arena) -> Plan:
    began, best, changes = time.monotonic(), Plan(), _changes(arena)
    with ExitStack() as stack:
        holder = stack.enter_context(arena.open(arena.untuned))
        for change in tracked(changes, f"Tuning {arena.untuned.card.variant} for {arena.runtime.name}", arena.progress):
            if time.monotonic() - began > _SEARCH_S:
                break
            challenger = stack.enter_context(arena.open(arena.build(plan := change(best))))
            if arena.duel(holder, challenger).is_won:
                best, holder, challenger = plan, challenger, holder
            challenger.close()
    return best


def _changes(arena: Arena) -> list[Callable[[Plan], Plan]]:
    """The largest first, so that the small ones are judged against a shorter frame."""
    began, offers, graph = time.monotonic(), [], arena.model.graph
    for shape, layers in tracked(list(convolutions.by_shape(graph).items()), "Timing convolutions", arena.progress):
        if time.monotonic() - began < _TRIALS_S:
            offers.append(convolutions.offer(shape, layers, arena.open_graph))
    groups = (
        {layer: offer.form for offer in offers if high > offer.gain >= low for layer in offer.layers}
        for high, low in pairwise(_PROMISES)
    )
    return [
        *(partial(Plan.with_layers, layers=group) for group in groups if group),
        *(partial(Plan.with_part, name=name, form=form) for name, part in PARTS.items() for form in part.forms(graph)),
    ]
