"""Runs one frame through two sides, and finds the layer where they part."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from ads.artifact.model_file import ModelFile
from ads.base import files
from ads.base.errors import InputError, NonFiniteError
from ads.graph.taps import Tapped, tap_graph
from ads.heads.parity import Parity
from ads.heads.scoring import scoring_for
from ads.imaging.images import Frame, fit_frame
from ads.measure.divergence import Point, compare_layers
from ads.runtimes import registry
from ads.runtimes import source_graph as untouched
from ads.runtimes.adapter import Settings
from ads.runtimes.runtime import Runtime
from ads.serve.loading import open_model
from ads.serve.model import further_inputs


@dataclass(frozen=True)
class Side:
    file: ModelFile
    runtime: Runtime
    settings: Settings

    @property
    def precision(self) -> str:
        variant = self.file.card.variant if self.runs_the_file else "fp32"
        return "fp16" if variant == "fp32" and self.settings.precision == "fp16" else variant

    @property
    def runs_the_file(self) -> bool:
        return not self.runtime.needs_weights and self.runtime is not registry.UNTOUCHED

    def result(self, frame_bgr: Frame) -> Any:
        """None where the scores are not finite."""
        with open_model(self.file if self.runs_the_file else self.file.as_fp32(), self.runtime, self.settings) as model:
            try:
                return model.predict(frame_bgr)
            except NonFiniteError:
                return None

    def tap(self, frame_bgr: Frame) -> list[Tapped]:
        file, card = self.file, self.file.card
        frame_bgr = fit_frame(frame_bgr, card.input)
        if self.runs_the_file:
            opener = partial(self.runtime.open, settings=self.settings)
            return tap_graph(file, None, opener, frame_bgr[None], *further_inputs(card))
        if self.runtime is registry.UNTOUCHED:
            theirs = ModelFile(file.source_graph(), file.as_fp32().card, files.read_bytes(file.source_graph()))
            opener = partial(untouched.open_graph, settings=self.settings)
            return tap_graph(theirs, untouched.reading_of(card).output, opener, untouched.graph_input(frame_bgr, card))
        if self.runtime.name != "torch" or self.settings.options:
            raise InputError(f"{self.runtime.name} does not show its layers in this form. Compare with plain torch.")
        self.runtime.require()
        from ads.runtimes.pytorch.taps import tap_network

        return tap_network(file, frame_bgr)


@dataclass(frozen=True)
class Diff:
    points: list[Point]
    parity: Parity | None
    """Of the answers, from runs without taps. None where a side's scores are not finite."""
    precision: str

    @property
    def fault(self) -> str | None:
        return next((point.fault for point in self.points if point.fault), None)


def diff(ours: Side, theirs: Side, frame_bgr: Frame) -> Diff:
    precision = max(ours.precision, theirs.precision, key=("fp32", "fp16", "int8").index)
    results, scoring, parity = (
        (theirs.result(frame_bgr), ours.result(frame_bgr)),
        scoring_for(ours.file.card, precision),
        None,
    )
    if None not in results:
        (tallies := scoring.parity_tallies()).add("", *map(scoring.answer, results))
        parity = tallies.results()[1] or tallies.results()[0]
    return Diff(compare_layers(ours.tap(frame_bgr), theirs.tap(frame_bgr), precision), parity, precision)
