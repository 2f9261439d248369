"""Keeps an NVIDIA GPU from computing FP32 as TF32, which has only 10 bits of mantissa. cuDNN does so by default."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def without_tf32() -> Iterator[None]:
    """Compute in full FP32, and put the caller's settings back afterwards.

    It uses `fp32_precision` alone. torch's older flags raise when they are read in a program that has set the new ones.
    """
    backends: Any = torch.backends
    # A setting that was never made reads as the one above it. Going from the top down, such a one is never touched.
    levels = (backends, backends.cudnn, backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul)
    with ExitStack() as stack:
        for level in levels:
            if level.fp32_precision != "ieee":
                stack.callback(setattr, level, "fp32_precision", level.fp32_precision)
                level.fp32_precision = "ieee"
        yield
