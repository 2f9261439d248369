"""All that an export was asked to do."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ads.base.arguments import COUNT, FRACTION, POINTS, POSITIVE, SHARE, option, refuse_given
from ads.base.errors import InputError
from ads.datasets.dataset import Frames
from ads.datasets.label_choice import GivenLabels
from ads.heads.description import Description, read_description, with_normalisation
from ads.heads.registry import find_kind, require_options
from ads.imaging.pixel_formats.registry import format_of
from ads.runtimes import registry
from ads.runtimes.runtime import Runtime
from ads.spec.card import Card
from ads.spec.frame import Channels, Input, Size, Window, YuvMatrix, YuvRange
from ads.spec.kinds import BOXES_KIND
from ads.spec.precision import FP32
from ads.spec.stated_input import ChannelOrder, StatedInput

CALIBRATION_FRAMES = 64
COMPRESS_MINUTES = 15
_LOSSY_OPTIONS = ("target", "max_miou_drop", "max_ap_drop", "max_class_drop", "max_float_share", "calibration_frames")
INT8_OPTIONS = (*_LOSSY_OPTIONS, "qat_minutes")
CAMERA_OPTIONS = ("camera", "pixel_format", "yuv_matrix", "yuv_range", "roi")
_MAX_RELEASE_LENGTH = 200
TUNED_RUNTIMES = ("onnxruntime", "openvino")

Trainer = Callable[[Any], None]
"""Trains a torch module in place, on batches of at least 2 frames of the card's size, without changing its mode."""
MakeTrainer = Callable[[Card, Frames | None], Trainer]
"""Takes the card and the labelled training frames, if there are any. Raises if it cannot train on those."""


