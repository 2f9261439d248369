"""Tiny ONNX files, and ways to export them."""

import re
import shlex

import numpy as np
import onnx

import ads
from tests.helpers import ONNX_RUNTIMES, ads_command, refusal


def write_onnx(path, text, opset=13, metadata=None, **constants):
    """`text` is a graph in ONNX's own syntax, without its name."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> graph {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(each, name) for name, each in constants.items())
    onnx.helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def arguments_for(path, labels, *options):
    """The command that exports a file into the folder `out` beside it."""
    if not isinstance(labels, str):
        path.with_name("classes.txt").write_text("\n".join(labels))
        labels = path.with_name("classes.txt")
    return "export", path, "--labels", labels, *options, "-o", path.with_name("out")


def export_as_advised(arguments, choice=0):
    """Run a command that must be refused, put one of the lines that it offers into a description, and run it again."""
    message = refusal(*arguments)
    heading = re.search(r"\[heads\.\w+\]", message)[0]
    line = re.findall(r'\w+ = (?:"[\w-]+"|true|false|\[.*?\])', message)[choice]
    description = arguments[-1].with_name("description.toml")
    description.write_text(f"{heading}\n{line}")
    return message, ads_command(*arguments, "--describe", description).output


def offered_options(message):
    """The first value that a message gives for each of the options that describe an input."""
    offers = re.findall(r"--(?:normalisation|channels) \w+", message.partition("Give those")[0])
    by_flag = dict(map(shlex.split, reversed(offers)))
    return [part for pair in by_flag.items() for part in pair]


def results_of(folder, frame_bgr, **options):
    """The result for a frame on each runtime."""
    results = []
    for runtime in ONNX_RUNTIMES:
        with ads.load(folder, runtime, **options) as model:
            results.append(model.predict(frame_bgr))
    return results


def floats(values, *shape):
    return np.array(values, np.float32).reshape(shape or np.shape(values))
