import warnings

import cv2
import numpy as np
import pytest
import torch

import ads
from ads.datasets.sources import open_frames
from tests.heads import road


@pytest.fixture(scope="session")
def frames(scenes):
    return [sample.frame_bgr for sample in open_frames(scenes, "val")[:8]]


@pytest.fixture(scope="session")
def network(frames):
    return road.settled(frames)


@pytest.fixture(scope="session")
def team(network, frames, shared):
    """The team's files: a stock ONNX export, descriptions, and a dataset of the same frames for each mask."""

    def write(folder):
        names = ["area", "lines", "corners", "confidences"]
        with warnings.catch_warnings(action="ignore"):
            example = (road.pixels_of(frames[:1]),)
            torch.onnx.export(network, example, folder / "road.onnx", output_names=names, verbose=False)
        torch.save(network.state_dict(), folder / "road.pth")
        (folder / "masks.toml").write_text(road.MASKS)
        (folder / "all.toml").write_text(road.MASKS + road.BOXES)
        for output, classes in (("area", road.AREAS), ("lines", road.LANES)):
            truths = np.roll(road.masks_of(network, frames, output), 1, axis=2)  # So that no score is perfect.
            for index, (frame_bgr, truth) in enumerate(zip(frames, truths, strict=True)):
                for part, image in (("images", frame_bgr), ("masks", truth.astype(np.uint8))):
                    (folder / output / part).mkdir(parents=True, exist_ok=True)
                    cv2.imwrite(str(folder / output / part / f"{index}.png"), image)
            (folder / output / "classes.txt").write_text("\n".join(classes))
        labelled = road.MASKS.replace('"area"', '"area"\ndata = "area"').replace('"lines"', '"lines"\ndata = "lines"')
        (folder / "labelled.toml").write_text(labelled)

    return shared("team", write)


@pytest.fixture(scope="session")
def from_onnx(team, shared):
    """Two masks, in FP32."""
    return shared("masks", lambda folder: ads.export_model(team / "road.onnx", folder, describe=team / "masks.toml"))


@pytest.fixture(scope="session")
def from_torch(network, team, shared):
    """Two masks and boxes, in every variant."""
    options = {"fp16": True, "int8": True, "max_miou_drop": 5, "max_ap_drop": 30, "max_class_drop": 30}
    options |= {"describe": team / "all.toml", "data": team / "area", "waive": "enough_frames"}
    return shared("all", lambda folder: ads.export_model(network, folder, **options))
