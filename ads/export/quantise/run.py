"""From a network to an INT8 file that is within its accuracy budget, or to the reason why there is none."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir

from ads.artifact.model_file import ModelFile
from ads.base.arguments import option
from ads.base.errors import CheckFailedError, InputError
from ads.base.progress import Progress
from ads.base.text import points_gained
from ads.export.assemble import assemble
from ads.export.data import ExportData
from ads.export.judge import Judge, Verdict, float_answers, waived_or_raise, with_waived
from ads.export.quantise.budgets import budgets_for
from ads.export.quantise.distance import Distance
from ads.export.quantise.float_layers import Attempt, Trial, leave_in_float
from ads.export.quantise.integer_share import integer_share
from ads.export.quantise.layers import all_layers
from ads.export.quantise.plan import Plan
from ads.export.quantise.prepare import prepared
from ads.export.quantise.qdq import apply_plan
from ads.export.quantise.recovery import recover
from ads.export.quantise.statistics import Calibration
from ads.export.quantise.targets import TARGETS
from ads.export.request import CALIBRATION_FRAMES, MakeTrainer, Request
from ads.export.sources.source import Calibrated, Source
from ads.heads.registry import heads_of
from ads.measure.head_checks import check_frame_count
from ads.runtimes.saturation import exact_runtimes
from ads.spec.card import Card
from ads.spec.kinds import MASK_KIND
from ads.spec.origin import Quantisation, QuantisedHead

_MAX_VALIDATION_FRAMES = 500
_DISTANCE_FRAMES = 12
_MAX_FLOAT_SHARE = 0.5

OnAttempt = Callable[[str], None]
"""Called with one line that says what an attempt cost."""


class Quantiser:
    """Making one opens the data and checks the options, so that a slip is refused before the slow work."""

    def __init__(
        self,
        request: Request,
        source: Source,
        data: ExportData,
        make_trainer: MakeTrainer | None,
    ) -> None:
        if data.choice.is_empty():
            raise InputError(
                f"INT8 calibrates on real frames. Give a dataset, a folder of frames or a video as {option('data')}."
            )
        self._source = source
        self._heads = heads_of(source.card)
        self._target = TARGETS[request.target or "x86"]
        self._budgets = budgets_for(request, self._heads)
        self._max_float_share = _MAX_FLOAT_SHARE if request.max_float_share is None else request.max_float_share
        self._waivers = request.waive
        training = data.to_fit()
        self._calibration = training.spread(request.calibration_frames or CALIBRATION_FRAMES)
        self._validation = data.to_decide().spread(_MAX_VALIDATION_FRAMES)
        waived_or_raise(check_frame_count(len(self._validation)), request.waive, request.folder / "int8.onnx")
        labelled = training.frames_of(next(iter(self._heads)))
        self._trainer = make_trainer(source.card, labelled) if make_trainer else None
        is_one_mask = [head.kind for head in source.card.heads.values()] == [MASK_KIND]
        self._could_fine_tune = source.can_fine_tune and is_one_mask and labelled is not None

    def quantise(self, fp32: ModelFile, progress: Progress, on_attempt: OnAttempt | None) -> ModelFile:
        path = fp32.path.with_name("int8.onnx")
        record = self._record()
        card = replace(fp32.card.as_variant("int8"), quantisation=record)
        runtimes = exact_runtimes(ModelFile(path, card, b""))
        with float_answers(self._source.graph, fp32.card, self._validation, progress) as answers:
            judge = Judge(self._validation, answers, self._budgets, self._waivers, progress)

            def trial(network: ir.Model, plan: Plan, stage: str, give_up_above: float = float("inf")) -> Attempt:
                verdict = judge.verdict(
                    assemble(apply_plan(network, plan), card, path), f"Scoring {stage}", give_up_above
                )
                if on_attempt is not None:
                    on_attempt(f"INT8, {stage}: {self._in_words(verdict)}")
                return Attempt(network, plan, verdict)

            best = self._search(card, trial, progress)
            self._require_within_budget(best.verdict, path)
            quantised = apply_plan(best.network, best.plan)
            file = assemble(quantised, card, path)
            strays = judge.strays(file, best.verdict)

        layers = all_layers(best.network.graph)
        censuses = {runtime.name: runtime.take_census(file) for runtime in runtimes}
        heads = {name: replace(head, stray=strays.get(name)) for name, head in record.heads.items()}
        for name, cost in best.verdict.costs.items():
            heads[name] = replace(heads[name], drop=cost.overall, class_drop=cost.classes)
        record = replace(
            record,
            heads=heads,
            recipe=best.plan.steps,
            convolutions=sum(layer.is_convolution for layer in layers),
            matrix_products=sum(not layer.is_convolution for layer in layers),
            float_layers=tuple(layer.title for layer in layers if layer.name not in best.plan.integer_layers),
            integer_convolutions={name: census.convolutions for name, census in censuses.items()},
            integer_matrix_products={name: census.matrix_products for name, census in censuses.items()},
            integer_share={name: integer_share(file, layers, census) for name, census in censuses.items()},
        )
        return assemble(quantised, with_waived(replace(card, quantisation=record), judge.waived), path)

    def _search(self, card: Card, trial: Trial, progress: Progress) -> Attempt:
        """Try the free steps, then fine-tuning, then layers in float, until the budget is met."""
        distance = Distance(self._source.graph, card, self._validation.spread(_DISTANCE_FRAMES))

        def recovered(start: Calibrated, stage: str) -> Attempt:
            calibration = Calibration(prepared(start.network), card, self._calibration, progress)
            if not calibration.layers:
                raise InputError(
                    "This network has no layer to quantise, but for those that make its logits. "
                    f"Export it without {option('int8')}."
                )
            network, plan = recover(calibration, start.ranges, self._target, start.origin, distance)
            return trial(network, plan, stage)

        best = recovered(self._source.calibrate(self._calibration, self._target, progress), "calibration")
        if best.verdict.share > 1 and self._trainer is not None:
            fine_tuned = self._source.fine_tune(self._target, self._trainer)
            if fine_tuned is not None:
                best = min(best, recovered(fine_tuned, "fine-tuning"), key=lambda attempt: attempt.verdict.share)
        if best.verdict.share > 1:
            calibration = Calibration(best.network, card, self._calibration, progress)
            best = leave_in_float(best, calibration, self._max_float_share, trial)
        return best

    def _record(self) -> Quantisation:
        """Return what the card says before anything is measured."""
        digest = hashlib.sha256()
        for sample in self._calibration:
            digest.update(sample.frame_bgr.tobytes())
        heads = {
            name: QuantisedHead(budget, "labels" if name in self._validation.class_maps else "fp32")
            for name, budget in self._budgets.items()
        }
        return Quantisation(
            target=self._target.name,
            weight_bits=self._target.weight_bits,
            calibration_frames=len(self._calibration),
            calibration_sha256=digest.hexdigest(),
            judged_frames=len(self._validation),
            heads=heads,
        )

    def _in_words(self, verdict: Verdict) -> str:
        parts = []
        for name, cost in verdict.costs.items():
            head = self._heads[name]
            words = f"{head.accuracy_type.metric.mean} {points_gained(cost.overall)}"
            if cost.judged_classes:
                worst, drop = max(cost.judged_classes.items(), key=lambda item: item[1])
                words += f", worst class {worst} {points_gained(drop)}"
            parts.append(head.about(words))
        return "; ".join(parts) + self._why_missed(verdict)

    def _is_over_budget(self, verdict: Verdict) -> bool:
        return any(cost.share_of(self._budgets[name]) > 1 for name, cost in verdict.costs.items())

    def _why_missed(self, verdict: Verdict) -> str:
        if self._is_over_budget(verdict):
            return ", over budget"
        return f", but {verdict.misses[0]}" if verdict.misses else ""

    def _require_within_budget(self, verdict: Verdict, path: Path) -> None:
        if verdict.misses:
            raise CheckFailedError(
                f"{path} was not written. At best, on {verdict.runtime}, {'; '.join(verdict.misses)}. "
                f"Try {self._remedies(verdict)}."
            )

    def _remedies(self, verdict: Verdict) -> str:
        """Name only what this source allows, and what bears on the miss. Fine-tuning does nothing for parity."""
        drops = sorted({option(head.accuracy_type.metric.drop_option) for head in self._heads.values()})
        remedies = []
        if self._is_over_budget(verdict) and self._could_fine_tune:
            remedies.append(f"{'more ' if self._trainer else ''}{option('qat_minutes')}")
        if self._max_float_share < 1:
            remedies.append(f"a higher {option('max_float_share')}")
        if self._is_over_budget(verdict):
            remedies.append(f"a higher {' or '.join([*drops, option('max_class_drop')])}")
        else:
            remedies.append(f"a higher {' or '.join(drops)}, which widens the limits of parity too")
        return ", or ".join(remedies)
