"""What a model says about itself. The card sits in the safetensors header and in the ONNX metadata."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from ads.base.errors import InputError

FORMAT_VERSION = 1
METADATA_KEY = "ads.card"
MAX_SIDE = 8192
MAX_CLASSES = 255  # Masks are uint8, and 255 marks unlabelled pixels.

LETTERBOX_GREY = 127
MAX_LOG_SIZE = 10.0  # A box is at most e to this times its anchor.
SCORING_THRESHOLD = 0.001  # Low, as for published AP.
MIN_PROBABILITY = 1e-30  # Before a logarithm.

_OLDER_NAMES = {"motorbike": "motorcycle", "aeroplane": "airplane", "sofa": "couch", "tvmonitor": "tv"}

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

Task = Literal["segmentation", "detection"]


class Size(NamedTuple):
    """Width by height, as cameras are named."""

    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    @classmethod
    def parse(cls, text: str) -> "Size":
        match = re.fullmatch(r"\s*(\d{1,9})\s*[xX\u00d7]\s*(\d{1,9})\s*", text)
        if match is None:
            raise InputError(f"{text!r} is not a size. Write width x height, such as 480x360.")
        return cls(int(match[1]), int(match[2])).checked()

    def checked(self) -> "Size":
        if not 1 <= min(self) <= max(self) <= MAX_SIDE:
            raise InputError(f"The size {self} is out of range. Keep each side between 1 and {MAX_SIDE}.")
        return self

    def at_most(self, width: int) -> "Size":
        return self if self.width <= width else Size(width, max(1, round(self.height * width / self.width)))

    def rounded_up(self, multiple: int) -> "Size":
        return Size(self.width + -self.width % multiple, self.height + -self.height % multiple)


@dataclass(frozen=True)
class Labels:
    """The classes in id order, and the colours that they are drawn in."""

    names: tuple[str, ...]
    colours_rgb: tuple[tuple[int, int, int], ...]

    def __post_init__(self) -> None:
        if not 1 <= len(self.names) <= MAX_CLASSES:
            raise InputError(f"A model needs 1 to {MAX_CLASSES} classes, not {len(self.names)}.")
        if not len(set(self.names)) == len(self.names) == len(self.colours_rgb):
            raise InputError("Each class needs a name of its own and one colour.")

    def __len__(self) -> int:
        return len(self.names)

    def means_the_same(self, other: "Labels") -> bool:
        """In any letter case, and under COCO's names or the older ones that Darknet and VOC have for them."""
        plain = [[re.sub(r"[-_ ]", "", name.lower()) for name in each.names] for each in (self, other)]
        ours, theirs = ([_OLDER_NAMES.get(name, name) for name in names] for names in plain)
        return ours == theirs


