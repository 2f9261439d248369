"""What tests in several folders share."""

import copy
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch
from click.testing import CliRunner
from torch.utils.flop_counter import FlopCounterMode

from ads.artifact import checksum
from ads.artifact.model_file import ModelFile
from ads.cli.main import main
from ads.export.pipeline import export_source
from ads.export.request import Request
from ads.export.sources.torch_source import TorchSource
from ads.heads.mask.settings import mask_card
from ads.models import checkpoint
from ads.runtimes import registry
from ads.runtimes.adapter import Settings
from ads.serve.loading import open_model
from ads.spec.card import Card
from ads.spec.labels import Labels
from tests.faults.editor import Editor

EXAMPLES = Path(__file__).parents[1] / "examples"
SHIPPED = Path(__file__).parents[1] / "weights/camvid-lite.safetensors"
ONNX_RUNTIMES = ["onnxruntime", "openvino"]
IMAGENET_RGB = ("--normalisation", "imagenet", "--channels", "rgb")
UNIT_RGB = ("--normalisation", "unit", "--channels", "rgb")
INT8_BUDGET = ("--max-miou-drop", 1.5, "--max-class-drop", 2.5)
"""In points. Near the defaults, yet unlike them, so that a card shows which it was given."""


def ads_command(*arguments, code=0):
    """Run the command line in this process, and check its exit code."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def refusal(*arguments, code=2):
    """The one message of a command that must refuse."""
    output = ads_command(*arguments, code=code).output
    errors = [line for line in output.splitlines() if line.startswith("Error: ")]
    assert len(errors) == 1 and "Traceback" not in output and "Unexpected" not in output, output
    return errors[0]


def problems(result):
    """The messages of the checks that a result of a JSON report did not pass."""
    return [check["message"] for check in result["checks"] if check["outcome"] != "passed"]


def python(code, *arguments, env=None, prefix=()):
    """The output of some code in a new interpreter."""
    command = [*prefix, sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def real_data(name):
    if "ADS_TEST_DATA" not in os.environ:
        pytest.skip(f"needs real data: set ADS_TEST_DATA to a folder that holds {name}")
    path = Path(os.environ["ADS_TEST_DATA"]) / name
    assert path.exists(), f"ADS_TEST_DATA is set, but {path} is missing"
    return path


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_video(path, frames_bgr):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 25, frames_bgr[0].shape[1::-1])
    for frame_bgr in frames_bgr:
        writer.write(frame_bgr)
    writer.release()
    return path


def fake_distribution(site, name, version, entry_points=""):
    """Make a package look installed in the folder `site`."""
    (folder := site / f"{name}-{version}.dist-info").mkdir()
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    (folder / "entry_points.txt").write_text(entry_points)


def labels_of(count):
    return Labels(tuple(f"class {index}" for index in range(count)), ((0, 0, 0),) * count)


def mask_model_card(labels, spec, network=None):
    """The card of a network that gives the logits of one mask."""
    return Card({"mask": mask_card(labels)}, spec, network)


def export_network(network, card, folder, make_trainer=None, **options):
    """Export a module that maps normalised pixels to the logits that `card` describes. `options` are a request's."""
    request = Request(network, folder, **options)
    network = copy.deepcopy(network).eval()
    source = TorchSource(network, request.settle(card), checkpoint.to_bytes(network, card), has_own_labels=True)
    return export_source(source, request, make_trainer=make_trainer)


def run_graph(content, runtime, inputs):
    """The outputs of any one-input graph, straight from a runtime."""
    if runtime == "onnxruntime":
        import onnxruntime

        session = onnxruntime.InferenceSession(content)
        return session.run(None, {session.get_inputs()[0].name: inputs})
    import openvino

    core = openvino.Core()
    return core.compile_model(core.read_model(content), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(inputs).to_tuple()


def open_file(file, runtime):
    return open_model(file, registry.find(runtime), Settings(2))


def edit_file(path, change_graph=lambda graph: None, **card_changes):
    """Plant a fault in an exported file, and leave it well formed."""
    file = ModelFile.read(path)
    proto = onnx.load(path)
    change_graph(proto.graph)
    onnx.helper.set_model_props(
        proto, {"ads.card": replace(file.card, **card_changes).to_json(), "ads.self_test": file.self_test.to_json()}
    )
    path.write_bytes(checksum.seal(proto.SerializeToString()))


def edit_constant(graph, chosen, change):
    tensor = next(tensor for tensor in graph.initializer if chosen(onnx.numpy_helper.to_array(tensor)))
    tensor.CopyFrom(onnx.numpy_helper.from_array(change(onnx.numpy_helper.to_array(tensor)), tensor.name))


def swap_channels(graph):
    editor = Editor(graph)
    editor.change_pixels(lambda pixels: editor("Gather", pixels, [2, 1, 0], axis=3))


def spoil_scores(graph):
    edit_constant(graph, lambda array: array.shape == (11,), lambda array: array * np.float32("nan"))


def normalised(frames_bgr, card: Card):
    """The network's input, worked out in NumPy."""
    pixels = (np.stack(frames_bgr)[..., ::-1] / 255 - card.input.mean) / card.input.std
    return torch.from_numpy(pixels.transpose(0, 3, 1, 2).astype(np.float32).copy())


def multiply_adds(weights):
    """Of a checkpoint at 64x64, as PyTorch counts them."""
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        checkpoint.load(weights).network(torch.zeros(1, 3, 64, 64))
    return counter.get_total_flops() // 2


def settle_batch_norm(network, pixels):
    """Give seeded weights real statistics, without which they predict one class."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(pixels)
    return network.eval()
