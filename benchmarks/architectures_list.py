"""The architectures of docs/architectures.md. The list was fixed before its first run: add to it, and never drop one.

Each is its library's smallest standard size, without trained weights. A classifier's backbone gets a 1x1 convolution on
its last features, which makes it a segmentation network.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn

CLASSES = 5


@dataclass(frozen=True)
class Architecture:
    library: str
    name: str
    build: Callable[[], nn.Module]
    size: tuple[int, int] = (128, 96)
    """Width and height. It is larger where the network needs that."""
    decoder: str | None = None


class WithClassifier(nn.Module):
    def __init__(self, backbone, to_planes=lambda features: features):
        super().__init__()
        self.backbone = backbone
        self.to_planes = to_planes
        with torch.no_grad():
            channels = to_planes(backbone.eval()(torch.zeros(1, 3, 96, 128))).shape[1]
        self.classifier = nn.Conv2d(channels, CLASSES, 1)

    def forward(self, pixels):
        return self.classifier(self.to_planes(self.backbone(pixels)))


class SigmoidDetector(nn.Module):
    """Gives RT-DETR's answer as the `boxes` decoder reads it: corners in pixels, then each class's score."""

    def __init__(self, detector):
        super().__init__()
        self.detector = detector

    def forward(self, pixels):
        answer = self.detector(pixels)
        centres, sides = answer.pred_boxes[..., :2], answer.pred_boxes[..., 2:]
        scale = torch.tensor([pixels.shape[3], pixels.shape[2]] * 2)
        corners = torch.cat([centres - sides / 2, centres + sides / 2], -1) * scale
        return torch.cat([corners, answer.logits.sigmoid()], -1)


def torchvision_segmenter(name):
    import torchvision

    return torchvision.models.get_model(name, weights_backbone=None, num_classes=CLASSES)


def torchvision_backbone(name):
    import torchvision

    network = torchvision.models.get_model(name)
    if name.startswith("swin"):
        return WithClassifier(nn.Sequential(network.features, network.norm, network.permute))
    if name.startswith("shufflenet"):
        return WithClassifier(nn.Sequential(*list(network.children())[:-1]))
    return WithClassifier(network.features)


def smp(name, encoder):
    import segmentation_models_pytorch

    return segmentation_models_pytorch.create_model(name, encoder, encoder_weights=None, classes=CLASSES)


def timm_backbone(name, **options):
    import timm

    backbone = timm.create_model(name, features_only=True, out_indices=(-1,), **options)
    return WithClassifier(backbone, lambda features: features[-1])


def hugging_face(model, **options):
    import transformers

    kind = getattr(transformers, model)
    return kind(kind.config_class(num_labels=CLASSES, **options))


def resnet_18(**options):
    import transformers

    return transformers.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], **options)


def upernet():
    backbone = resnet_18(out_indices=[1, 2, 3, 4])
    return hugging_face("UperNetForSemanticSegmentation", backbone_config=backbone, use_auxiliary_head=False)


def detr():
    return hugging_face("DetrForObjectDetection", backbone_config=resnet_18(out_indices=[4]))


def rt_detr():
    import transformers

    backbone = transformers.RTDetrResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], out_indices=[2, 3, 4]
    )
    options = {"encoder_in_channels": [128, 256, 512], "decoder_layers": 3, "hidden_expansion": 0.5, "num_queries": 100}
    return SigmoidDetector(hugging_face("RTDetrForObjectDetection", backbone_config=backbone, **options))


def dinov2():
    import transformers

    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, patch_size=14, image_size=518)
    return WithClassifier(transformers.Dinov2Backbone(config), lambda answer: answer.feature_maps[-1])


_TINY_VIT = {"hidden_size": 192, "num_attention_heads": 3, "intermediate_size": 768}
_MOBILEVIT_XXS = {"hidden_sizes": [64, 80, 96], "neck_hidden_sizes": [16, 16, 24, 48, 64, 80, 320], "expand_ratio": 2.0}

ARCHITECTURES = [
    *(
        Architecture("torchvision", name, partial(torchvision_segmenter, name))
        for name in ("fcn_resnet50", "deeplabv3_mobilenet_v3_large", "lraspp_mobilenet_v3_large")
    ),
    *(
        Architecture("torchvision", name, partial(torchvision_backbone, name))
        for name in ("squeezenet1_1", "shufflenet_v2_x0_5", "efficientnet_b0", "convnext_tiny", "swin_t")
    ),
    *(
        Architecture("smp", f"{name}, {encoder}", partial(smp, name, encoder), size)
        for name, encoder, size in (
            ("Unet", "resnet18", (128, 96)),
            ("UnetPlusPlus", "mobilenet_v2", (128, 96)),
            ("FPN", "resnet18", (128, 96)),
            ("PSPNet", "resnet18", (128, 96)),
            ("Linknet", "resnet18", (128, 96)),
            ("MAnet", "resnet18", (128, 96)),
            ("PAN", "resnet18", (128, 128)),
            ("DeepLabV3Plus", "resnet18", (128, 96)),
            ("Segformer", "mit_b0", (128, 96)),
        )
    ),
    Architecture("transformers", "SegFormer-B0", partial(hugging_face, "SegformerForSemanticSegmentation")),
    Architecture(
        "transformers",
        "MobileViT-XXS with DeepLabV3",
        partial(hugging_face, "MobileViTForSemanticSegmentation", output_stride=16, **_MOBILEVIT_XXS),
    ),
    Architecture(
        "transformers",
        "MobileNetV2 with DeepLabV3",
        partial(hugging_face, "MobileNetV2ForSemanticSegmentation", output_stride=16),
    ),
    Architecture("transformers", "UperNet, ResNet-18", upernet),
    Architecture("transformers", "DINOv2-S", dinov2, (126, 98)),
    Architecture("transformers", "DETR, ResNet-18", detr, decoder="detr"),
    Architecture(
        "transformers", "YOLOS-Ti", partial(hugging_face, "YolosForObjectDetection", **_TINY_VIT), decoder="detr"
    ),
    Architecture("transformers", "RT-DETR, ResNet-18", rt_detr, decoder="boxes"),
    *(
        Architecture("timm", name, partial(timm_backbone, name))
        for name in (
            "mobilenetv4_conv_small",
            "tf_efficientnet_lite0",
            "efficientvit_b0",
            "edgenext_xx_small",
            "poolformer_s12",
            "pvt_v2_b0",
        )
    ),
    Architecture("timm", "vit_tiny_patch16_224", partial(timm_backbone, "vit_tiny_patch16_224", img_size=(96, 128))),
]
