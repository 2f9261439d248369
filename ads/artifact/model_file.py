"""An exported file, and the folder that holds its variants and its source weights."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import onnx
from google.protobuf.message import DecodeError

from ads.artifact import checksum
from ads.artifact.self_test import METADATA_KEY as SELF_TEST_KEY
from ads.artifact.self_test import SelfTest
from ads.base import files
from ads.base.errors import InputError, StaleError, UnavailableError
from ads.datasets.video import VIDEO_SUFFIXES
from ads.imaging.images import IMAGE_SUFFIXES
from ads.spec.card import METADATA_KEY, Card

VARIANTS = ("fp32", "fp16", "int8")
WEIGHTS_NAME = "reference.safetensors"
GRAPH_NAME = "reference.onnx"


@dataclass(frozen=True)
class ModelFile:
    path: Path
    card: Card
    content: bytes = field(repr=False)
    """Read once, so that what was checked is what runs."""
    self_test: SelfTest | None = field(default=None, repr=False)
    """None only before the file is published."""
    factory: str | None = None
    """The user's code for their own module, where they have named it."""

    @classmethod
    def read(cls, path: Path) -> "ModelFile":
        if path.suffix.lower() in (".safetensors", ".pt", ".pth"):
            raise InputError(f"{path} is a checkpoint. Make an ONNX file of it with `ads export` first.")
        if path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
            raise InputError(f"{path} is not a model. Name the export folder or the ONNX file first.")
        content = files.read_bytes(path)
        try:
            proto = onnx.ModelProto.FromString(content)
        except DecodeError:
            proto = onnx.ModelProto()
        if not proto.graph.output:
            raise InputError(f"{path} is truncated or is no ONNX file. Copy it again.")
        metadata = {entry.key: entry.value for entry in proto.metadata_props}
        if METADATA_KEY not in metadata:
            raise InputError(f"{path} has no ads card. Make one of it with `ads export`.")
        card = Card.from_json(metadata[METADATA_KEY], path)  # First, since a newer format may be checked otherwise.
        if not checksum.is_intact(content):
            raise InputError(
                f"{path} is damaged, or was changed after export: its checksum does not match. Copy it again."
            )
        try:
            return cls(path, card, content, msgspec.json.decode(metadata.get(SELF_TEST_KEY, ""), type=SelfTest))
        except msgspec.DecodeError as error:
            raise InputError(f"{path} has no sound self-test. Export it again.") from error

    def source_weights(self) -> Path:
        """The checkpoint that this file was made from."""
        if (own := self.card.own) and own.source == "onnx":
            raise UnavailableError(f"{self.path} was made from an ONNX file, so there is no PyTorch network to run.")
        if own and self.factory is None:
            raise UnavailableError(
                f"{self.path} is your own module. Name its code with --factory to run it in PyTorch."
            )
        return self._kept(WEIGHTS_NAME, self.card.export and self.card.export.weights_sha256)

    def source_graph(self) -> Path:
        """The untouched graph of a user's own model."""
        return self._kept(GRAPH_NAME, self.card.export and self.card.export.graph_sha256)

    def _kept(self, name: str, sha256: object) -> Path:
        path = self.path.with_name(name)
        if not path.is_file():
            raise InputError(f"{path} is missing. Copy the whole export folder.")
        if files.sha256(files.read_bytes(path)) != sha256:
            raise StaleError(
                f"{path} is not what {self.path.name} was made from: one has stale weights, or is damaged. "
                "Export again, or copy the whole export folder again."
            )
        return path

    def as_fp32(self) -> "ModelFile":
        """For a runtime that runs the source of this file, whatever its variant."""
        return replace(self, card=replace(self.card.as_variant("fp32"), quantisation=None, tuning=None))

    def with_score_threshold(self, threshold: float | None) -> "ModelFile":
        return replace(self, card=self.card.with_score_threshold(threshold))

    def for_scoring(self) -> "ModelFile":
        return replace(self, card=self.card.for_scoring())

    def with_factory(self, factory: str | None) -> "ModelFile":
        if factory is not None and not (self.card.own and self.card.own.source == "torch"):
            raise InputError(f"{self.path} was not made from your own PyTorch module. Leave out the factory.")
        return replace(self, factory=factory)


def read_variant(path: Path, variant: str | None) -> ModelFile:
    """That variant of an export folder, by default the most precise one; or the file that `path` names."""
    found = list_variants(path)
    if variant is None:
        return ModelFile.read(found[0])
    if (variant := variant.lower()) not in VARIANTS:
        raise InputError(f"There is no variant {variant!r}. Choose from: {', '.join(VARIANTS)}.")
    if path.is_dir() and (path := path / f"{variant}.onnx") not in found:
        raise InputError(f"There is no {path}. Write it with `ads export`, or choose another variant.")
    if (file := ModelFile.read(path)).card.variant != variant:
        raise InputError(f"{path} is {file.card.variant}, not {variant}. Give the export folder, or the other file.")
    return file


def list_variants(path: Path) -> list[Path]:
    """The ONNX files of an export folder, or the one file that `path` names."""
    if not path.is_dir():
        return [path]
    if found := [file for variant in VARIANTS if (file := path / f"{variant}.onnx").exists()]:
        return found
    raise InputError(f"{path} holds no fp32.onnx. Give a folder that `ads export` wrote, or an ONNX file.")
