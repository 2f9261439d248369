"""The one place that switches off our dependencies' calls to their vendors."""

import os


def opt_out() -> None:
    """Must run before those libraries are imported, so importing any part of `ads` calls it."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
