import json
import subprocess
import sys

import pytest

import ads
from ads.testing import RuntimeConformance
from tests.helpers import EXAMPLES, ads_command, fake_distribution


@pytest.mark.usefixtures("tiny_samples")
class TestTheExamplePlugIn(RuntimeConformance):
    runtime = "opencv"

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def installed(cls, tmp_path_factory):
        site = tmp_path_factory.mktemp("site")
        offline = ["--no-index", "--no-build-isolation", "--target", site]
        subprocess.run([sys.executable, "-m", "pip", "install", *offline, EXAMPLES / "plugin"], check=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(site)
            patch.setenv("PYTHONPATH", str(site), prepend=":")
            yield

    def test_it_stands_in_the_bench_table(self, real_processes, exported, tmp_path):
        options = ("--runtime", "opencv", "--reference", exported, "--frames", 4, "--json", tmp_path / "report.json")
        ads_command("bench", exported, *options)
        (result,) = json.loads((tmp_path / "report.json").read_text())["results"]
        assert result["runtime"] == "opencv" and result["parity"]["agreement"] >= 0.999


@pytest.mark.parametrize(
    ("targets", "cause"),
    [(["nowhere:RUNTIME"], "does not load"), (["os:path"], "must be an"), (["a:R", "b:R"], "Uninstall all but one")],
)
def test_a_faulty_plug_in_is_explained_and_harms_no_other_runtime(exported, tmp_path, monkeypatch, targets, cause):
    for index, target in enumerate(targets):
        fake_distribution(tmp_path, f"plug{index}", "1", f"[ads.runtimes]\nmine = {target}\nopenvino = {target}")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ads.UnavailableError, match=cause):
        ads.load(exported, "mine")
    assert ads.load(exported, "openvino").in_use.device == "CPU"
