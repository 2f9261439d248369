"""Gives a finished file its self-test and its checksum."""

from dataclasses import replace

import numpy as np
import onnx

from ads.artifact import checksum
from ads.artifact.model_file import ModelFile
from ads.artifact.self_test import METADATA_KEY, SelfTest, agreement, found_again, tiled
from ads.base.errors import CheckFailedError
from ads.datasets.synthetic import Scenes
from ads.imaging.images import IGNORE, Frame, Mask, encode_image
from ads.serve.loading import open_on_each_runtime
from ads.serve.model import Model
from ads.spec.card import Size

_TILE = Size(192, 128)
_CANDIDATES = 4
_WITNESSES = 6
_HELD_OUT = 2
_MARGIN = 3
_MIN_TOLERANCE = {"fp32": 0.005, "fp16": 0.01, "int8": 0.02}
_MAX_TOLERANCE = 0.5
_THRESHOLDS = (1e-2, 1e-3, 1e-5, 1e-8, 1e-20)
_BOXES = 20
_MIN_BOXES_FOUND = 0.7


def finish(file: ModelFile) -> ModelFile:
    return attach(file, _test_of_mask(file) if file.card.detector is None else _test_of_boxes(file))


def attach(file: ModelFile, test: SelfTest) -> ModelFile:
    entry = onnx.ModelProto(metadata_props=[onnx.StringStringEntryProto(key=METADATA_KEY, value=test.to_json())])
    return replace(file, content=checksum.seal(file.content + entry.SerializeToString()), self_test=test)


def _test_of_mask(file: ModelFile) -> SelfTest:
    """Another processor rounds differently. Noise in the frame's last bit stands in for that, and moves far more.

    Only the pixels that keep their class under such noise, on every runtime here, are tested. Further noisy frames
    show how many of those still move, which sets the limit.
    """
    size, rng = file.card.input.frame_size, np.random.default_rng(0)
    with open_on_each_runtime(file) as opened:
        models = list(opened.values())
        tile_bgr = _most_telling_tile(models[0], size)
        frame_bgr = tiled(tile_bgr, size)
        exact = [model.predict(frame_bgr).mask for model in models]
        noisy = [
            models[turn % len(models)].predict(frame_bgr ^ rng.integers(2, size=frame_bgr.shape, dtype=np.uint8)).mask
            for turn in range(_WITNESSES + _HELD_OUT)
        ]
    steady = (np.array([*exact, *noisy[:_WITNESSES]]) == exact[0]).all(axis=0)
    if not steady.any():
        raise CheckFailedError(f"{file.path} was not written. Its masks change at every pixel under faint noise.")
    expected: Mask = np.where(steady, exact[0], IGNORE).astype(np.uint8)
    moved = max(1 - agreement(expected, mask) for mask in noisy[_WITNESSES:])
    tolerance = min(max(_MARGIN * moved, _MIN_TOLERANCE[file.card.variant]), _MAX_TOLERANCE)
    return SelfTest(encode_image(tile_bgr, ".png"), encode_image(expected, ".png"), round(1 - tolerance, 4))


def _test_of_boxes(file: ModelFile) -> SelfTest:
    """The best boxes that come again under such noise, at a threshold that is lowered until there are some."""
    size, rng = file.card.input.frame_size, np.random.default_rng(0)
    frame_bgr = tiled(tile_bgr := Scenes(Size(*map(min, size, _TILE)), 1)[0].frame_bgr, size)
    noisy = [frame_bgr ^ rng.integers(2, size=frame_bgr.shape, dtype=np.uint8) for _ in range(_WITNESSES)]
    for threshold in _THRESHOLDS:
        with open_on_each_runtime(file.with_score_threshold(threshold)) as opened:
            found = [model.predict(each).as_boxes() for each in (frame_bgr, *noisy) for model in opened.values()]
        best = found[0][(found[0].scores > 3 * threshold) & (found[0].areas > 4)]
        steady = best[np.all([found_again(best, each) for each in found], axis=0)][:_BOXES]
        if len(steady) >= _BOXES // 4 or (len(steady) and threshold == _THRESHOLDS[-1]):
            rows = zip(steady.xyxy.round(2).tolist(), steady.class_ids.tolist(), steady.scores.tolist(), strict=True)
            boxes = [(*corners, class_id, score) for corners, class_id, score in rows]
            return SelfTest(encode_image(tile_bgr, ".png"), None, _MIN_BOXES_FOUND, boxes, threshold)
    raise CheckFailedError(f"{file.path} was not written. It gives no box that holds under faint noise.")


def _most_telling_tile(model: Model, size: Size) -> Frame:
    """The one whose mask is least dominated by one class, since a broken runtime may well give one class."""
    tiles = [sample.frame_bgr for sample in Scenes(Size(*map(min, size, _TILE)), _CANDIDATES)]
    return min(tiles, key=lambda tile: np.bincount(model.predict(tiled(tile, size)).mask.ravel()).max())
