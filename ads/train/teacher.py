"""A trained network whose answers a student learns from."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ads.base import files
from ads.base.arguments import option
from ads.base.errors import InputError
from ads.models import checkpoint, registry
from ads.models.pipeline import Pipeline
from ads.spec.card import Card
from ads.spec.kinds import MASK_KIND
from ads.spec.labels import Labels
from ads.train.recipe import DTYPES, Recipe


@dataclass(frozen=True)
class Teacher:
    """It is no module, so it stays out of the student's optimiser, state and checkpoint."""

    path: Path
    card: Card
    sha256: str
    pipeline: Pipeline

    @classmethod
    def open(cls, path: Path) -> "Teacher":
        """Load a checkpoint that `ads train` wrote, or the one in a run's folder."""
        path = checkpoint.locate(path)
        loaded = checkpoint.load(path)
        if loaded.card.only_head.kind != MASK_KIND:
            raise InputError(f"{path} gives no mask. Give a network for segmentation as {option('teacher')}.")
        pipeline = Pipeline(loaded.network, loaded.card.input, torch.channels_last).eval()
        return cls(path, loaded.card, files.sha256(files.read_bytes(path)), pipeline)

    @property
    def credits(self) -> tuple[str, ...]:
        return self.card.training.credits if self.card.training else ()

    def require_classes(self, labels: Labels) -> None:
        names = self.card.labels.names
        if [name.lower() for name in names] != [name.lower() for name in labels.names]:
            raise InputError(
                f"{self.path} has the classes {', '.join(names)}, and the data has {', '.join(labels.names)}. "
                f"They must be the same, in the same order. First train it on this data, with {option('init')}."
            )

    def move_to(self, device: torch.device) -> None:
        self.pipeline.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def logits(self, frames_bgr: Tensor, recipe: Recipe) -> Tensor:
        """Answer at the frames' size, in the precision in which the recipe would train the teacher itself."""
        assert self.card.network is not None, "`checkpoint.load` refuses a card without one."
        device = frames_bgr.device
        dtype = DTYPES[recipe.precision_for(registry.ZOO[self.card.network.name], device)]
        height, width = frames_bgr.shape[1:3]
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            return self.pipeline(frames_bgr)[..., :height, :width]
