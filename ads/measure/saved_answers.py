"""A reference's answers on disk, tied to the classes and the pixels that they were made with."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from ads.base import files
from ads.base.arguments import option
from ads.base.errors import InputError
from ads.datasets.dataset import Sample
from ads.heads.head import Head
from ads.heads.registry import Heads
from ads.heads.scoring import Answer, Scoring, read_saved_json
from ads.imaging.images import size_of
from ads.spec.precision import FP32
from ads.system.parallel import ordered_map

_MANIFEST = "reference.json"


@dataclass(frozen=True)
class _SavedHead:
    kind: str
    labels: tuple[str, ...]


@dataclass(frozen=True)
class _Manifest:
    sha256: str | None
    """That of the model that gave the answers."""
    heads: list[_SavedHead]
    frames: dict[str, str]
    """The hash of each frame's pixels, by its name."""


class Answers(Protocol):
    """What the reference says about a frame."""

    def prepare(self, sample: Sample) -> None:
        """Compute the answers for this frame, unless they are stored."""

    def answer(self, head: Head, scoring: Scoring, sample: Sample) -> Answer: ...


class SavedAnswers:
    """The folders that the first release saved have no manifest, and are taken on trust."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        path = folder / _MANIFEST
        self._manifest: _Manifest | None = read_saved_json(path, _Manifest) if path.exists() else None

    @property
    def is_tied(self) -> bool:
        return self._manifest is not None

    @property
    def sha256(self) -> str | None:
        return self._manifest.sha256 if self._manifest else None

    @property
    def identifying_files(self) -> list[Path]:
        """Those that tell these answers from any others: the manifest, or every file if there is none."""
        if self.is_tied:
            return [self.folder / _MANIFEST]
        return sorted(path for path in self.folder.rglob("*") if path.is_file())

    def prepare(self, sample: Sample) -> None:
        """These are stored."""

    @classmethod
    def record(
        cls, folder: Path, heads: Heads, results: Iterable[tuple[Sample, Mapping[str, Any]]], sha256: str | None
    ) -> "SavedAnswers":
        """Save the reference's result for each head and each frame."""
        scorings = {name: head.scoring(FP32) for name, head in heads.items()}

        def save(result: tuple[Sample, Mapping[str, Any]]) -> tuple[str, str]:
            sample, by_head = result
            for name, scoring in scorings.items():
                stem = _stem(folder, heads[name], sample)
                stem.parent.mkdir(parents=True, exist_ok=True)
                scoring.save(stem, scoring.answer(by_head[name], with_ties=True))
            return sample.printable_name, sample.pixels_sha256.hex()

        frames = dict(ordered_map(save, results))
        files.write_json(folder / _MANIFEST, _Manifest(sha256, _described(heads), frames))
        return cls(folder)

    def require_classes(self, heads: Heads) -> None:
        if self._manifest is not None and set(self._manifest.heads) != set(_described(heads)):
            saved = "; ".join(", ".join(head.labels) for head in self._manifest.heads)
            raise InputError(
                f"{self.folder} was saved from a model with other classes, or with them in another order ({saved}). "
                f"Save this model's reference with {option('save_reference')}."
            )

    def answer(self, head: Head, scoring: Scoring, sample: Sample) -> Answer:
        answer = scoring.load(_stem(self.folder, head, sample), size_of(sample.frame_bgr))
        if (
            self._manifest is not None
            and self._manifest.frames.get(sample.printable_name) != sample.pixels_sha256.hex()
        ):
            raise InputError(
                f"The reference's answer for {sample.printable_name} was made from other pixels than this frame has. "
                f"Save the reference again with {option('save_reference')}, on these frames."
            )
        return answer


def _described(heads: Heads) -> list[_SavedHead]:
    return [_SavedHead(head.kind, head.labels.names) for head in heads.values()]


def _stem(folder: Path, head: Head, sample: Sample) -> Path:
    """Return what the names of one answer's files start with. Several heads each have a subfolder."""
    return folder / head.name / sample.name if head.card.has_several_heads else folder / sample.name
