"""Tells whether some work can be captured as a CUDA graph.

Trying it is no way to find out, since a failed capture leaves torch's allocator and random numbers broken.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_ATEN = torch.ops.aten
_COPIES = (_ATEN._to_copy, _ATEN.copy_)
_INDEXING = (_ATEN.index, _ATEN.index_put, _ATEN.index_put_)
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


def can_be_captured(work: Callable[[], object], device: torch.device) -> bool:
    """Run the work once, and tell whether all of it stayed on the device, with no value going to or from Python."""
    with _Watcher(device) as watcher:
        work()
    return not watcher.needs_host


class _Watcher(TorchDispatchMode):
    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device
        self.needs_host = False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        with self:  # In inference mode an operator such as `where` arrives whole, and only its parts are tagged.
            result = func.decompose(*args, **kwargs)
        if result is NotImplemented:
            result = func(*args, **kwargs)
            tensors = [leaf for leaf in tree_leaves((args, kwargs, result)) if isinstance(leaf, Tensor)]
            self.needs_host |= self._involves_host(func, args, tensors)
        return result

    def _involves_host(self, func: Any, args: Sequence[Any], tensors: list[Tensor]) -> bool:
        operator = func.overloadpacket
        if operator is _ATEN.lift_fresh:  # A tensor was made from Python values, as when a list is an index.
            return True
        on_host = [tensor for tensor in tensors if tensor.device != self._device]
        # A lone number on the host is passed to a kernel as its argument, unless it is what is copied.
        if any(tensor.ndim > 0 or operator in _COPIES for tensor in on_host):
            return True
        if operator in _INDEXING:
            return any(index is not None and index.dtype == torch.bool for index in args[1])
        return not _READS_VALUES.isdisjoint(func.tags)
