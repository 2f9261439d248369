"""Writes frames at the size that a graph takes, so that the graph sees the very pixels that trigger a fault."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from tests.helpers import write_video

_DARKENING = 0.4


@dataclass(frozen=True)
class Footage:
    path: Path
    """What bench takes as its data."""
    names: list[str]
    frames_bgr: list[np.ndarray]


def spread(items, count):
    return [items[index * len(items) // count] for index in range(count)]


def write_frames(folder, paths, size, dark=False):
    """Write frames without labels. With `dark`, every fourth is darkened."""
    folder.mkdir(parents=True)
    frames_bgr = []
    for index, path in enumerate(paths):
        frame_bgr = cv2.resize(cv2.imread(str(path)), size, interpolation=cv2.INTER_AREA)
        if dark and index % 4 == 0:
            frame_bgr = (frame_bgr * _DARKENING).astype(np.uint8)
        cv2.imwrite(str(folder / f"{path.stem}.png"), frame_bgr)
        frames_bgr.append(frame_bgr)
    return Footage(folder, [path.stem for path in paths], frames_bgr)


def write_camvid(folder, paths, size, dark=False):
    """Write frames of a dataset in CamVid's layout, with their masks. Those must have that size already."""
    frames = write_frames(folder / "val", paths, size, dark)
    (folder / "valannot").mkdir()
    for path in paths:
        shutil.copy(f"{path.parent}annot/{path.stem}.png", folder / "valannot")
    return Footage(folder, frames.names, frames.frames_bgr)


def write_coco(folder, paths, size, dark=False):
    """Write frames of COCO's val2017, with their boxes."""
    frames = write_frames(folder / "val2017", paths, size, dark)
    listing = Path("annotations/instances_val2017.json")
    coco = json.loads((paths[0].parents[1] / listing).read_text())
    images = {image["id"]: image for image in coco["images"] if Path(image["file_name"]).stem in frames.names}
    coco["annotations"] = [each for each in coco["annotations"] if each["image_id"] in images]
    for each in coco["annotations"]:
        image = images[each["image_id"]]
        scale = np.divide(size, (image["width"], image["height"]))
        each.update(bbox=(np.tile(scale, 2) * each["bbox"]).tolist(), area=each["area"] * float(scale.prod()))
    for image in images.values():
        image.update(file_name=f"{Path(image['file_name']).stem}.png", width=size[0], height=size[1])
    coco["images"] = list(images.values())
    (folder / listing).parent.mkdir()
    (folder / listing).write_text(json.dumps(coco))
    return Footage(folder, frames.names, frames.frames_bgr)


def read_video(path, first, count):
    capture = cv2.VideoCapture(str(path))
    for _ in range(first):
        capture.grab()
    frames_bgr = [capture.read()[1] for _ in range(count)]
    capture.release()
    return frames_bgr


def write_clip(folder, frames_bgr, size):
    folder.mkdir(parents=True)
    resized = [cv2.resize(frame_bgr, size, interpolation=cv2.INTER_AREA) for frame_bgr in frames_bgr]
    path = write_video(folder / "clip.avi", resized)
    return Footage(path, [f"clip-{index:06d}" for index in range(len(resized))], read_video(path, 0, len(resized)))
