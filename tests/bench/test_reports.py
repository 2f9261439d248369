"""JUnit XML and the HTML page, of a run that fails on frames with hostile names."""

import json
import os
import re
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import ads_command, edit_file, swap_channels

NAME = "<img src=x onerror=alert(1)>&\x01"


@pytest.fixture(scope="module")
def reports(exported, scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    data, broken = shutil.copytree(scenes, folder / "data"), shutil.copytree(exported, folder / "out")
    for path in list(data.glob("val*/*.png")):
        path.rename(path.with_name(NAME + path.name))
    edit_file(broken / "fp32.onnx", swap_channels)
    runtimes = [each for name in ("onnxruntime", "openvino", "ipex") for each in ("--runtime", name)]
    outputs = ["--json", folder / "r.json", "--html", folder / "r.html", "--junit", folder / "r.xml"]
    ads_command("bench", broken, "--data", data, "--reference", exported, *runtimes, *outputs, code=1)
    return folder


def test_junit_has_a_case_for_each_check(reports):
    root, results = (
        ElementTree.parse(reports / "r.xml").getroot(),
        json.loads((reports / "r.json").read_text())["results"],
    )
    outcomes = [check["outcome"] for result in results for check in result["checks"]]
    assert int(root.get("tests")) == len(root.findall("*/testcase")) == len(outcomes)
    assert int(root.get("failures")) == len(root.findall("*/*/failure")) == outcomes.count("failed")
    assert root.find("testsuite[@name='ipex, fp32']/testcase/error") is not None
    failure = root.find("*/testcase[@name='min_frame_agreement']/failure")
    assert NAME[:-1] in failure.get("message") and "Red and blue" in failure.text


def links_and_anchors(page):
    return set(re.findall(r'<a href="#([^"]*)"', page)), re.findall(r'<\w+ id="([^"]*)"', page)


def test_each_failed_check_of_objects_leads_to_a_picture_on_the_page(reports):
    page = (reports / "r.html").read_text()
    links, anchors = links_and_anchors(page)
    assert links and links <= set(anchors) and len(anchors) == len(set(anchors))
    about_objects = [
        item for item in re.findall(r"<li>.*</li>", page) if "where the reference is sure (the limit" in item
    ]
    assert about_objects and all('href="#exhibit-' in item for item in about_objects)


def test_without_pictures_the_page_holds_no_frame_and_still_leads_to_a_slice(own_export, scenes, saved, tmp_path):
    edit_file(own_export / "fp32.onnx", swap_channels)
    (tmp_path / "slices.csv").write_text("synthetic-2-0000.png,<b>rain")
    (tmp_path / "gate.toml").write_text('[slices."<b>rain"]\nmin_agreement = 0.999')
    options = ("--data", scenes, "--frames", 2, "--reference", saved, "--runtime", "onnxruntime", "--no-pictures")
    files = ("--slices", tmp_path / "slices.csv", "--gate", tmp_path / "gate.toml", "--html", tmp_path / "r.html")
    ads_command("bench", own_export, *options, *files, code=1)
    page = (tmp_path / "r.html").read_text()
    links, anchors = links_and_anchors(page)
    assert "<img" not in page and "base64" not in page and "<b>" not in page
    assert links and links <= set(anchors) and all(link.startswith("slice-") for link in links)


def test_the_page_in_a_browser(reports):
    program = os.environ.get("ADS_TEST_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium or Chrome: set ADS_TEST_BROWSER")
    result, events = json.loads((reports / "r.json").read_text())["results"][0], []
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program).new_page(offline=True)
        page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(address := (reports / "r.html").as_uri())
        assert page.locator("body > :first-child #verdict").inner_text() == "FAILED"
        reasons = page.locator("#reasons li").all_inner_texts()
        assert "Red and blue are swapped" in reasons[0] and any(NAME[:-1] in reason for reason in reasons)
        assert (page.locator("#trade-off circle").count(), page.locator("#latency rect").count() >= 2) == (2, True)
        road = page.locator("#classes tr", has_text="road").locator("td").first
        assert road.inner_text().startswith(f"{result['accuracy']['class_iou']['road']:.4f}")
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert widths[:12] == [96] * 12 and 0 < min(widths) < 96  # Three whole frames come first, and then crops.
        page.locator("#reasons a[href^='#exhibit']").last.click()
        assert page.locator(":target img").count() == 4 and page.locator(":target img").first.is_visible()
        page.locator("details.worst summary").last.click()
        assert not page.locator(":target img").first.is_visible()
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert events == [address]
