"""A third kind of head, which gives each pixel a distance. This file is all of it."""

from dataclasses import dataclass

import cv2
import numpy as np

from ads.artifact.tensors import FINITE
from ads.datasets.dataset import Dataset, FrameFiles, Labelling
from ads.datasets.label_types import LabelType
from ads.datasets.schemes import Row, Scheme
from ads.datasets.sources import READERS
from ads.heads.accuracy import Accuracy, Metric
from ads.heads.head import Head, MisfitError
from ads.heads.parity import ParityTally
from ads.heads.result import HeadResult
from ads.heads.scoring import Scoring
from ads.imaging.images import size_of

CLOSE = Metric("closeness", "closeness", 1, floors={"closeness": "closeness"}, class_floors={})


@dataclass(frozen=True, eq=False)
class Depth(HeadResult):
    metres: np.ndarray

    @property
    def frame_size(self):
        return size_of(self.metres)

    def as_record(self, min_area=1):
        return {"nearest": float(self.metres.min())}

    def paint(self, picture, opacity, is_lowest):
        return picture.copy(), []


@dataclass(frozen=True)
class DepthAccuracy(Accuracy):
    """The share of the pixels that are within a quarter of their true distance."""

    metric = CLOSE
    closeness: float
    pixels: int
    kind: str = "depth"

    overall = property(lambda self: self.closeness)
    by_class = property(lambda self: {"depth": self.closeness})
    counts = property(lambda self: {"depth": self.pixels})


@dataclass
class DepthTally:
    close: int = 0
    pixels: int = 0

    def add(self, frame_name, truth, answer):
        self.close += int(np.isclose(answer, truth, rtol=0.25).sum())
        self.pixels += truth.size

    def merge(self, other):
        self.close += other.close
        self.pixels += other.pixels

    def result(self):
        return DepthAccuracy(self.close / self.pixels, self.pixels) if self.pixels else None


class DepthScoring(Scoring):
    metric = CLOSE

    def answer(self, result, with_ties=False):
        return result.metres

    def accuracy_tally(self, class_map):
        return DepthTally()

    def parity_tally(self):
        return ParityTally(["depth"], no_class="another depth")

    def paired_classes(self, expected, answer):
        differs = ~np.isclose(answer, expected, rtol=self.precision.score_tolerance)
        return np.zeros(differs.shape, np.uint8), differs.astype(np.uint8)

    def save(self, stem, answer):
        stem.parent.mkdir(exist_ok=True)
        np.save(f"{stem}.npy", answer)

    def load(self, stem, frame_size):
        return np.load(f"{stem}.npy")

    def stand_in_truth(self, expected):
        return expected

    def shares(self, logits):
        return 1 / (1 + np.exp(logits.reshape(1, -1)))


class DepthGraph:
    def read(self, build, outputs):
        return outputs[0]

    def tail(self, build, logits):
        from ads.graph.builder import finite_flag, shape_of, typed

        metres = typed(build("Exp", logits), logits.dtype, shape_of(logits))
        return {"metres": metres, FINITE: finite_flag(build, logits, axis=1, rank=4)}

    def rewrites(self):
        return {}


class DepthHead(Head):
    """Its logits are the logarithms of the distances, at the size of the input."""

    kind = "depth"
    accuracy_type = DepthAccuracy

    @classmethod
    def recognise(cls, head, trial):
        outputs = trial.outputs
        if outputs[0].shape[:2] != (1, 1):
            raise MisfitError("It must return one channel")
        return head

    def in_words(self):
        return "a distance for each pixel"

    def graph(self):
        return DepthGraph()

    def in_torch(self):
        from ads.heads.in_torch import TorchHead, is_finite

        class TorchDepth(TorchHead):
            def forward(self, logits):
                return {"metres": logits.exp(), FINITE: is_finite(logits)}

        return TorchDepth()

    def read(self, outputs):
        return outputs[0]

    def reference(self, logits):
        return {"metres": np.exp(logits), FINITE: np.array([np.isfinite(logits).all()])}

    def decode(self, outputs, fitted_bgr, frame_size):
        return Depth(cv2.resize(outputs["metres"][0, 0], frame_size), head=self.name)

    def scoring(self, precision):
        return DepthScoring(precision)

    def make_self_test(self, runs, frame_bgr, noisy, precision):
        return {"metres": runs[0](self, frame_bgr).metres[::8, ::8].tolist(), "min_agreement": 0.99}

    def self_test_agreement(self, expected, result):
        return float(np.isclose(result.metres[::8, ::8], expected["metres"], rtol=0.1).mean())


class DepthLabels(LabelType):
    kind = "depth"

    def as_bytes(self, truth):
        return truth.tobytes()


def recognise_dataset(root, choice):
    """A folder in which each frame has a file of distances beside it."""
    paths = sorted(path.with_suffix(".png") for path in root.glob("*.npy"))
    if not paths:
        return None
    scheme = Scheme.of("depth", [Row("depth")])
    labelling = Labelling(DepthLabels(), scheme.labels)
    frames = FrameFiles(str(root), paths, labelling, lambda path, size: np.load(path.with_suffix(".npy")))
    return Dataset(root, "depth", scheme, {"val": lambda: frames}, label_type=labelling.type)


READERS["depth"] = (recognise_dataset,)
