"""Opens a trained Darknet detector."""

from pathlib import Path

from ads.base import files
from ads.models import darknet_config
from ads.models.checkpoint import Checkpoint
from ads.models.darknet import Darknet
from ads.spec.card import Card, Detector, Input, Labels, Network, Size

_MAX_CONFIG_BYTES = 1_000_000


def open_darknet(config: Path, weights: Path, labels: Labels) -> Checkpoint:
    """It takes RGB pixels over 255, stretched unless the config asks for a letterbox."""
    sections = darknet_config.parse(files.read_text(config, _MAX_CONFIG_BYTES), str(config))
    (net := sections[0]).refuse(channels=3)
    network = Darknet(sections, len(labels))
    network.load_darknet_weights(weights)
    size, letterbox = Size(net.whole("width"), net.whole("height")), net.whole("letter_box", 0, 0)
    spec = Input(size, "letterbox" if letterbox else "stretch", mean=(0, 0, 0), std=(1, 1, 1), stride=network.stride)
    description = Network("darknet", config=darknet_config.as_text(sections))
    card = Card(labels, spec, description, task="detection", detector=Detector(tuple(network.heads.values())))
    return Checkpoint(network.eval(), card)
