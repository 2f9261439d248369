"""The adapter protocol, one file for each adapter, and the loaded model. A plug-in needs only the names here."""

from ads.artifact.model_file import ModelFile
from ads.runtimes.adapter import FRAME, Adapter, InUse, Outputs, Settings
from ads.runtimes.runtime import Runtime

__all__ = ["FRAME", "Adapter", "InUse", "ModelFile", "Outputs", "Runtime", "Settings"]
