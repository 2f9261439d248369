"""From a bare network's graph to the bytes of a file that does the whole job."""

from importlib import metadata
from pathlib import Path

import onnx
import onnx_ir as ir

from ads.artifact.model_file import ModelFile
from ads.base.errors import InputError
from ads.graph.builder import shape_of, tidy
from ads.graph.frame_input import add_frame_input
from ads.graph.rewrites.dead_taps import drop_dead_taps
from ads.graph.rewrites.index_free_unpool import lower_to_index_free
from ads.graph.rewrites.scatter_unpool import lower_to_scatter
from ads.graph.rewrites.two_by_two_unpool import lower_two_by_two
from ads.heads.boxes import graph as box_output
from ads.heads.mask import graph as mask_output
from ads.spec.card import METADATA_KEY, Card

_TAILS = {"segmentation": mask_output, "detection": box_output}


def lower_unpooling(model: ir.Model) -> None:
    lower_two_by_two(model)
    tidy(model)
    lower_to_index_free(model)
    tidy(model)
    lower_to_scatter(model)
    tidy(model)


def assemble(network: ir.Model, card: Card, path: Path) -> ModelFile:
    """The file that would be written to `path`. `network` is left as it was."""
    wanted = (tail := _TAILS[card.task]).logits_shape(card)
    if (shapes := [shape_of(output) for output in network.graph.outputs]) != [wanted]:
        raise InputError(
            f"The network returns {', '.join(map(str, shapes))}, but its card calls for one tensor of "
            f"logits, {wanted}. Check its classes and its stride."
        )
    model = network.clone()
    drop_dead_taps(model)
    lower_unpooling(model)
    add_frame_input(model, card.input)
    tail.add_output(model, card)
    return as_file(model, card, path)


def as_file(model: ir.Model, card: Card, path: Path) -> ModelFile:
    tidy(model)
    model.producer_name, model.producer_version = "ads", metadata.version("ads-toolchain")
    model.metadata_props.clear()
    model.metadata_props[METADATA_KEY] = card.to_json()
    content = ir.to_proto(model).SerializeToString()
    onnx.checker.check_model(content, full_check=True)
    return ModelFile(path, card, content)
