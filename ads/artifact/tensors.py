"""The tensors that every exported graph has. Each kind of head names its others itself."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

FRAME = "frame"
FINITE = "finite"
"""Each head returns this flag. It is false if the head's scores held NaN or infinity."""

LOGITS = "logits"
"""What the graph that is kept for a user's module returns for each head."""

Outputs = Mapping[str, NDArray[Any]]

REWRITTEN = "rewritten/"
"""Starts the name of a convolution whose input or output is no longer that of the network's layer."""
PRODUCT = f"{REWRITTEN}product/"
"""Starts the name of a convolution that stands for a matrix product."""
