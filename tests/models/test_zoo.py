import pytest
import safetensors.torch
import timm
import torch
import torchvision

from ads import InputError, UnavailableError
from ads.models import checkpoint, registry
from ads.models.backbones import Transformer
from ads.spec.origin import Network
from tests.helpers import ads_command, settle_batch_norm


def convolutions(network):
    return [layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)]


@pytest.mark.slow
def test_segnets_encoder_starts_as_vgg16_bn(tmp_path):
    vgg, pixels = torchvision.models.vgg16_bn(num_classes=1000), torch.randn(2, 3, 64, 64)
    settle_batch_norm(vgg.features, pixels)
    torch.save(vgg.state_dict(), tmp_path / "vgg.pth")
    features = pixels
    for stage in registry.build(Network("segnet"), 11, tmp_path / "vgg.pth").eval().encoder:
        features = torch.nn.functional.max_pool2d(stage(features), 2)
    (tmp_path / "vgg.pth").unlink()
    assert features.std() > 0.1 and torch.equal(features, vgg.features(pixels))


def test_backbone_weights_come_from_a_file_of_that_network_only(tmp_path):
    resnet, path = torchvision.models.resnet18(), tmp_path / "resnet18.pth"
    torch.save(resnet.state_dict(), path)
    body = registry.build(Network("bisenet"), 3, path).backbone.body
    assert torch.equal(body.layer4[1].conv2.weight, resnet.layer4[1].conv2.weight)
    for name in ("lite", "segnet-slim"):
        with pytest.raises(InputError, match=r"does not hold the weights|Leave out `backbone_weights`"):
            registry.build(Network(name), 3, path)


@pytest.mark.parametrize("name", ["test_vit", "vit_small_patch14_reg4_dinov2"])
def test_a_transformer_gives_timms_features_at_its_own_size(name, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name: create(name, img_size=112, depth=4))
    backbone = Transformer(name, pretrained=False).eval()
    pixels = torch.randn(2, 3, 112, 112)
    expected = backbone.body.forward_intermediates(pixels, norm=True, intermediates_only=True)
    assert torch.allclose(backbone(pixels), torch.cat(expected, dim=1), atol=1e-5)


def test_dinov2_takes_only_a_transformer():
    with pytest.raises(InputError, match="no plain vision transformer"):
        registry.build(Network("dinov2", "resnet18"), 3)


def test_fcn_starts_by_upsampling_bilinearly():
    upsample, scores = registry.build(Network("fcn"), 3).upsampling[0], torch.randn(1, 3, 5, 7)
    expected = torch.nn.functional.interpolate(scores, scale_factor=2, mode="bilinear")
    assert (upsample.kernel_size, upsample.stride) == ((4, 4), (2, 2))
    assert torch.allclose(upsample(scores)[..., 1:-1, 1:-1], expected[..., 1:-1, 1:-1], atol=1e-6)


@pytest.mark.parametrize("name", ["bisenet-aspp1", "bisenet-aspp2"])
def test_bisenet_has_the_published_shapes(name):
    network, shapes = registry.build(Network(name), 21).eval().to("meta"), []
    for part in (network.aspp, *network.image_pooling, network.refine32, network.smooth16, network.smooth8):
        part.register_forward_hook(lambda part, inputs, output: shapes.append(tuple(output.shape[1:3])))
    network(torch.zeros(1, 3, 448, 448, device="meta"))
    assert shapes == [(512, 14), (128, 14), (512, 1), (128, 1), (128, 28), (128, 56)]


def test_ads_models_lists_the_zoo_with_its_sizes():
    lines = [line.split() for line in ads_command("models", "--size", "224x224").output.splitlines()]
    figures = {words[0]: words[2:4] for words in lines if words and words[0] in registry.ZOO}
    assert list(figures) == list(registry.ZOO)
    assert figures["fcn"] == ["20.0", "19.5"]  # VGG19's convolutions, as published.


def test_segnet_224_has_its_published_widths():
    widths = [layer.out_channels for layer in convolutions(registry.build(Network("segnet-224"), 34))]
    assert widths[:13] == [64, 64, 128, 128, 256, 256, 256, *[224] * 6]
    assert widths[13:] == [224, 224, 224, 224, 224, 256, 256, 256, 128, 128, 64, 64, 34]


@pytest.mark.parametrize(
    ("backbone", "stride", "rates"),
    [
        ("resnet18", 8, [12, 24, 36]),
        ("resnet50c", 8, [12, 24, 36]),
        ("xception41", 16, [6, 12, 18]),
        ("mobilenetv2_100", 16, [6, 12, 18]),
        ("mobilenetv3_large_100", 16, [6, 12, 18]),
    ],
)
def test_deeplab_takes_other_backbones_and_strides(backbone, stride, rates):
    network = registry.build(Network("deeplabv3plus", backbone, {"output_stride": stride}), 3).eval()
    assert network.backbone(torch.zeros(1, 3, 64, 64))[-1].shape[-1] == 64 // stride
    assert network(torch.zeros(1, 3, 35, 47)).shape == (1, 3, 35, 47)
    assert [layer.dilation[0] for layer in convolutions(network.aspp) if layer.groups > 1] == rates


@pytest.mark.parametrize("backbone", ["resnet19", "hf-hub:someone/resnet18", "vgg11"])
def test_a_backbone_that_cannot_serve_is_refused(backbone):
    with pytest.raises(InputError, match=backbone):
        registry.build(Network("deeplabv3plus", backbone), 3)


def test_weights_that_cannot_be_downloaded_are_not_replaced_by_random_ones(monkeypatch):
    def offline(*arguments, **keywords):
        raise ConnectionError("no route")

    monkeypatch.setattr("timm.models._builder.load_pretrained", offline)
    with pytest.raises(UnavailableError, match="pretrained=False"):
        registry.build(Network("deeplabv3plus"), 3, pretrained=True)


def test_a_checkpoint_with_a_tensor_missing_is_refused(trained, tmp_path):
    tensors = safetensors.torch.load_file(trained)
    del tensors["classifier.bias"]
    safetensors.torch.save_file(tensors, tmp_path / "m", {"ads.card": checkpoint.read_card(trained).to_json()})
    with pytest.raises(InputError, match="do not fit"):
        checkpoint.load(tmp_path / "m")