@dataclass(frozen=True)
class Input:
    """How a frame becomes the network's input, in the order of the fields."""

    size: Size
    resize: Literal["stretch", "letterbox"] = "stretch"
    """A letterbox keeps the frame's shape, in the middle of mid-grey."""
    interpolation: Literal["bilinear"] = "bilinear"
    camera: Size | None = None
    """If set, the graph takes frames of this size and resizes them itself, in float."""
    channels: Literal["rgb", "bgr"] = "rgb"
    mean: tuple[float, float, float] = IMAGENET_MEAN
    """Like `std`, in the order of `channels`, for pixels scaled to 0..1."""
    std: tuple[float, float, float] = IMAGENET_STD
    stride: int = 1
    """Zeros are added below and to the right, up to a multiple of this."""

    def __post_init__(self) -> None:
        self.size.checked()
        self.frame_size.checked()
        if self.stride < 1 or min(self.std) <= 0:
            raise InputError("The stride and each std must be above zero.")

    def place(self, frame: Size) -> tuple[Size, int, int]:
        """The size, the left and the top that a frame gets within the one that the graph takes."""
        return self._fitted(frame, self.size) if self.camera is None else (self.camera, 0, 0)

    def place_in_graph(self) -> tuple[Size, int, int]:
        """The same, for the graph's frame within what the network sees."""
        return self._fitted(self.frame_size, self.size)

    def _fitted(self, frame: Size, room: Size) -> tuple[Size, int, int]:
        if self.resize == "stretch":
            return room, 0, 0
        if room.width * frame.height < room.height * frame.width:
            fitted = Size(room.width, max(1, frame.height * room.width // frame.width))
        else:
            fitted = Size(max(1, frame.width * room.height // frame.height), room.height)
        return fitted, (room.width - fitted.width) // 2, (room.height - fitted.height) // 2

    def ordered(self, rgb: tuple[float, float, float]) -> tuple[float, float, float]:
        """Values for red, green and blue, in the order of `channels`."""
        return rgb if self.channels == "rgb" else rgb[::-1]

    @property
    def frame_size(self) -> Size:
        """The size of the frame that the graph takes, and of the mask that it returns."""
        return self.camera or self.size

    @property
    def padded_size(self) -> Size:
        return self.size.rounded_up(self.stride)


@dataclass(frozen=True)
class Network:
    """All that is needed to build a network of the zoo again."""

    name: str
    backbone: str | None = None
    options: dict[str, int] = field(default_factory=dict)
    config: str | None = None
    """For the name "darknet", its layers."""
    pruned: dict[str, tuple[int, int]] = field(default_factory=dict)
    """By layer, how many input and output channels it has lost."""

    def __str__(self) -> str:
        return "pruned " * bool(self.pruned) + (f"{self.name} on {self.backbone}" if self.backbone else self.name)


@dataclass(frozen=True)
class Head:
    stride: int
    anchors: tuple[tuple[float, float], ...]
    """Widths and heights, in the pixels that the network sees."""
    scale_xy: float = 1.0
    """How many cells a box's centre ranges over."""


@dataclass(frozen=True)
class Detector:
    """How a YOLO network's logits become boxes."""

    heads: tuple[Head, ...]
    score_threshold: float = 0.25
    nms_iou: float = 0.45
    nms_in_graph: bool = True
    max_boxes: int = 300
    max_boxes_per_class: int = 100

    @property
    def nudged_iou(self) -> float:
        """At exactly the limit, ONNX Runtime keeps a box and OpenVINO drops it. With this, both keep it."""
        return min(self.nms_iou + 1e-6, 1.0)


@dataclass(frozen=True)
class Own:
    """How the answer of a user's own model is read. It never names code."""

    source: Literal["torch", "onnx"]
    output: str | None
    values: Literal["logits", "probabilities"] = "logits"
    input_layout: Literal["nchw", "nhwc"] = "nchw"
    output_layout: Literal["nchw", "nhwc"] = "nchw"


@dataclass(frozen=True)
class Training:
    """Where the weights came from."""

    dataset: str
    steps: int
    minutes: float
    seed: int
    val_miou: float | None
    command: str | None = None
    credits: tuple[str, ...] = ()
    """Of the public datasets that the weights have learnt from, with their terms."""
    val_ap: float | None = None


@dataclass(frozen=True)
class Export:
    """What an ONNX file holds, and which weights it was made from."""

    variant: str
    scores: bool
    weights_sha256: str | None
    versions: dict[str, str]
    graph_sha256: str | None = None
    """Of the untouched graph that is kept for a user's own model."""


@dataclass(frozen=True)
class Budget:
    """The IoU, or for a detector the AP, that a lower precision may cost, as fractions."""

    overall: float = 0.01
    each_class: float = 0.02
    classes: dict[str, float] = field(default_factory=dict)
    """In place of `each_class`, for the classes named."""


@dataclass(frozen=True)
class Quantisation:
    """How an INT8 file was made, and what it was measured to cost."""

    target: str
    weight_bits: int
    budget: Budget
    calibration_frames: int
    calibration_sha256: str
    """Of the frames' BGR pixels, one frame after another."""
    judged_frames: int
    judged_against: Literal["labels", "fp32"]
    recipe: tuple[str, ...] = ()
    convolutions: int = 0
    float_layers: tuple[str, ...] = ()
    integer_convolutions: dict[str, int] = field(default_factory=dict)
    """By runtime, as counted on the machine that exported it."""
    drop: float = 0.0
    class_drop: dict[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Tuning:
    """Where a file's forms were chosen, and what they gained there."""

    runtime: str
    version: str
    processor: str
    features: tuple[str, ...]
    threads: int
    choices: dict[str, str]
    """By part or layer. What is not named has its usual form."""
    given_up: tuple[str, ...]
    """The parts and layers whose faster form cost parity."""
    agreement: float
    """With the untuned file."""
    untuned_ms: float
    tuned_ms: float


@dataclass(frozen=True)
class Card:
    labels: Labels
    input: Input
    network: Network | None = None
    training: Training | None = None
    export: Export | None = None
    quantisation: Quantisation | None = None
    tuning: Tuning | None = None
    own: Own | None = None
    task: Task = "segmentation"
    detector: Detector | None = None
    format: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if (self.task == "detection") != (self.detector is not None) or len(self.labels) < 1 + (self.detector is None):
            raise InputError("A detector needs its heads, and a segmentation model at least 2 classes.")

    @property
    def measure(self) -> str:
        """What its accuracy is given in."""
        return "IoU" if self.detector is None else "AP"

    def with_score_threshold(self, threshold: float | None) -> "Card":
        if threshold is None:
            return self
        if self.detector is None:
            raise InputError("A score threshold is for a detector, and this model segments. Leave it out.")
        if isinstance(threshold, bool) or not (isinstance(threshold, int | float) and 0 < threshold <= 1):
            raise InputError(f"The score threshold is {threshold!r}. Give a number above 0, up to 1.")
        return replace(self, detector=replace(self.detector, score_threshold=float(threshold)))

    def for_scoring(self) -> "Card":
        return self.with_score_threshold(SCORING_THRESHOLD if self.detector else None)

    @property
    def variant(self) -> str:
        return self.export.variant if self.export else "fp32"

    @property
    def scores(self) -> bool:
        return self.export is not None and self.export.scores

    @property
    def needs_exact_sums(self) -> bool:
        """Its integer weights are too large for the 16-bit sums of an x86 CPU without VNNI."""
        return self.quantisation is not None and self.quantisation.weight_bits > 7

    @property
    def source_sha256(self) -> str | None:
        """A kept graph holds the code's changes as well as the weights'."""
        return (self.export.graph_sha256 or self.export.weights_sha256) if self.export else None

    @property
    def title(self) -> str:
        return str(self.network or "your own model")

    def with_scores(self) -> "Card":
        assert self.export is not None
        return replace(self, export=replace(self.export, scores=self.detector is None))

    def as_variant(self, variant: str) -> "Card":
        assert self.export is not None
        return replace(self, export=replace(self.export, variant=variant))

    def has_same_source(self, other: "Card") -> bool:
        """Whether two exported files are variants of one model."""
        same_job = all(
            getattr(self, name) == getattr(other, name) for name in ("input", "labels", "scores", "detector")
        )
        return same_job and self.source_sha256 == other.source_sha256 is not None

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str, source: Path) -> "Card":
        try:
            version = msgspec.json.decode(text, type=_Versioned).format
            if version <= FORMAT_VERSION:
                return msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, InputError) as error:
            raise InputError(f"The card in {source} is damaged ({error}). Copy the file again.") from error
        raise InputError(
            f"{source} has format {version}, and this release of ads reads up to {FORMAT_VERSION}. Upgrade ads."
        )


@dataclass(frozen=True)
class _Versioned:
    format: int
