"""Chooses what parity is measured against."""

from pathlib import Path

from ads.artifact.model_file import GRAPH_NAME, WEIGHTS_NAME, ModelFile
from ads.base import files
from ads.base.errors import InputError
from ads.bench.job import Reference
from ads.runtimes import registry
from ads.runtimes.runtime import Runtime


def choose_reference(file: ModelFile, asked: Path | None) -> Reference | str:
    """The reference, or the reason why there is none. Raises `StaleError` if it is not the file's own."""
    if asked is None:
        return _kept_beside(file)
    if (asked / "fp32.onnx").is_file():
        asked = asked / "fp32.onnx"
    if asked.is_dir():
        return Reference(f"the masks in {asked}", str(asked))
    other = ModelFile.read(asked)
    if (other.card.labels.names, other.card.task) != (file.card.labels.names, file.card.task):
        raise InputError(f"The classes of {asked} differ from those of {file.path}. Give another --reference.")
    runtime = registry.installed_onnx_runtimes()[0].name
    return Reference(f"{asked} on {runtime}", str(asked), files.sha256(other.content), runtime)


def runtime_of(reference: Reference) -> Runtime:
    assert reference.kind is not None
    return {"torch": registry.REFERENCE, "graph": registry.UNTOUCHED}.get(reference.kind) or registry.find(
        reference.kind
    )


def _kept_beside(file: ModelFile) -> Reference | str:
    export, as_graph = file.card.export, file.card.own is not None and file.factory is None
    assert export is not None
    if file.factory is not None:
        registry.REFERENCE.require_installed()
    if not (as_graph or registry.REFERENCE.installed):
        return "PyTorch is not installed"
    if not file.path.with_name(name := GRAPH_NAME if as_graph else WEIGHTS_NAME).exists():
        return f"there is no {name} beside {file.path}"
    if as_graph:
        description = f"{file.source_graph()} on {registry.installed_onnx_runtimes()[0].name}"
        return Reference(description, str(file.path), export.graph_sha256, "graph")
    file.source_weights()
    return Reference("PyTorch FP32 on the CPU", str(file.path), export.weights_sha256, "torch")
