"""Videos that ffmpeg makes, held against ffprobe."""

import json
import os
import shutil
import subprocess

import av
import cv2
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import ads
from ads.imaging.video import Video
from ads.imaging.video_writer import writing_video
from tests.helpers import ads_command, refusal

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg") and "ADS_TEST_DATA" not in os.environ, reason="needs ffmpeg")

CONTAINERS = ["mp4", "mkv", "ts", "avi"]
SOURCE = ["-f", "lavfi", "-i", "testsrc2=size=96x64:rate=25:duration=6"]
SOUND = {
    "plain": [],
    "longer audio": ["-f", "lavfi", "-i", "sine=duration=9:sample_rate=16000", "-c:a", "aac"],
    "title in Latin-1": ["-metadata", os.fsdecode("title=Köln".encode("latin-1"))],
    "late start": ["-output_ts_offset", "7"],
    "variable rate": ["-vf", "select='lt(n,60)+not(mod(n,3))'", "-fps_mode", "vfr"],
}


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)
    return arguments[-1]


def make(path, *options):
    reordering = ["-bf", "0"] if path.suffix == ".avi" else []  # AVI cannot say when a reordered frame is shown.
    codec = ["-c:v", "libx264", "-preset", "veryfast", "-g", "20", "-pix_fmt", "yuv420p", *reordering]
    return ffmpeg(*SOURCE, *options, *codec, path)


def probed_times(path):
    command = ["ffprobe", "-v", "error", "-select_streams", "v", "-of", "json", "-show_frames", str(path)]
    frames = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["frames"]
    return [float(frame["best_effort_timestamp_time"]) for frame in frames]


def times(path, takes_damage=False):
    return [frame.time_s for frame in Video(path, takes_damage).frames()]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_video_has_ffprobes_frames_and_timestamps(tmp_path, container, kind):
    path = make(tmp_path / f"a.{container}", *SOUND[kind])
    expected = probed_times(path)
    assert len(expected) >= 90 and times(path) == pytest.approx(expected, abs=1e-5)


def cut_end(content):
    return content[: len(content) * 7 // 10]


def lose_middle(content):
    start, stop = (len(content) * tenths // 10 // 188 * 188 for tenths in (3, 6))
    return content[:start] + content[stop:]


def zero_middle(content):
    middle = len(content) // 2
    return content[:middle] + bytes(3000) + content[middle + 3000 :]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("damage", [cut_end, lose_middle, zero_middle])
def test_a_damaged_video_is_refused(tmp_path, container, damage):
    path = make(tmp_path / f"a.{container}", *(["-movflags", "faststart"] if container == "mp4" else []))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ads.InputError, match=r"is damaged after frame \d+, at \d"):
        times(path)
    assert 0 < len(times(path, takes_damage=True)) < 151


@pytest.mark.parametrize("container", ["mp4", "avi"])
def test_a_cut_between_two_frames_is_found(tmp_path, container):
    path = make(tmp_path / f"a.{container}", *(["-movflags", "faststart"] if container == "mp4" else []))
    with av.open(str(path)) as opened:
        last_kept = [packet for packet in opened.demux(video=0) if packet.size][-4]
        path.write_bytes(path.read_bytes()[: last_kept.pos + last_kept.size])
    with pytest.raises(ads.InputError, match="is damaged after frame"):
        times(path)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_long_gap_is_a_hole_and_a_short_one_is_reported(tmp_path, container):
    def without(first, last):
        return make(tmp_path / f"a.{container}", "-vf", f"select='not(between(n,{first},{last}))'", "-fps_mode", "vfr")

    with pytest.raises(ads.InputError, match=r"after frame 29, .* jumps by 4\.040 s"):
        times(without(30, 129))
    video = Video(without(30, 35))
    assert sum(1 for _ in video.frames()) == 144 and "1 short gap" in video.notes[0]


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_turned_video_is_upright_as_in_ffmpeg(tmp_path, degrees):
    plain = make(tmp_path / "plain.mp4")
    turned = ffmpeg("-i", plain, "-c", "copy", "-metadata:s:v", f"rotate={degrees}", tmp_path / "turned.mp4")
    expected = cv2.imread(str(ffmpeg("-i", turned, "-frames:v", 1, tmp_path / "first.png")))
    picture = next(Video(turned).frames()).picture_bgr()
    assert picture.shape == ((64, 96, 3) if degrees == 180 else (96, 64, 3))
    assert np.abs(picture.astype(int) - expected).mean() < 3


def test_timestamps_reach_the_lines_and_the_overlay(exported, tmp_path):
    source = make(tmp_path / "a.mkv", *SOUND["variable rate"], *SOUND["late start"])
    output = ads_command("predict", exported, source, "-o", tmp_path / "b.mp4", "-o", "-")
    expected = np.array(probed_times(source))
    assert [json.loads(line)["time"] for line in output.stdout.splitlines()] == pytest.approx(expected)
    assert probed_times(tmp_path / "b.mp4") == pytest.approx(expected - expected[0], abs=1e-4)
    assert "short gaps" in output.stderr


def test_commands_refuse_damage_unless_it_is_waived(exported, tmp_path):
    path = make(tmp_path / "a.ts")
    path.write_bytes(lose_middle(path.read_bytes()))
    assert "--waive whole_video" in refusal("predict", exported, path, "-o", tmp_path / "a.jsonl")
    assert list(tmp_path.iterdir()) == [path]
    assert "is damaged" in ads_command("predict", exported, path, "-o", "-", "--waive", "whole_video").stderr
    bench = ("bench", exported, "--data", path, "--frames", 4, "--runtime", "onnxruntime")
    assert "--waive whole_video" in refusal(*bench)
    assert "waived: whole_video" in ads_command(*bench, "--waive", "whole_video").stdout


def test_a_frame_that_is_too_large_is_refused_before_it_is_decoded(tmp_path):
    path = ffmpeg("-f", "lavfi", "-i", "color=size=8200x16:duration=0.1", "-c:v", "mjpeg", tmp_path / "a.avi")
    with pytest.raises(ads.InputError, match="within 8192 pixels"):
        Video(path)


@pytest.mark.slow
def test_an_overlay_plays_in_a_browser(tmp_path):
    program = os.environ.get("ADS_TEST_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("needs Chromium or Chrome: set ADS_TEST_BROWSER")
    play = """async () => {
        const video = document.querySelector("video");
        await video.play();
        await new Promise(done => video.onended = done);
        return [video.videoWidth, video.duration];
    }"""
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program).new_page(offline=True)
        for name in ("a.mp4", "a.webm"):
            with writing_video(tmp_path / name, 0.04) as add:
                for index in range(10):
                    add(np.full((64, 96, 3), 20 * index, np.uint8), 5 + 0.04 * index)
            (tmp_path / "a.html").write_text(f'<video muted src="{name}"></video>')
            page.goto((tmp_path / "a.html").as_uri())
            assert page.evaluate(play) == pytest.approx([96, 0.4], abs=0.01)
