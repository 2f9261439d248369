"""Gives a finished file its self-test and its checksum."""

import numpy as np

from ads.artifact.model_file import ModelFile
from ads.artifact.self_test import SelfTest
from ads.base.errors import CheckFailedError
from ads.datasets.synthetic import Scenes
from ads.imaging.images import Frame, encode_image, tiled
from ads.serve.loading import open_on_each_runtime
from ads.serve.model import Model
from ads.spec.frame import Size
from ads.spec.precision import effective_precision

_TILE = Size(192, 128)
_CANDIDATE_TILES = 4
_NOISY_FRAMES = 8


def with_self_test(file: ModelFile) -> ModelFile:
    """Another processor rounds differently. Noise in the frame's last bit stands in for that, and moves far more."""
    size = file.card.input.frame_size
    precision = effective_precision(file.card.variant)
    rng = np.random.default_rng(0)
    answers = {}
    with open_on_each_runtime(file) as opened:
        models = list(opened.values())
        tile_bgr = _most_telling_tile(models[0], size)
        frame_bgr = tiled(tile_bgr, size)
        noisy = [frame_bgr ^ rng.integers(2, size=frame_bgr.shape, dtype=np.uint8) for _ in range(_NOISY_FRAMES)]
        runs = [model.predict_head for model in models]
        for name, head in models[0].heads.items():
            try:
                answers[name] = head.make_self_test(runs, frame_bgr, noisy, precision)
            except CheckFailedError as error:
                raise CheckFailedError(f"{file.path} was not written. {head.about(str(error))}") from error
    return file.sealed(SelfTest(encode_image(tile_bgr, ".png"), answers))


def _most_telling_tile(model: Model, size: Size) -> Frame:
    def blandness(tile_bgr: Frame) -> float:
        result = model.predict(tiled(tile_bgr, size))
        return max(head.blandness(result[name]) for name, head in model.heads.items())

    tile_size = Size(min(size.width, _TILE.width), min(size.height, _TILE.height))
    return min((sample.frame_bgr for sample in Scenes(tile_size, _CANDIDATE_TILES)), key=blandness)
