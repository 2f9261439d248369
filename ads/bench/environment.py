"""The machine that a report was made on."""

import platform
from importlib import metadata

from ads.system.processor import features, processor_name, usable_cores

Environment = dict[str, str | int | list[str]]

MACHINE_KEYS = ("processor", "features", "cores", "architecture")
"""Times can be compared only where these are equal. A host's name would change with every CI job."""

_PACKAGES = ("numpy", "onnx", "opencv-python-headless", "pillow")


def describe_environment() -> Environment:
    installed = {each.name.lower(): each.version for name in _PACKAGES for each in metadata.distributions(name=name)}
    return {
        "ads": metadata.version("ads-toolchain"),
        "python": platform.python_version(),
        **installed,
        "system": platform.platform(),
        "architecture": platform.machine(),
        "processor": processor_name(),
        "features": features(),
        "cores": usable_cores(),
    }
