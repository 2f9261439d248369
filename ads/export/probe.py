"""Runs a network's graph on frames, and yields tensors from inside it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ads.artifact.model_file import ModelFile
from ads.datasets.dataset import Sample
from ads.export.assemble import lower_unpooling
from ads.graph.builder import Builder, name_of, tidy
from ads.graph.frame_input import add_frame_input
from ads.imaging.images import fit_frame
from ads.runtimes.adapter import Outputs, Settings
from ads.runtimes.registry import installed_onnx_runtimes
from ads.spec.card import Card
from ads.system.processor import usable_cores


def probe(network: ir.Model, card: Card, names: Sequence[str], samples: Iterable[Sample]) -> Iterator[Outputs]:
    """The named tensors for each sample in turn. Nothing is kept from one sample to the next."""
    model = network.clone()
    build, values = Builder(model.graph), ir.convenience.create_value_mapping(model.graph)
    model.graph.outputs.clear()
    for name in names:
        tap = build("Identity", values[name])
        tap.name, tap.type, tap.shape = f"probe/{name}", values[name].type, values[name].shape
        model.graph.outputs.append(tap)
    lower_unpooling(model)
    add_frame_input(model, card.input)
    tidy(model)
    file = ModelFile(Path("probe.onnx"), card, ir.to_proto(model).SerializeToString())
    with closing(installed_onnx_runtimes()[0].open(file, Settings(usable_cores()))) as adapter:
        for sample in samples:
            outputs = adapter.run(fit_frame(sample.frame_bgr, card.input)[None])
            yield {name: outputs[f"probe/{name}"] for name in names}


def probe_logits(network: ir.Model, card: Card, samples: Iterable[Sample]) -> Iterator[NDArray[np.float32]]:
    """Classes x height x width, without the padding; or a detector's rows, turned into columns."""
    name, (width, height) = name_of(network.graph.outputs[0]), card.input.size
    found = (outputs[name][0] for outputs in probe(network, card, [name], samples))
    return (each.T[:, None] if card.detector else each[:, :height, :width] for each in found)
