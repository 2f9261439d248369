"""What a model says about its own input and classes: in an ONNX file, in Hugging Face's files, or in timm's config."""

import ast
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import onnx

from ads.base import files
from ads.base.errors import InputError, first_line
from ads.datasets.known import COCO_91
from ads.spec.frame import optional_channels
from ads.spec.labels import MAX_CLASSES, is_unused
from ads.spec.stated_input import StatedInput
from ads.system.quiet import quietly

if TYPE_CHECKING:
    from torch import nn

PREPROCESSOR_NAME = "preprocessor_config.json"
_CONFIG_NAME = "config.json"
_MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Metadata:
    input: StatedInput = field(default_factory=StatedInput)
    backbone_input: StatedInput = field(default_factory=StatedInput)
    """What a timm backbone was pretrained on. The whole model may have been trained on another, so it counts last."""
    names: tuple[str, ...] | None = None


class _Preprocessor(msgspec.Struct):
    """The keys of a Hugging Face image processor that decide the pixels' values."""

    do_normalize: bool | None = None
    image_mean: float | list[float] | None = None
    image_std: float | list[float] | None = None
    do_rescale: bool = True
    rescale_factor: float = 1 / 255
    do_flip_channel_order: bool | None = None
    image_processor_type: str = ""
    feature_extractor_type: str = ""


class _Config(msgspec.Struct):
    id2label: dict[int, str] = {}


def of_onnx(proto: onnx.ModelProto, path: Path) -> Metadata:
    """The YOLO families keep `names` in the file. Hugging Face's exporter leaves its two files beside it."""
    stored = {entry.key: entry.value for entry in proto.metadata_props}
    names = _yolo_names(stored["names"]) if "names" in stored else None
    preprocessor = path.with_name(PREPROCESSOR_NAME)
    if not preprocessor.is_file():
        return Metadata(names=names)
    config = path.with_name(_CONFIG_NAME)
    if names is None and config.is_file():
        names = _names(_read_json(config, _Config).id2label)
    return Metadata(_preprocessor_input(preprocessor), names=names)


def of_module(module: "nn.Module") -> Metadata:
    """A model that is wrapped in the user's own code counts only if the pixels reach it unchanged."""
    found = Metadata()
    described = [part for part in module.modules() if hasattr(part, "name_or_path") or hasattr(part, "pretrained_cfg")]
    for part in reversed(_given_the_pixels(module, described)):
        if hasattr(part, "name_or_path"):
            preprocessor = _find_preprocessor(str(part.name_or_path))
            stated = _preprocessor_input(preprocessor) if preprocessor else found.input
            found = Metadata(stated, found.backbone_input, _names(getattr(part.config, "id2label", None) or {}))
        else:
            config: Any = part.pretrained_cfg
            mean, std = (optional_channels(f"timm's {key}", config.get(key)) for key in ("mean", "std"))
            found = Metadata(found.input, StatedInput(channels="rgb", mean=mean, std=std), found.names)
    return found


class _ReachedError(Exception):
    """Ends a run early."""


def _given_the_pixels(module: "nn.Module", parts: list["nn.Module"]) -> list["nn.Module"]:
    """Return the module itself if it is one of the parts, and the first other part if it gets the same pixels."""
    import torch

    reached = [part for part in parts if part is module]
    inner = [part for part in parts if part is not module]
    pixels = torch.rand(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))

    def look(part: "nn.Module", arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        given = [each for each in (*arguments, *keywords.values()) if isinstance(each, torch.Tensor)]
        if any(torch.equal(each, pixels) for each in given):
            reached.append(part)
        raise _ReachedError

    hooks = [part.register_forward_pre_hook(look, with_kwargs=True) for part in inner]
    try:
        if hooks:
            with torch.no_grad():
                module(pixels.clone())
    except Exception:  # Either `look` ended the run, or the model needs another size, and then nothing is known.
        pass
    for hook in hooks:
        hook.remove()
    return reached


def _find_preprocessor(name_or_path: str) -> Path | None:
    """Look where the model came from: a folder, or the hub."""
    if Path(name_or_path).is_dir() or not name_or_path:
        path = Path(name_or_path) / PREPROCESSOR_NAME
        return path if name_or_path and path.is_file() else None
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with quietly(), disable_progress_bars():
            return Path(hf_hub_download(name_or_path, PREPROCESSOR_NAME))
    except Exception:  # The hub's client raises errors of several HTTP libraries. The user is then asked.
        return None


def _preprocessor_input(path: Path) -> StatedInput:
    """It computes (pixel * factor - mean) / std, and flips the channels last.

    A key that is missing has the default of the processor's class, which we do not know. MobileViT's flips by default.
    """
    stored = _read_json(path, _Preprocessor)
    channels = StatedInput(channels="bgr" if stored.do_flip_channel_order else "rgb")
    if (
        stored.do_flip_channel_order is None
        and "MobileViT" in stored.image_processor_type + stored.feature_extractor_type
    ):
        channels = StatedInput()
    mean = optional_channels(f"{path}: image_mean", stored.image_mean if stored.do_normalize else 0)
    std = optional_channels(f"{path}: image_std", stored.image_std if stored.do_normalize else 1)
    if stored.do_normalize is None or mean is None or std is None:
        return channels
    full_scale = 255 * stored.rescale_factor if stored.do_rescale else 255
    mean, std = (optional_channels(str(path), [value / full_scale for value in each]) for each in (mean, std))
    return StatedInput(mean=mean, std=std).over(channels)


def _read_json(path: Path, shape: type[Any]) -> Any:
    try:
        return msgspec.json.decode(files.read_text(path, _MAX_BYTES), type=shape)
    except msgspec.DecodeError as error:
        raise InputError(f"Cannot read {path} ({first_line(error)}). Correct it, or move it away.") from error


def _yolo_names(text: str) -> tuple[str, ...] | None:
    """It is a Python literal: a dictionary by id, or a list. Another tool may use the key for something else."""
    try:
        stored = ast.literal_eval(text[:_MAX_BYTES])
        by_id = dict(enumerate(stored)) if isinstance(stored, list) else stored
        return _names(msgspec.convert(by_id, dict[int, str], strict=False))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return None


def _names(by_id: Mapping[int, str]) -> tuple[str, ...] | None:
    """Return None for the names that `transformers` makes up, and for those of a backbone's thousand classes.

    A name that several ids share gets each id added.
    """
    names = [str(by_id.get(class_id, "")).strip() for class_id in range(len(by_id))]
    if not 0 < len(names) <= MAX_CLASSES or not all(names) or names[0] == "LABEL_0":
        return None
    coco = COCO_91.labels.names
    if len(names) == len(coco) and all(is_unused(ours) or ours == name for ours, name in zip(coco, names, strict=True)):
        return coco  # DETR also names the ids that COCO never labels.
    counts = Counter(name for name in names if not is_unused(name))
    return tuple(f"{name} {class_id}" if counts[name] > 1 else name for class_id, name in enumerate(names))
