"""Reads and checks all that a bench run was given, before anything runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ads.artifact.model_file import ModelFile, list_variants
from ads.base import files
from ads.base.errors import InputError, StaleError
from ads.bench.baseline import Baseline
from ads.bench.candidates import Entrant, choose_entrants
from ads.bench.environment import describe_environment
from ads.bench.job import Job, Measure, Reference, Workload
from ads.bench.limits import GateFile
from ads.bench.reference import choose_reference
from ads.bench.report import Check
from ads.bench.workload import open_workload
from ads.datasets.class_map import ClassMap, read_class_map
from ads.datasets.dataset import Frames
from ads.datasets.label_choice import LabelChoice
from ads.heads.boxes.accuracy import require_box_metrics
from ads.heads.mask.crf import require_crf
from ads.imaging.images import IGNORE
from ads.runtimes.adapter import Settings
from ads.system.processor import thread_count


@dataclass(frozen=True)
class Request:
    data: Path | None = None
    split: str | None = None
    runtimes: Sequence[str] = ()
    """Each as `NAME` or `NAME:OPTIONS`. By default, every one that can run here."""
    frames: int | None = None
    threads: int | None = None
    reference: Path | None = None
    save_reference: Path | None = None
    pythons: Mapping[str, Path] = field(default_factory=dict)
    """By runtime, an interpreter or an environment to run it in."""
    labels: str | None = None
    """The scheme or the class file of the data."""
    crf: bool = False
    """Measure each runtime once more, with the CRF."""
    class_map: Path | None = None
    gate: Path | None = None
    baseline: Path | None = None
    fps: float | None = None
    timed_frames: int | None = None
    factory: str | None = None
    score_threshold: float | None = None
    timeout: float = 300
    """Seconds without progress, after which a runtime has hung."""


@dataclass(frozen=True)
class Plan:
    request: Request
    files: list[ModelFile]
    entrants: list[Entrant]
    frames: Frames
    job: Job
    """To measure with. It lacks the file, the runtime and the reference."""
    reference: Reference | str
    """Or the reason why there is none."""
    gate: GateFile
    baseline: Baseline | None
    checks: list[Check]
    notes: list[str]


def make_plan(path: Path, request: Request) -> Plan:
    model_files = [ModelFile.read(file).with_factory(request.factory) for file in list_variants(path)]
    for named in filter(None, (path, request.reference, request.baseline)):
        files.as_text(named)
    if path.is_dir() and (renamed := next((file for file in model_files if file.card.variant != file.path.stem), None)):
        raise InputError(f"{renamed.path} is {renamed.card.variant}. Give it its own name back, or export again.")
    first, card = model_files[0], model_files[0].card
    checks = [
        Check.of("one export", False, f"{file.path} and {first.path} are from different exports: one has stale weights")
        for file in model_files[1:]
        if not file.card.has_same_source(card)
    ]
    model_files = [first, *(file for file in model_files[1:] if file.card.has_same_source(card))]
    if request.crf:
        require_crf(first)
    threads = thread_count(request.threads)
    entrants = choose_entrants(request.runtimes, request.pythons, threads, first)
    data = None if request.data is None else files.as_text(request.data)
    choice = LabelChoice(request.labels, card.labels, task=card.task)
    workload = Workload(data, request.split, request.frames, *card.input.frame_size, choice)
    frames = open_workload(workload)
    card.with_score_threshold(request.score_threshold)
    frames.require_task(card.task)
    if card.detector is not None and frames.labels is not None:
        require_box_metrics()
    class_map, notes = _class_map(request.class_map, first, frames)
    try:
        reference = choose_reference(first, request.reference)
    except StaleError as error:
        checks.append(Check.of("reference is the source", False, str(error)))
        reference = "the reference is not this file's"
    if request.save_reference is not None:
        _require_savable(request.save_reference, reference)

    scored = card.labels.names if class_map is None else class_map.names
    gate = GateFile() if request.gate is None else GateFile.read(request.gate, card.labels.names, scored, card.task)
    for variant in sorted(gate.by_variant.keys() - {file.card.variant for file in model_files}):
        if path.is_dir():
            checks.append(Check.unchecked(f"[{variant}]", f"{path} has no {variant}.onnx of this export. Export it"))
        else:
            notes.append(f"The limits under [{variant}] do not apply, since {path} is {card.variant}.")
    baseline = Baseline.read(request.baseline, describe_environment()) if request.baseline else None
    job = Job(
        Measure(class_map, request.fps, request.timed_frames),
        workload,
        Settings(threads),
        request.factory,
        request.score_threshold,
    )
    return Plan(request, model_files, entrants, frames, job, reference, gate, baseline, checks, notes)


def _class_map(path: Path | None, file: ModelFile, frames: Frames) -> tuple[ClassMap | None, list[str]]:
    if path is None:
        frames.require_labels(file.card)
        return None, []
    if frames.labels is None:
        raise InputError(f"--class-map needs labels, and {frames.description} has none. Give a dataset as --data.")
    class_map = read_class_map(path, file.card.labels, frames.labels)
    left_out = [name for name, place in zip(frames.labels.names, class_map.of_dataset, strict=True) if place == IGNORE]
    return class_map, [f"Not scored, since {path} maps nothing to them: {', '.join(left_out)}."] * bool(left_out)


def _require_savable(folder: Path, reference: Reference | str) -> None:
    if isinstance(reference, str) or reference.kind is None:
        cause = reference if isinstance(reference, str) else "--reference names saved masks"
        raise InputError(f"--save-reference needs a model to run as the reference, and {cause}.")
    files.require_writable_folder(folder)
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Give --save-reference a new folder.")