@dataclass(frozen=True)
class Request:
    """Its fields are the arguments of `ads.export_model`, which documents them."""

    source: Any
    """A path, a factory's name or a torch module."""
    folder: Path
    overwrite: bool = False

    describe: Path | None = None
    labels: GivenLabels | None = None
    size: Size | None = None
    normalisation: str | None = None
    mean: Channels | None = None
    std: Channels | None = None
    channels: ChannelOrder | None = None
    decoder: str | None = None
    reference: Any = None
    """The float model, as another source, of a file that is quantised already."""
    output_name: str | None = None
    weights: Path | None = None
    weights_key: str | None = None
    model: str | None = None
    backbone: str | None = None
    options: Mapping[str, int] | None = None

    release: str | None = None
    camera: Size | None = None
    pixel_format: str | None = None
    yuv_matrix: YuvMatrix | None = None
    yuv_range: YuvRange | None = None
    roi: Window | None = None
    scores: bool = False
    nms: bool | None = None
    nms_iou: float | None = None
    score_threshold: float | None = None

    data: Path | Frames | None = None
    min_agreement: float = FP32.pixel_parity.overall
    fp16: bool = False
    waive: tuple[str, ...] = ()

    int8: bool = False
    target: str | None = None
    max_miou_drop: float | None = None
    max_ap_drop: float | None = None
    max_class_drop: float | Mapping[str, float] | None = None
    max_float_share: float | None = None
    calibration_frames: int | None = None
    qat_minutes: float | None = None

    compress: bool = False
    compress_minutes: float | None = None
    deadline_ms: float | None = None

    tune: bool = False
    runtime: str | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.folder.suffix.lower() == ".onnx" and not self.folder.is_dir():
            raise InputError(
                f"{option('folder')} names the folder for fp32.onnx, not a file. "
                f"Try {option('folder', str(self.folder.with_suffix('')))}"
            )
        if self.release is not None and not _is_release_name(self.release):
            raise InputError(
                f"{option('release')} is {self.release!r}. Give one line of up to {_MAX_RELEASE_LENGTH} characters, "
                "such as 2.4.1."
            )
        if self.roi is not None and self.camera is None:
            raise InputError(
                f"{option('roi')} is in the camera's pixels. Add its size, as {option('camera', '1920x1080')}."
            )
        FRACTION.check(min_agreement=self.min_agreement)
        FRACTION.check_optional(max_float_share=self.max_float_share)
        SHARE.check_optional(nms_iou=self.nms_iou, score_threshold=self.score_threshold)
        POINTS.check_optional(max_miou_drop=self.max_miou_drop, max_ap_drop=self.max_ap_drop)
        COUNT.check_optional(calibration_frames=self.calibration_frames, threads=self.threads)
        POSITIVE.check_optional(
            qat_minutes=self.qat_minutes, compress_minutes=self.compress_minutes, deadline_ms=self.deadline_ms
        )
        if not self.int8:
            unused = ("qat_minutes",) if self.compress else INT8_OPTIONS
            self.refuse(unused, f"is an option of INT8. Add {option('int8', True)}, or leave it out.")
        if not self.compress:
            advice = f"is an option of compression. Add {option('compress', True)}, or leave it out."
            self.refuse(("compress_minutes", "deadline_ms"), advice)
        elif self.target == "tensorrt":
            raise InputError(f"{option('compress', True)} is for the CPU runtimes. Leave out {option('target')}.")
        if not (self.tune or self.compress):
            self.refuse(("runtime", "threads"), f"is an option of tuning. Add {option('tune', True)}, or leave it out.")
        elif self.runtime not in TUNED_RUNTIMES:
            choices = " or ".join(option("runtime", name) for name in TUNED_RUNTIMES)
            job = "compress" if self.compress else "tune"
            raise InputError(f"{option(job, True)} is for the CPU runtimes. Say which runtime to {job} for: {choices}.")

    def given(self, names: Iterable[str]) -> dict[str, Any]:
        """Return those of the named fields that differ from their defaults."""
        defaults = {each.name: each.default for each in fields(self)}
        return {name: getattr(self, name) for name in names if getattr(self, name) != defaults[name]}

    def refuse(self, names: Iterable[str], reason: str) -> None:
        refuse_given(self.given(names), reason)

    @property
    def path(self) -> Path | None:
        """The source, unless it is a module."""
        return Path(self.source) if isinstance(self.source, str | os.PathLike) else None

    @property
    def tuned_runtime(self) -> Runtime:
        runtime = registry.find(self.runtime or "")
        runtime.require()
        return runtime

    @cached_property
    def description(self) -> Description:
        """The description's file, with each option in place of its key."""
        description = read_description(self.describe)
        options = with_normalisation(StatedInput(self.size, self.channels, self.mean, self.std), self.normalisation)
        description = replace(description, input=options.over(description.input))
        if len(description.heads) > 1:
            self.refuse(
                ("labels", "output_name", "decoder"),
                f"is for one head, and {self.describe} has several. Put it in there.",
            )
            return description
        ((name, head),) = description.heads.items()
        head = replace(head, given_labels=self.labels or head.given_labels)
        if self.output_name is not None:
            head = replace(head, outputs=tuple(part.strip() for part in self.output_name.split(",")))
        if self.decoder is not None:
            if head.kind != BOXES_KIND and head.settings:
                raise InputError(f"{self.describe} describes a {head.kind}. Leave out {option('decoder')}.")
            name = BOXES_KIND if name == head.kind else name
            head = replace(head, kind=BOXES_KIND, settings={**head.settings, "decoder": self.decoder})
        return replace(description, heads={name: head})

    def settle(self, card: Card) -> Card:
        """Put the options that change a source's frame and its heads into its card."""
        require_options(card, self.given(("scores", "nms", "nms_iou", "score_threshold")))
        heads = {}
        for name, head in card.heads.items():
            kind = find_kind(head.kind)
            keys = [key for key in kind.options if key in kind.keys]
            # The description's values are put in again, since recognising a model's outputs may have reset them.
            described = self.description.of_head(name).settings
            given = {key: described[key] for key in keys if key in described} | self.given(keys)
            heads[name] = kind.configure(head, given) if given else head
        return replace(card, heads=heads, input=self._settled_input(card.input))

    def _settled_input(self, spec: Input) -> Input:
        spec = replace(spec, size=self.size or spec.size, camera=self.camera)
        spec = replace(spec, **self.given(CAMERA_OPTIONS))
        pixel_format = format_of(spec)
        if pixel_format.colours != "yuv":
            self.refuse(("yuv_matrix", "yuv_range"), f"is for YUV frames. Add {option('pixel_format', 'nv12')}, say.")
        if any(side % step for side, step in zip(spec.whole_size, pixel_format.multiple, strict=True)):
            raise InputError(
                f"No {pixel_format.name} frame has the size {spec.whole_size}, since its pixels come in pairs. "
                f"Give the camera's size, such as {option('camera', str(spec.whole_size.rounded_up(2)))}."
            )
        return replace(spec, camera=spec.whole_size) if spec.is_for_one_camera else spec


def _is_release_name(name: object) -> bool:
    return isinstance(name, str) and name.isprintable() and 0 < len(name.strip()) <= len(name) <= _MAX_RELEASE_LENGTH
