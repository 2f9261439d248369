"""Take a driving-perception model from PyTorch to the vehicle, and prove that it is still the same model."""

import importlib
from typing import TYPE_CHECKING, Any

from ads.base.errors import (
    AdsError,
    CheckFailedError,
    FrameError,
    InferenceError,
    InputError,
    NonFiniteError,
    SelfTestError,
    UnavailableError,
)
from ads.system import telemetry

if TYPE_CHECKING:
    from ads.export.sources.module import export_model
    from ads.heads.boxes.result import Detections
    from ads.heads.mask.regions import Region
    from ads.heads.mask.result import Segmentation
    from ads.serve.loading import load
    from ads.serve.model import Model
    from ads.serve.stream import Stream

__all__ = [
    "AdsError",
    "CheckFailedError",
    "Detections",
    "FrameError",
    "InferenceError",
    "InputError",
    "Model",
    "NonFiniteError",
    "Region",
    "Segmentation",
    "SelfTestError",
    "Stream",
    "UnavailableError",
    "export_model",
    "load",
]

telemetry.opt_out()

# Imported on first use, so that `ads --help` loads neither NumPy nor OpenCV.
_LAZY = {
    "export_model": "ads.export.sources.module",
    "load": "ads.serve.loading",
    "Detections": "ads.heads.boxes.result",
    "Model": "ads.serve.model",
    "Region": "ads.heads.mask.regions",
    "Segmentation": "ads.heads.mask.result",
    "Stream": "ads.serve.stream",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'ads' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
