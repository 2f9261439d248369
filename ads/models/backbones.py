"""Feature extractors and their ImageNet weights, from timm."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ads.base.arguments import option
from ads.base.errors import InputError, UnavailableError, first_line
from ads.models.layers import resize
from ads.system.quiet import quietly

Pretrained = bool | Path
"""Whether to download ImageNet weights, or a file that holds them."""

_SUGGESTIONS = "Try resnet18, resnet50d, xception41 or mobilenetv3_large_100."


class Backbone(nn.Module):
    """A timm network that returns its last four stages: at strides 4, 8, 16 and 32, capped by `output_stride`."""

    def __init__(self, name: str, output_stride: int, pretrained: Pretrained) -> None:
        super().__init__()
        dilation = {} if output_stride == 32 else {"output_stride": output_stride}
        self.body = _create(name, pretrained, features_only=True, **dilation)
        strides = [min(stride, output_stride) for stride in (4, 8, 16, 32)]
        if self.body.feature_info.reduction()[-4:] != strides:
            raise InputError(f"{name} has no stages at the strides {strides}. {_SUGGESTIONS}")
        self.widths: list[int] = self.body.feature_info.channels()[-4:]
        # A MobileNet ends by widening its features for the ImageNet classifier, which a head would only undo.
        blocks = getattr(self.body, "blocks", None)
        if blocks is not None and [type(block).__name__ for block in blocks[-1].children()] == ["ConvBnAct"]:
            self.widths[-1] = blocks[-1][0].conv.in_channels
            blocks[-1] = nn.Identity()

    def forward(self, pixels: Tensor) -> list[Tensor]:
        return list(self.body(pixels))[-4:]


class Transformer(nn.Module):
    """A timm vision transformer for any whole number of patches. It returns four blocks' tokens as one feature map."""

    def __init__(self, name: str, pretrained: Pretrained) -> None:
        super().__init__()
        self.body = _create(name, pretrained)
        if type(self.body).__name__ != "VisionTransformer" or self.body.cls_token is None:
            raise InputError(f"{name} is no plain vision transformer. Try vit_small_patch14_dinov2.")
        self.body.reset_classifier(0)
        depth = len(self.body.blocks)
        self._returned = {(depth * quarter - 1) // 4 for quarter in (1, 2, 3, 4)}
        self.width: int = self.body.embed_dim * len(self._returned)
        self.patch_side: int = self.body.patch_embed.patch_size[0]

    def forward(self, pixels: Tensor) -> Tensor:
        patches = self.body.patch_embed.proj(pixels)
        grid = patches.shape[-2:]
        tokens = self.body.norm_pre(self._with_positions(patches))
        kept = []
        for place, block in enumerate(self.body.blocks):
            tokens = block(tokens)
            if place in self._returned:
                kept.append(self.body.norm(tokens[:, self.body.num_prefix_tokens :]))
        return torch.cat(kept, dim=2).unflatten(1, grid).permute(0, 3, 1, 2)

    def _with_positions(self, patches: Tensor) -> Tensor:
        """timm resizes the positions bicubically and with antialiasing, which not every ONNX runtime has."""
        body = self.body
        rows, columns = body.patch_embed.grid_size
        positions = body.pos_embed[:, -rows * columns :].unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
        tokens = (patches + resize(positions, patches.shape[-2:])).flatten(2).transpose(1, 2)
        prefix = torch.cat([token for token in (body.cls_token, body.reg_token) if token is not None], dim=1)
        if not body.no_embed_class:
            prefix = prefix + body.pos_embed[:, : body.num_prefix_tokens]
        return torch.cat([prefix.expand(len(tokens), -1, -1), tokens], dim=1)


def vgg_layers(name: str, pretrained: Pretrained) -> list[nn.Module]:
    """Return a VGG's layers up to the fifth pool."""
    if not name.startswith("vgg"):
        raise InputError(f"{name} is no VGG. Try vgg19 or vgg16_bn.")
    # The fully connected layers are built at full size only to receive their weights.
    settings = {} if pretrained else {"mlp_ratio": 1 / 4096}
    return list(_create(name, pretrained, **settings).features)


def _create(name: str, pretrained: Pretrained, **settings: Any) -> Any:
    import timm  # It takes seconds, and SegNet does without it.
    from huggingface_hub.utils.tqdm import disable_progress_bars

    # timm also takes "hf-hub:" and "local-dir:" names, and a checkpoint must not send us there.
    if ":" in name or not timm.is_model(name):
        raise InputError(f"timm has no backbone {name!r}. {_SUGGESTIONS}")
    try:
        body = timm.create_model(name, **settings)
    except (AssertionError, RuntimeError, TypeError) as error:
        raise InputError(f"timm cannot build {name} for this network ({first_line(error)}). {_SUGGESTIONS}") from error
    if isinstance(pretrained, Path):
        return _from_file(name, pretrained, settings)
    try:
        # timm warns of the classifier's weights, which a backbone has no use for.
        with quietly(), disable_progress_bars():
            return timm.create_model(name, pretrained=True, **settings) if pretrained else body
    except Exception as error:  # The hub's client raises errors of several HTTP libraries.
        raise UnavailableError(
            f"Cannot get the ImageNet weights of {name} from huggingface.co ({first_line(error)}). "
            f"Connect to the network, give a copy with {option('backbone_weights')}, "
            f"or pass {option('pretrained', False)}."
        ) from error


def _from_file(name: str, path: Path, settings: dict[str, Any]) -> Any:
    import timm

    source = {"file": str(path), "custom_load": False}
    try:
        # Into the whole network first, since timm loads some feature extractors without checking a single name.
        create = partial(timm.create_model, name, pretrained=True, pretrained_cfg_overlay=source)
        with quietly():
            whole = create()
            return create(**settings) if settings else whole
    except Exception as error:  # Each file format has errors of its own.
        raise InputError(
            f"{path} does not hold the weights of {name} ({first_line(error)}). "
            "Give timm's or torchvision's file for that network."
        ) from error
