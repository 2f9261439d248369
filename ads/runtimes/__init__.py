"""The adapter protocol, and one file for each adapter. A plug-in needs only the names here."""

from ads.artifact.model_file import ModelFile
from ads.artifact.tensors import FRAME, Outputs
from ads.runtimes.adapter import Adapter, InUse, Settings
from ads.runtimes.runtime import Runtime

__all__ = ["FRAME", "Adapter", "InUse", "ModelFile", "Outputs", "Runtime", "Settings"]
