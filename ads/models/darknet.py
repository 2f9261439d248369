"""A network built from Darknet's config, and filled from its weights file."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ads.base import files
from ads.base.errors import InputError
from ads.models.darknet_config import Section
from ads.models.yolo import as_rows
from ads.spec.card import Head

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "leaky": partial(nn.LeakyReLU, 0.1),
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "logistic": nn.Sigmoid,
    "swish": nn.SiLU,
    "mish": nn.Mish,
}
_NORM_EPSILON = 1e-6
_MAX_WEIGHTS = 500_000_000


class _Join(nn.Module):
    """[route] concatenates, perhaps one group of each input's channels. [shortcut] adds."""

    def __init__(self, activation: nn.Module | None, groups: int = 1, group: int = 0) -> None:
        super().__init__()
        self.activation, self._groups, self._group = activation, groups, group

    def forward(self, *inputs: Tensor) -> Tensor:
        if self.activation is not None:
            return self.activation(inputs[0] + inputs[1])
        parts = [each.chunk(self._groups, dim=1)[self._group] if self._groups > 1 else each for each in inputs]
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]


class _Pool(nn.Module):
    """Darknet pads by `size` - 1 in all, with the larger half below and to the right."""

    def __init__(self, size: int, stride: int) -> None:
        super().__init__()
        self._size, self._stride = size, stride

    def forward(self, features: Tensor) -> Tensor:
        if self._size % 2 == 0 and self._stride == 1:  # To a maximum, a copy of the edge is as good as nothing.
            features = functional.pad(features, (0, 1, 0, 1), mode="replicate")
        return functional.max_pool2d(features, self._size, self._stride, (self._size - 1) // 2)


class Darknet(nn.Module):
    def __init__(self, sections: Sequence[Section], classes: int) -> None:
        super().__init__()
        self.layers, self._classes = nn.ModuleList(), classes
        self.heads: dict[int, Head] = {}
        """By their places among the layers."""
        self._sources: list[list[int]] = []
        self._shapes = {-1: (3, 1)}  # Each layer's width and stride.
        for place, section in enumerate(sections[1:]):
            self._sources.append([place - 1])
            layer, self._shapes[place] = self._build(section, place, *self._shapes[place - 1])
            self.layers.append(layer)
        if not self.heads:
            raise sections[0].error("is followed by no [yolo] section. Give the config of a YOLOv3 detector")

    @property
    def stride(self) -> int:
        return max(stride for _, stride in self._shapes.values())

    def forward(self, pixels: Tensor) -> Tensor:
        outputs = {-1: pixels}
        for place, (layer, sources) in enumerate(zip(self.layers, self._sources, strict=True)):
            outputs[place] = layer(*(outputs[source] for source in sources))
        return as_rows([outputs[place] for place in self.heads], self._classes)

    @torch.no_grad()
    def load_darknet_weights(self, path: Path) -> None:
        """Five or four 32-bit words of header, by its version, and then bare floats in the layers' order."""
        content, tensors = files.read_bytes(path), list(self._in_file_order())
        major, minor = np.frombuffer(content[:8].ljust(8, b"\0"), "<i4").tolist()
        header = 20 if major * 10 + minor >= 2 else 16
        if len(content) != (expected := header + 4 * sum(tensor.numel() for tensor in tensors)):
            raise InputError(
                f"{path} has {len(content):,} bytes, and this config needs {expected:,}. "
                "Give the whole weights file that was trained with it."
            )
        values = torch.from_numpy(np.frombuffer(content, "<f4", offset=header).astype(np.float32))
        for tensor, part in zip(tensors, values.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(part.view_as(tensor))

    def _in_file_order(self) -> Iterator[Tensor]:
        for layer in self.layers:
            if isinstance(layer, nn.Sequential):
                norm = layer[1] if isinstance(layer[1], nn.BatchNorm2d) else None
                biases = (norm.bias, norm.weight, norm.running_mean, norm.running_var) if norm else (layer[0].bias,)
                yield from (*biases, layer[0].weight)  # type: ignore[misc]

    def _build(self, section: Section, place: int, width: int, stride: int) -> tuple[nn.Module, tuple[int, int]]:
        if section.kind == "convolutional":
            return self._convolution(section, width), (section.whole("filters", 1), stride * section.whole("stride", 1))
        if section.kind == "maxpool":
            size = section.whole("size", step := section.whole("stride", 1))
            section.refuse(maxpool_depth=0, antialiasing=0, padding=size - 1, stride_x=step, stride_y=step)
            return _Pool(size, step), (width, stride * step)
        if section.kind == "upsample":
            section.refuse(scale=1)
            if stride % (factor := section.whole("stride", 2)):
                raise section.error("makes features finer than the frame. Correct it")
            return nn.Upsample(scale_factor=float(factor)), (width, stride // factor)
        if section.kind in ("route", "shortcut"):
            return self._join(section, place)
        if section.kind == "yolo":
            self.heads[place] = self._head(section, width, stride)
        elif section.kind != "dropout":
            known = "convolutional, maxpool, upsample, route, shortcut, dropout and yolo"
            raise section.error(f"is not a section that ads knows. It knows {known}")
        return nn.Identity(), (width, stride)

    def _convolution(self, section: Section, inputs: int) -> nn.Sequential:
        filters, size, step, groups = (section.whole(key, 1) for key in ("filters", "size", "stride", "groups"))
        section.refuse(
            dilation=1, antialiasing=0, binary=0, xnor=0, flipped=0, share_index=-1e9, stride_x=step, stride_y=step
        )
        padding = size // 2 if section.whole("pad", 0, 0) else section.whole("padding", 0, 0)
        weights = filters * inputs // groups * size**2 + sum(
            each.numel() for each in self.parameters() if each.ndim > 1
        )
        if inputs % groups or filters % groups or 2 * padding != size - 1 or weights > _MAX_WEIGHTS:
            raise section.error(
                "has groups that do not divide its widths, a size that it does not pad, or too many weights"
            )
        normalised = bool(section.whole("batch_normalize", 0, 0))
        layer = nn.Conv2d(inputs, filters, size, step, padding, groups=groups, bias=not normalised)
        norm = nn.BatchNorm2d(filters, _NORM_EPSILON) if normalised else nn.Identity()
        return nn.Sequential(layer, norm, _activation(section, "logistic"))

    def _join(self, section: Section, place: int) -> tuple[nn.Module, tuple[int, int]]:
        adds = section.kind == "shortcut"
        named = [int(each) + place * (each < 0) for each in section.numbers("from" if adds else "layers")]
        if not all(0 <= source < place for source in named):
            raise section.error("names a layer that does not come before it. Correct it")
        self._sources[place] = sources = [place - 1, *named] if adds else named
        widths, strides = zip(*(self._shapes[source] for source in sources), strict=True)
        groups, group = section.whole("groups", 1), section.whole("group_id", 0, 0)
        unweighted = section.values.get("weights_type", "none") == "none"
        if len(set(strides)) > 1 or (adds and not (len(named) == len(set(widths)) == 1 and unweighted)):
            raise section.error("joins layers of different shapes, or weighs them, which ads does not support")
        if group >= groups or any(width % groups for width in widths):
            raise section.error("has groups that do not divide its inputs. Correct it")
        if adds:
            return _Join(_activation(section, "linear")), (widths[0], strides[0])
        return _Join(None, groups, group), (sum(widths) // groups, strides[0])

    def _head(self, section: Section, width: int, stride: int) -> Head:
        section.refuse(new_coords=0)
        if (classes := section.whole("classes", 20)) != self._classes:
            raise section.error(f"has {classes} classes, and --labels names {self._classes}. Give the matching file")
        sides = section.numbers("anchors")
        anchors = list(zip(sides[::2], sides[1::2], strict=False))
        mask = [int(each) for each in section.numbers("mask")] if "mask" in section.values else range(len(anchors))
        if not all(0 <= each < len(anchors) for each in mask) or width != len(mask) * (5 + classes):
            raise section.error(f"needs {len(mask)} of its anchors, and {len(mask) * (5 + classes)} filters before it")
        return Head(stride, tuple(anchors[each] for each in mask), section.numbers("scale_x_y", "1")[0])


def _activation(section: Section, default: str) -> nn.Module:
    if (name := section.values.get("activation", default)) not in _ACTIVATIONS:
        raise section.error(f"has the activation {name}. ads knows {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[name]()
