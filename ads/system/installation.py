"""Finds packages that must not share an environment. It imports none of them."""

import re
from importlib import metadata

# The members of a family install into one folder, so the last one overwrites part of the others.
_FAMILIES = {
    "cv2": r"opencv(-contrib)?-python(-headless|-rolling)?",
    "onnxruntime": r"onnxruntime(-(gpu|openvino|directml|qnn|rocm|migraphx|training(-cpu)?))?",
}


def clashes() -> list[str]:
    installed = {re.sub(r"[-_.]+", "-", each.name or "").lower() for each in metadata.distributions()}
    return [
        f"{' and '.join(rivals)} overwrite each other's {module}. "
        f"Run `pip uninstall {' '.join(rivals)}`, then install one of them."
        for module, pattern in _FAMILIES.items()
        if len(rivals := sorted(name for name in installed if re.fullmatch(pattern, name))) > 1
    ]
