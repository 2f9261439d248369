"""Tunes an earlier export, as on the vehicle's computer."""

from dataclasses import replace
from pathlib import Path

from ads.artifact.folder import publish, require_replaceable
from ads.artifact.model_file import GRAPH_NAME, WEIGHTS_NAME, ModelFile, list_variants
from ads.base import files
from ads.base.errors import InputError
from ads.base.progress import Progress, silent
from ads.export import pipeline
from ads.export.self_test import finish
from ads.export.tune.tuner import tune
from ads.runtimes.adapter import Settings
from ads.serve.loading import open_model


def read_export(source: Path) -> list[ModelFile]:
    found = [ModelFile.read(path) for path in list_variants(source)]
    for file in found:
        if file.card.tuning is not None:
            raise InputError(f"{file.path} is tuned already. Give the export that was made without --tune.")
        if file is not found[0] and not file.card.has_same_source(found[0].card):
            raise InputError(f"{file.path} and {found[0].path} are not variants of one model. Name one of them.")
    if all(file.card.variant == "fp16" for file in found):
        raise InputError(f"{found[0].path} is for GPUs, and tuning is for CPUs. Give fp32.onnx or int8.onnx.")
    return found


def tune_export(
    found: list[ModelFile], folder: Path, request: pipeline.Request, progress: Progress = silent
) -> pipeline.Exported:
    """An FP16 file is copied as it is. So are the reference files, where they came along."""
    assert request.tune is not None
    card, source = found[0].card, found[0].path.parent
    frames = pipeline.frames_to_check(card, folder, replace(request, camera=card.input.camera))
    if folder.resolve() == source.resolve():
        raise InputError(
            f"Tuning would replace the untuned files in {source}, which each tuning starts from. Change -o."
        )
    assert card.export is not None
    kept = {}
    for name, sha256 in ((WEIGHTS_NAME, card.export.weights_sha256), (GRAPH_NAME, card.export.graph_sha256)):
        if (source / name).is_file() and files.sha256(content := files.read_bytes(source / name)) == sha256:
            kept[name] = content
    require_replaceable(folder, [file.card.variant for file in found], kept)
    made = {}
    for file in found:
        variant = file.card.variant
        made[variant] = file = replace(file, path=folder / f"{variant}.onnx")
        if variant != "fp16":
            with open_model(file, request.tune.check(), Settings(1)) as model:
                model.self_test()  # Or a runtime that is wrong here would vouch for itself.
            made[variant] = finish(tune(file, request.tune, frames, request.min_agreement, progress))
    return pipeline.Exported(made, frames, "the untuned file", {}, {}, [], publish(list(made.values()), kept))
