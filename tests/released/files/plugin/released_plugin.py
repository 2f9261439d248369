"""A plug-in as written for 54ab6b8. It runs the graph on the evaluator in the onnx package."""

import onnx
from onnx.reference import ReferenceEvaluator

from ads.runtimes import FRAME, InUse, ModelFile, Outputs, Runtime, Settings

RUNTIME = Runtime(
    name="evaluator",
    opener="released_plugin:Evaluator",
    modules=("onnx",),
    install_hint="Run: pip install onnx",
    variants=("fp32",),
)


class Evaluator:
    def __init__(self, file: ModelFile, settings: Settings):
        self._graph = ReferenceEvaluator(onnx.load_from_string(file.content))
        self._threads = settings.threads

    def run(self, frames_bgr, *more) -> Outputs:
        inputs = dict(zip([FRAME, "score_threshold"], [frames_bgr, *more], strict=False))
        return dict(zip(self._graph.output_names, self._graph.run(None, inputs), strict=True))

    def in_use(self) -> InUse:
        return InUse(onnx.__version__, "CPU", "fp32", self._threads)

    def close(self):
        del self._graph
