"""Translates a torch network to ONNX, keeping its unpooling whole for the passes to lower."""

import io
import re
import traceback
from contextlib import redirect_stderr
from pathlib import Path

import onnx_ir as ir
import torch
from torch import Tensor, nn

from ads.base.errors import InputError, first_line
from ads.export.torch_operators import TRANSLATIONS
from ads.graph.builder import OPSET
from ads.graph.lowering.portable import make_portable
from ads.graph.optimise import optimise
from ads.system.quiet import quietly

_NOT_THE_USERS = (Path(torch.__file__).parent, Path(__file__).parents[1])
_FRAME = re.compile(r'File "(.+)", line (\d+), in .*\n\s*(.*)')


def to_onnx(network: nn.Module, example: Tensor) -> ir.Model:
    """Return the graph of a network in eval mode, at the shape of `example`.

    Raises `InputError`, which names the line of the network's code, if torch cannot export it.
    """
    try:
        with quietly(), redirect_stderr(io.StringIO()):  # On a failure, torch prints the graph so far.
            program = torch.onnx.export(
                network,
                (example,),
                dynamo=True,
                opset_version=OPSET,
                custom_translation_table=TRANSLATIONS,
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"PyTorch cannot export this network. {_explain(error)}") from error
    assert program is not None
    with quietly():
        optimise(program.model)
        make_portable(program.model)
    return program.model


def _explain(error: BaseException) -> str:
    while error.__cause__ is not None and isinstance(error, torch.onnx.OnnxExporterError):
        error = error.__cause__
    frames = list(traceback.walk_tb(error.__traceback__))
    nodes = [frame.f_locals.get("node") for frame, _ in frames]
    node = next((each for each in nodes if isinstance(each, torch.fx.Node)), None)
    if node is not None and isinstance(error, torch.onnx.OnnxExporterError):
        return (
            f"It has no ONNX form of the operator {node.target}{_place(node.stack_trace or '')}. "
            "Write that step with other operators."
        )
    place = _place("".join(traceback.format_tb(error.__traceback__)))
    if type(error).__name__ in ("GuardOnDataDependentSymNode", "DataDependentOutputException"):
        return (
            f"Its Python code depends on a tensor's values{place}, and a graph is the same for every frame. "
            "Compute both branches and choose with torch.where, and keep every shape fixed."
        )
    return (
        f"It fails with {type(error).__name__}{place}: {first_line(error)}. "
        "Write that step with torch's own operators on tensors."
    )


def _place(stack_trace: str) -> str:
    """Name the innermost line that is the network's own."""
    for file, line, code in reversed(_FRAME.findall(stack_trace)):
        if Path(file).is_file() and not any(map(Path(file).is_relative_to, _NOT_THE_USERS)):
            return f" at line {line} of {file} (`{code}`)"
    return ""
