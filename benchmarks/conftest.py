"""Benchmarks: `make bench`. docs/performance.md gives the method and the variables that they read."""

import os

import pytest

# Importing ads first turns telemetry off for the stock paths too.
from ads.system.processor import features, processor_name
from benchmarks.plot import draw, draw_gains

_LINES = []
_PLOTTED = {}
_GAINS = {}


@pytest.fixture
def record(request):
    """Add a line to the summary at the end of the run. With `-s` it also shows at once."""

    def add(text):
        _LINES.append(f"{request.node.name.removeprefix('test_')}: {text}")
        print(f"\n{_LINES[-1]}", flush=True)

    return add


@pytest.fixture
def plot():
    """What is put here is drawn to `ADS_PLOT`."""
    return _PLOTTED


@pytest.fixture
def gains():
    """A gain over a peer and its target, by title and runtime. They are drawn to `ADS_PEERS_PLOT`."""
    return _GAINS


def pytest_terminal_summary(terminalreporter):
    if _GAINS and "ADS_PEERS_PLOT" in os.environ:
        title = f"Frame to result, 2 threads, {processor_name()} with {', '.join(features())}"
        draw_gains(_GAINS, title, os.environ["ADS_PEERS_PLOT"])
    if _PLOTTED and "ADS_PLOT" in os.environ:
        draw(_PLOTTED, f"Frame to mask at 480x360, 2 threads, {processor_name()}", os.environ["ADS_PLOT"])
    terminalreporter.section(processor_name())
    for line in _LINES:
        terminalreporter.write_line(line)
