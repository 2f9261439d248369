"""The mask head. It joins the other files of this folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ads.artifact.self_test import rough_frames
from ads.artifact.tensors import Outputs
from ads.base.errors import InputError
from ads.datasets.schemes import Scheme
from ads.heads.head import Array, Expected, Head, HeadGraph, Leads, Run, RunOptions
from ads.heads.mask import crf, reference, self_test
from ads.heads.mask.accuracy import MaskAccuracy
from ads.heads.mask.result import CONFIDENCE, MASK, PROBABILITIES, Segmentation
from ads.heads.mask.scoring import MaskScoring
from ads.heads.mask.settings import MaskSettings, as_planes, configure_mask, recognise_mask
from ads.heads.scoring import Scoring
from ads.imaging.images import Frame, Mask, resize_nearest
from ads.spec.card import HeadCard
from ads.spec.frame import Size
from ads.spec.kinds import MASK_KIND
from ads.spec.precision import Precision

if TYPE_CHECKING:
    from ads.heads.in_torch import TorchHead


@dataclass(frozen=True)
class MaskHead(Head):
    """Its logits are 1 x classes x height x width, at the size of the padded input."""

    kind = MASK_KIND
    accuracy_type = MaskAccuracy
    keys = ("scenery", "values", "layout", "align_corners")
    options = ("scores", "crf")

    is_reference: bool = False

    @cached_property
    def settings(self) -> MaskSettings:
        return self.head_card.settings_as(MaskSettings)

    @property
    def gives_scores(self) -> bool:
        """A reference always does, since its scores tell near-ties."""
        return self.card.scores or self.is_reference

    @classmethod
    def configure(cls, head: HeadCard, given: Mapping[str, Any]) -> HeadCard:
        return configure_mask(head, given)

    @classmethod
    def recognise(cls, head: HeadCard, outputs: Sequence[Array]) -> HeadCard:
        return recognise_mask(head, outputs)

    def lines_up(self, outputs: Sequence[Array]) -> bool:
        """Scores whose size was rounded would move every edge when they are stretched back."""
        height, width = as_planes(outputs[0], self.settings.layout).shape[1:]
        padded = self.card.input.padded_size
        factor = padded.width // width
        return self.settings.align_corners or padded == (width * factor, height * factor)

    def in_words(self) -> str:
        words = f"a mask, read as {self.settings.values}"
        if self.settings.align_corners:
            words += " with aligned corners"
        if self.card.scores:
            words += ", with each class's probability"
        return words

    def graph(self) -> HeadGraph:
        from ads.heads.mask.graph import MaskGraph

        return MaskGraph(self.card.input, len(self.labels), self.settings, self.gives_scores, self.qualified(MASK))

    def in_torch(self) -> "TorchHead":
        from ads.heads.mask.in_torch import TorchMask

        return TorchMask(self.card.input, self.settings, self.gives_scores)

    def read(self, outputs: Sequence[Array]) -> Array:
        return reference.read_scores(outputs[0], self.settings, self.card.input.padded_size)

    def reference(self, logits: Array) -> Outputs:
        return reference.mask_outputs(logits, self.card.input, self.gives_scores)

    def require_runnable(self) -> None:
        if len(self.labels) < 2:
            raise InputError("A mask needs at least 2 classes.")
        if self.run.crf:
            crf.require_crf(self.card)

    def decode(self, outputs: Outputs, fitted_bgr: Frame, frame_size: Size) -> Segmentation:
        if self.run.crf:
            outputs = crf.refine(fitted_bgr, outputs)
        return Segmentation(
            resize_nearest(outputs[MASK][0], frame_size),
            self.labels,
            resize_nearest(outputs[CONFIDENCE][0], frame_size) if CONFIDENCE in outputs else None,
            outputs[PROBABILITIES][0] if PROBABILITIES in outputs else None,
            self.settings.scenery,
            head=self.name,
        )

    def id_painter(self, scheme: Scheme | None) -> Callable[[Segmentation], Mask]:
        if scheme is None:
            return lambda result: result.mask
        stored_ids = scheme.stored_ids(self.labels)
        return lambda result: stored_ids[result.mask]

    def scoring(self, precision: Precision) -> Scoring:
        return MaskScoring(self.labels, self.card, self.settings.scenery, precision)

    def as_reference(self) -> Head:
        return replace(self, is_reference=True)

    def coverage(self, result: Segmentation) -> Array:
        return self_test.coverage(result.mask, len(self.labels))

    def leads(self, logits: Array) -> Leads:
        return self_test.leads(logits, self.card.input)

    def make_self_test(
        self, runs: Sequence[Run], frame_bgr: Frame, noisy: Sequence[Frame], precision: Precision
    ) -> Expected:
        exact_masks = [run(self, frame_bgr).mask for run in runs]
        noisy_masks = [runs[turn % len(runs)](self, frame).mask for turn, frame in enumerate(noisy)]
        rough_masks = [runs[turn % len(runs)](self, frame).mask for turn, frame in enumerate(rough_frames(frame_bgr))]
        return self_test.make(exact_masks, noisy_masks, rough_masks, len(self.labels), precision)

    def for_self_test(self, expected: Expected) -> Head:
        return replace(self, run=RunOptions())

    def self_test_agreement(self, expected: Expected, result: Segmentation) -> float:
        return self_test.agreement(self_test.stored_mask(expected), result.mask)

    def self_test_class_agreement(self, expected: Expected, result: Segmentation) -> Array:
        return self_test.class_agreement(self_test.stored_mask(expected), result.mask, len(self.labels))
