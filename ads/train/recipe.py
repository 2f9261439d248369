"""Every setting of a training run."""

from dataclasses import dataclass
from typing import Literal

import torch

from ads.base.arguments import COUNT, FRACTION, NOT_NEGATIVE, POSITIVE, Bounds, option
from ads.base.errors import InputError
from ads.models.registry import Entry
from ads.spec.frame import Channels, Size

TrainingPrecision = Literal["fp32", "bf16", "fp16"]
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

_BATCH_SIZE = Bounds("a whole number from 2 up", 2, whole=True)
_PRUNED_SHARE = Bounds("a number above 0 and below 1", 0, 1, excluded=(0, 1))
_SEED = Bounds("a whole number from 0 to 4294967295", 0, 2**32 - 1, whole=True)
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
    mix: float = 0.0
    """The share of the crops that get a part of another pasted in."""
    class_weights: bool = True
    dice_weight: float = 0.0
    aux_weight: float = 0.4
    fit_anchors: bool = True
    prune: float | None = None
    """The share of the multiplications to remove, before the first step."""
    precision: TrainingPrecision | None = None
    ipex: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        COUNT.check_optional(epochs=self.epochs)
        COUNT.check(accumulate=self.accumulate)
        NOT_NEGATIVE.check_optional(weight_decay=self.weight_decay)
        POSITIVE.check_optional(minutes=self.minutes, lr=self.learning_rate)
        NOT_NEGATIVE.check(dice_weight=self.dice_weight, aux_weight=self.aux_weight)
        _BATCH_SIZE.check(batch_size=self.batch_size)
        _PRUNED_SHARE.check_optional(prune=self.prune)
        FRACTION.check(mix=self.mix)
        _SEED.check(seed=self.seed)
        if self.epochs is not None and self.minutes is not None:
            raise InputError(f"Give {option('epochs')} or {option('minutes')}, not both.")
        if self.ipex and self.precision not in (None, "fp32"):
            raise InputError(f"IPEX trains in FP32 only. Leave out {option('precision')}.")

    def rate_for(self, entry: Entry) -> float:
        return self.learning_rate or (_SGD_RATE if self.optimizer == "sgd" else entry.learning_rate)

    @property
    def decay(self) -> float:
        return _WEIGHT_DECAY[self.optimizer] if self.weight_decay is None else self.weight_decay

    def precision_for(self, entry: Entry, device: torch.device) -> TrainingPrecision:
        """Return the precision that was asked for, or else the fastest. Emulated bfloat16 is far slower than FP32."""
        if self.precision:
            return self.precision
        if self.ipex or not entry.mixed_precision:
            return "fp32"
        if device.type == "cuda":
            return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"
