"""Every setting of a training run."""

from dataclasses import dataclass
from typing import Literal

import torch

from ads.base.errors import InputError
from ads.models.registry import Entry
from ads.spec.card import Size

Precision = Literal["fp32", "bf16", "fp16"]
Channels = tuple[float, float, float]

_SGD_RATE = 0.01
_WEIGHT_DECAY = {"adamw": 0.05, "sgd": 1e-4}


@dataclass(frozen=True)
class Recipe:
    """What is None follows from the network, the data or the machine."""

    epochs: int | None = None
    minutes: float | None = None
    size: Size | None = None
    crop: Size | None = None
    mean: Channels | None = None
    std: Channels | None = None
    batch_size: int = 4
    """In one pass of one process."""
    accumulate: int = 1
    """Passes in a step."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    learning_rate: float | None = None
    weight_decay: float | None = None
    schedule: Literal["poly", "constant"] = "poly"
    augment: bool = True
    class_weights: bool = True
    dice_weight: float = 0.0
    aux_weight: float = 0.4
    fit_anchors: bool = True
    prune: float | None = None
    """The share of the multiplications to remove, before the first step."""
    precision: Precision | None = None
    ipex: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if self.epochs is not None and self.minutes is not None:
            raise InputError("Give --epochs or --minutes, not both.")
        if self.ipex and self.precision not in (None, "fp32"):
            raise InputError("IPEX trains in FP32 only. Leave out --precision.")

    def rate_for(self, entry: Entry) -> float:
        return self.learning_rate or (_SGD_RATE if self.optimizer == "sgd" else entry.learning_rate)

    @property
    def decay(self) -> float:
        return _WEIGHT_DECAY[self.optimizer] if self.weight_decay is None else self.weight_decay

    def precision_for(self, entry: Entry, device: torch.device) -> Precision:
        """Without instructions for it, bfloat16 is emulated and far slower than FP32."""
        if self.precision or self.ipex:
            return self.precision or "fp32"
        if device.type == "cuda":
            return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        return "bf16" if entry.bfloat16_on_cpu and torch.cpu._is_avx512_bf16_supported() else "fp32"
