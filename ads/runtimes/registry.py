"""The runtimes by name. One of ours is one file and one entry in `BUILT_IN`; other packages use an entry point."""

from dataclasses import replace
from importlib import metadata

from ads.base.errors import InputError, UnavailableError, first_line
from ads.runtimes.runtime import Runtime

ENTRY_POINT_GROUP = "ads.runtimes"


def _hint(extra: str) -> str:
    return f"In a clone of ads, run: pip install '.[{extra}]'"


def _onnx_cpu(name: str, adapter: str) -> Runtime:
    module = f"ads.runtimes.{name}"
    return Runtime(name, f"{module}:{adapter}", (name,), _hint(name), census=f"{module}:count_integer_convolutions")


def _nvidia(name: str, short: str, variants: tuple[str, ...]) -> Runtime:
    module = "ads.runtimes.onnxruntime_gpu"
    opener, probe = f"{module}:open_{short}", f"{module}:require_{short}"
    return Runtime(name, opener, ("onnxruntime",), _hint("onnxruntime-gpu"), probe, False, variants, ("device",))


REFERENCE = Runtime(
    "torch",
    "ads.runtimes.pytorch.cpu:open_reference",
    ("torch", "safetensors", "timm"),
    _hint("export"),
    needs_weights=True,
    variants=("fp32",),
)
ONNX_RUNTIMES = (
    _onnx_cpu("onnxruntime", "OnnxRuntime"),
    replace(
        _onnx_cpu("openvino", "OpenVino"), options=("device", "precision"), devices="ads.runtimes.openvino:devices"
    ),
)
UNTOUCHED = Runtime("reference", "ads.runtimes.source_graph:open_reference", (), "", variants=("fp32",))
BUILT_IN = {
    runtime.name: runtime
    for runtime in (
        replace(REFERENCE, opener="ads.runtimes.pytorch.cpu:open_torch", options=("compile",)),
        replace(
            REFERENCE,
            name="torch-cuda",
            opener="ads.runtimes.pytorch.cuda:TorchCuda",
            probe="ads.runtimes.pytorch.cuda:require_gpu",
            options=("device", "precision"),
            devices="ads.runtimes.pytorch.cuda:devices",
        ),
        replace(
            REFERENCE,
            name="ipex",
            opener="ads.runtimes.pytorch.ipex:open_ipex",
            modules=(*REFERENCE.modules, "intel_extension_for_pytorch"),
            install_hint="It needs torch 2.8, in an environment of its own. In a clone of ads, run: make install-ipex",
            probe="ads.runtimes.pytorch.ipex:require_ipex",
        ),
        *ONNX_RUNTIMES,
        _nvidia("onnxruntime-cuda", "cuda", ("fp32", "fp16")),
        _nvidia("tensorrt", "tensorrt", ("fp32", "fp16", "int8")),
    )
}


def names() -> list[str]:
    """Ours, then those of plug-ins. No plug-in is imported."""
    added = sorted(name.lower() for name in metadata.entry_points(group=ENTRY_POINT_GROUP).names)
    return list(dict.fromkeys([*BUILT_IN, *added]))


def find(name: str) -> Runtime:
    """A plug-in is imported only when it is asked for, and can never take the name of one of ours."""
    return BUILT_IN.get(name.lower()) or _plug_in(name.lower())


def installed_onnx_runtimes() -> list[Runtime]:
    """The CPU runtimes that can run a graph here. There is at least one."""
    if found := [runtime for runtime in ONNX_RUNTIMES if runtime.installed]:
        return found
    raise UnavailableError(
        "No runtime for ONNX files is installed. "
        "In a clone of ads, run: pip install '.[onnxruntime]' or pip install '.[openvino]'"
    )


def _plug_in(name: str) -> Runtime:
    points = [point for point in metadata.entry_points(group=ENTRY_POINT_GROUP) if point.name.lower() == name]
    if not points:
        raise InputError(f"There is no runtime {name!r}. Choose from: {', '.join(names())}.")
    if len(points) > 1:
        rivals = " and ".join(point.module for point in points)
        raise UnavailableError(f"The plug-ins {rivals} each add a runtime {name!r}. Uninstall all but one.")
    try:
        runtime = points[0].load()
    except Exception as error:  # Anything may happen in another package's code.
        raise UnavailableError(
            f"The plug-in {points[0].value} does not load ({first_line(error)}). Reinstall or uninstall it."
        ) from error
    if not isinstance(runtime, Runtime) or runtime.name != name:
        raise UnavailableError(f"The entry point {points[0].value} must be an ads.runtimes.Runtime named {name!r}.")
    return runtime
