"""Gives each picture and each slice of the page an anchor, and finds those that bear on a check."""

import itertools
from dataclasses import dataclass

from ads.bench import figures
from ads.bench.gate_file import RUN_KEYS
from ads.bench.harness import BenchRun
from ads.bench.report import Result
from ads.measure.checks import Check
from ads.measure.evidence import Exhibit
from ads.measure.limits import OBJECT_KEYS

_MAX_LINKS = 3


@dataclass(frozen=True)
class Shown:
    anchor: str
    exhibit: Exhibit


class EvidenceIndex:
    """Anchors are numbered, so that no name of the user's gets into one."""

    def __init__(self, run: BenchRun) -> None:
        results = run.report.results
        judged = [check.slice for check in run.report.all_checks if check.slice is not None]
        self.slice_names = list(dict.fromkeys([*figures.slice_names(results), *judged]))
        self._heads = list(run.card.heads)
        numbers = itertools.count(1)
        self._shown = {
            key: [Shown(f"exhibit-{next(numbers)}", each) for each in exhibits if each.pictures]
            for key, exhibits in run.exhibits.items()
        }

    def shown(self, result: Result, head: str) -> list[Shown]:
        return self._shown.get((result.title, head), [])

    def slice_anchor(self, head: str | None, name: str) -> str:
        return f"slice-{self._heads.index(head) if head else 0}-{self.slice_names.index(name)}"

    def links(self, result: Result, check: Check) -> list[tuple[str, str]]:
        """Return the text and the anchor of each link from a check that did not pass."""
        links = [] if check.slice is None else [(f"slice {check.slice}", self.slice_anchor(check.head, check.slice))]
        if check.outcome != "failed" or check.key in (*RUN_KEYS, "self-test"):
            return links
        shown = self.shown(result, check.head or self._heads[0])
        crops = [each for each in shown if _is_crop_for(each.exhibit, check)]
        frames = [each for each in shown if each.exhibit.mismatch is None]
        named = [each for each in frames if each.exhibit.frame in check.frames]
        for each in (crops or named or frames[:1])[:_MAX_LINKS]:
            mismatch = each.exhibit.mismatch
            links.append(
                (f"{mismatch.class_name} in {mismatch.frame}" if mismatch else each.exhibit.frame, each.anchor)
            )
        return links


def _is_crop_for(exhibit: Exhibit, check: Check) -> bool:
    mismatch = exhibit.mismatch
    if mismatch is None or (check.slice is not None and mismatch.frame not in check.frames):
        return False
    return check.key == OBJECT_KEYS[mismatch.type] or check.key.partition(".")[2] == mismatch.class_name
