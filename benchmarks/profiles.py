"""Where a file's time goes, by operator, from each runtime's own profiler."""

import json
import tempfile
from collections import Counter
from pathlib import Path

import onnxruntime
import openvino

from ads.heads.registry import heads_of
from ads.runtimes import onnxruntime as ads_onnxruntime
from ads.runtimes import openvino as ads_openvino

_RUNS = 5


def milliseconds_by_operator(file, runtime, frame_bgr, threads):
    """Of the fastest of a few runs."""
    runs = {"onnxruntime": _onnxruntime, "openvino": _openvino}[runtime]
    inputs = [frame_bgr[None]]
    for head in heads_of(file.card).values():
        inputs += head.further_inputs()
    return min(runs(file, inputs, threads), key=Counter.total)


def _onnxruntime(file, inputs, threads):
    options = ads_onnxruntime.session_options(file, threads)
    with tempfile.TemporaryDirectory() as scratch:
        options.enable_profiling, options.profile_file_prefix = True, f"{scratch}/profile"
        session = onnxruntime.InferenceSession(file.content, options)
        for _ in range(_RUNS):
            session.run(None, {each.name: array for each, array in zip(session.get_inputs(), inputs, strict=True)})
        events = json.loads(Path(session.end_profiling()).read_text())
    times = Counter()
    for event in events:
        if event["name"].endswith("_kernel_time"):
            times[event["args"]["op_name"]] += event["dur"] / 1000
        elif event["name"] == "model_run":
            yield times
            times = Counter()


def _openvino(file, inputs, threads):
    core, config = openvino.Core(), ads_openvino.configuration("CPU", "fp32", threads) | {"PERF_COUNT": True}
    request = core.compile_model(core.read_model(file.content), "CPU", config).create_infer_request()
    for _ in range(_RUNS):
        request.infer(inputs)
        times = Counter()
        for step in request.profiling_info:
            times[step.node_type] += step.real_time.total_seconds() * 1000
        yield times
