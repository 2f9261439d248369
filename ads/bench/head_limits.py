"""Joins the defaults of a file's head with what the gate file says."""

from dataclasses import dataclass

from ads.bench.gate_file import GateFile
from ads.heads.head import Head
from ads.heads.scoring import Scoring
from ads.measure.evaluate import WHOLE_SET
from ads.measure.limits import Limits, default_limits
from ads.measure.slice_checks import slice_defaults


@dataclass(frozen=True)
class HeadLimits:
    head: Head
    scoring: Scoring
    gate: GateFile

    def of(self, slice_name: str = WHOLE_SET) -> Limits:
        card = self.head.card
        defaults = default_limits(self.scoring)
        at_export = card.judged_heads.get(self.head.name)
        if at_export is not None:
            defaults = default_limits(self.scoring, at_export.budget, at_export.stray)
        whole = self.gate.head_limits(self.head.name, card.variant, defaults)
        if slice_name == WHOLE_SET:
            return whole
        limits = slice_defaults(defaults, whole, self.scoring.metric)
        for scope in self.gate.scopes_of(slice_name):
            limits = scope.for_head(self.head.name, card.variant, limits)
        return limits
