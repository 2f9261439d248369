import json

import pytest

from tests.helpers import ads_command


@pytest.fixture
def bench(tmp_path):
    def run(*arguments, code=0):
        output = ads_command("bench", *arguments, "--json", tmp_path / "report.json", code=code).stdout
        return json.loads((tmp_path / "report.json").read_text()), output

    return run


@pytest.fixture(scope="session")
def saved(exported, scenes, shared):
    """The reference's masks for `val`."""
    options = ("--data", scenes, "--runtime", "onnxruntime", "--save-reference")
    return shared("saved", lambda folder: ads_command("bench", exported, *options, folder))
