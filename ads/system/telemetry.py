"""The one place that switches off our dependencies' calls to their vendors."""

import os


def opt_out() -> None:
    """Switch telemetry off. Importing `ads` calls this, since it must run before those libraries are imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
