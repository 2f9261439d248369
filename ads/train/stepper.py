"""One step of the optimiser: precision, accumulation, and the exchange between processes."""

import importlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from ads.base.arguments import option
from ads.base.errors import InputError
from ads.models.registry import Entry
from ads.runtimes import registry
from ads.system.quiet import quietly
from ads.train.recipe import DTYPES, Recipe

_MOMENTUM = 0.9


class Stepper:
    """Precision is ours rather than Accelerate's, whose choice holds for the life of the process."""

    def __init__(
        self,
        objective: Any,
        recipe: Recipe,
        entry: Entry,
        has_trained_encoder: bool,
        accelerator: Accelerator,
        state: dict[str, Any] | None,
    ) -> None:
        self._objective = objective.to(accelerator.device)
        self._accelerator = accelerator
        self._dtype = DTYPES[recipe.precision_for(entry, accelerator.device)]
        self._scaler = torch.amp.GradScaler(accelerator.device.type, enabled=self._dtype == torch.float16)
        encoder = getattr(objective.network, entry.encoder) if entry.encoder and has_trained_encoder else nn.Identity()
        self._optimizer = _optimizer(objective, encoder, entry.encoder_rate, recipe)
        self._peak_rate = recipe.rate_for(entry)
        if state is not None:
            objective.load_state_dict(state["weights"])
            self._optimizer.load_state_dict(state["optimizer"])
            self._scaler.load_state_dict(state["scaler"] or self._scaler.state_dict())
        if recipe.ipex:
            self._optimizer = _with_ipex(objective, self._optimizer, accelerator.device)
        self._model = accelerator.prepare(objective)

    def step(self, batches: Sequence[tuple[Tensor, Tensor]], rate_factor: float) -> float:
        """Update the weights once, and return the mean loss of this process's batches."""
        for group in self._optimizer.param_groups:
            group["lr"] = self._peak_rate * group["share"] * rate_factor
        device = self._accelerator.device
        total = torch.zeros((), device=device)
        for place, batch in enumerate(batches):
            with ExitStack() as stack:
                if place < len(batches) - 1:
                    stack.enter_context(self._accelerator.no_sync(self._model))
                if place > 0:
                    stack.enter_context(_kept_statistics(self._objective))
                on_device = [tensor.to(device, non_blocking=True) for tensor in batch]
                with torch.autocast(device.type, self._dtype, enabled=self._dtype != torch.float32):
                    loss = self._model(*on_device) / len(batches)
                self._scaler.scale(loss).backward()
            total += loss.detach()
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        return total.item()  # The only point of a step at which the CPU waits for a GPU.

    def state(self) -> dict[str, Any]:
        parts = {"weights": self._objective, "optimizer": self._optimizer, "scaler": self._scaler}
        return {name: part.state_dict() for name, part in parts.items()}


def _optimizer(objective: nn.Module, encoder: nn.Module, encoder_rate: float, recipe: Recipe) -> torch.optim.Optimizer:
    slow = set(encoder.parameters())
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in objective.parameters():
        share = encoder_rate if parameter in slow else 1.0
        decay = recipe.decay if parameter.ndim > 1 else 0.0
        groups.setdefault((share, decay), []).append(parameter)
    listed = [{"params": group, "share": share, "weight_decay": decay} for (share, decay), group in groups.items()]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(listed, momentum=_MOMENTUM)
    return torch.optim.AdamW(listed, fused=not recipe.ipex)


def _with_ipex(objective: nn.Module, optimizer: torch.optim.Optimizer, device: torch.device) -> torch.optim.Optimizer:
    registry.find("ipex").require()
    if device.type != "cpu":
        raise InputError(
            f"{option('ipex')} trains on the CPU. Hide the GPU with CUDA_VISIBLE_DEVICES=, "
            f"or leave out {option('ipex')}."
        )
    with quietly():
        ipex = importlib.import_module("intel_extension_for_pytorch")
        return ipex.optimize(objective.train(), torch.float32, optimizer, inplace=True)[1]


@contextmanager
def _kept_statistics(network: nn.Module) -> Iterator[None]:
    """Batch norm's running statistics follow the first batch of a step alone, as they do the first process alone.

    So a step gives the same weights, however it is divided between passes and processes.
    """
    momenta = {layer: layer.momentum for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)}
    for layer in momenta:
        layer.momentum = 0.0
    try:
        yield
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum
