"""What `ads export` takes as its source, and the options that describe a user's own model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ads.base.errors import InputError
from ads.cli.options import CHANNELS, FILE, add_options, choice, network_options, refuse_given, require_extra

if TYPE_CHECKING:
    from ads.base.progress import Progress
    from ads.export.pipeline import Exported, Request
    from ads.spec.card import Labels, Task

_OPTIONS: dict[str, dict[str, Any]] = {
    "weights": {"type": FILE, "help": "A state dict for the factory's module, or Darknet's weights."},
    "weights_key": {"metavar": "KEY", "help": "Which, where a file holds several."},
    "model": {"metavar": "NAME", "help": "The network of the zoo that a state dict fits."},
    "backbone": {"metavar": "NAME", "help": "Its backbone."},
    "option": {"multiple": True, "metavar": "KEY=N", "help": "Its settings."},
    "mean": {"type": CHANNELS, "metavar": "R,G,B", "help": "Of pixels scaled to 0..1.  [default: ImageNet's]"},
    "std": {"type": CHANNELS, "metavar": "R,G,B", "help": "Likewise."},
    "channels": {"type": choice("rgb", "bgr"), "help": "The order that the network takes.  [default: rgb]"},
    "output_name": {"metavar": "NAME", "help": "The output that holds the scores, where there are several."},
}
_ZOO_OPTIONS = ("model", "backbone", "option")
_SETTLED = ("size", "camera", "scores", "nms", "nms_iou", "score_threshold", "fp16", "int8")
own_model_options = add_options(_OPTIONS)


@dataclass(frozen=True)
class Opened:
    labels: "Labels"
    export: "Callable[[Path, Request, Progress], Exported]"
    is_own: bool = True
    task: "Task" = "segmentation"


def open_source(source: str, labels: str | None, settings: dict[str, Any], tune: bool) -> Opened:
    """Takes its own options out of `settings`."""
    given, path = {name: settings.pop(name) for name in _OPTIONS}, Path(source)
    is_factory = ":" in path.name and not path.exists()
    if _is_export(path):
        return _export(path, tune)
    if path.suffix.lower() == ".cfg":
        refuse_given(_OPTIONS.keys() - {"weights"}, "does not apply to a Darknet config. Leave it out.")
        return _darknet(path, given["weights"], labels)
    if not (is_factory or given["model"] or path.suffix.lower() == ".onnx"):
        return _checkpoint(path)

    from ads.export.sources.trial_run import Description, model_labels

    classes = None if labels is None else model_labels(labels)
    description = Description(classes, *(given[name] for name in ("mean", "std", "channels", "output_name")))
    if path.suffix.lower() == ".onnx":
        refuse_given(("weights", "weights_key", *_ZOO_OPTIONS), "does not apply to an ONNX file. Leave it out.")
        from ads.export.sources import onnx_file

        theirs = onnx_file.read(path)
        return Opened(description.classes, lambda *rest: onnx_file.adopt(theirs, path, description, *rest))

    require_extra("export")
    from ads.export.sources import module as modules
    from ads.models import own, registry, state_dicts

    if not is_factory:
        refuse_given(("weights", "output_name"), "is for a factory, not for --model. Leave it out.")
        network = registry.describe(given["model"].lower(), given["backbone"], network_options(given["option"]))
        stored = modules.ZooWeights.read(path, given["weights_key"], network, description)
        return Opened(stored.description.classes, stored.export)
    refuse_given(_ZOO_OPTIONS, "is for a state dict, not for a factory. Leave it out.")
    description, module = replace(description, labels=description.classes), own.call_factory(source)
    if weights := given["weights"]:
        state_dicts.load_weights(module, state_dicts.read_state_dicts(weights), weights, given["weights_key"])
    return Opened(description.classes, lambda *rest: modules.export_module(module, description, *rest))


def _is_export(path: Path) -> bool:
    from ads.base import files
    from ads.spec.card import METADATA_KEY

    if path.is_dir():
        return not (path / "model.safetensors").exists() and any(path.glob("*.onnx"))
    return path.suffix.lower() == ".onnx" and METADATA_KEY.encode() in files.read_bytes(path)


def _export(path: Path, tune: bool) -> Opened:
    if not tune:
        raise InputError(f"{path} is an export already. Give the file that it was made from, or add --tune.")
    refuse_given((*_OPTIONS, *_SETTLED), f"was settled when {path} was exported. Leave it out.")
    from ads.export.tune.earlier_export import read_export, tune_export

    found = read_export(path)
    return Opened(found[0].card.labels, partial(tune_export, found), is_own=False, task=found[0].card.task)


def _darknet(config: Path, weights: Path | None, labels: str | None) -> Opened:
    if weights is None or labels is None:
        raise InputError(f"{config} needs its --weights, and its classes as --labels.")
    require_extra("export")
    from ads.datasets.class_file import read_model_classes
    from ads.export.sources.darknet import open_darknet
    from ads.export.sources.torch_source import export_network
    from ads.models.checkpoint import to_bytes

    opened = open_darknet(config, weights, read_model_classes(Path(labels), fewest=1))
    export = partial(export_network, opened.network, opened.card, weights=to_bytes(opened.network, opened.card))
    return Opened(opened.card.labels, export, task="detection")


def _checkpoint(path: Path) -> Opened:
    if path.suffix.lower() in (".pt", ".pth", ".ckpt", ".tar", ".bin"):
        raise InputError(
            f"{path} does not say which network it fits. Add --model NAME, "
            f"or name your own code: ads export pkg.module:factory --weights {path}"
        )
    require_extra("export")
    from ads.export.sources.torch_source import export_checkpoint
    from ads.models import checkpoint

    card = checkpoint.read_card(path := checkpoint.locate(path))
    refuse_given(_OPTIONS, f"describes your own model, and {path} describes itself. Leave it out.")
    return Opened(card.labels, lambda *rest: export_checkpoint(path, *rest), is_own=False, task=card.task)
