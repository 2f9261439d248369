"""Small stand-ins for networks of the zoo. Exporting and quantising cost time for each layer."""

from pathlib import Path

from ads.models import registry

TINY_SEGNET = "segnet-tiny"
"""SegNet with two stages in place of five: 8 convolutions in place of 26."""

SMALL_BACKBONE = "test_resnet"
"""timm's ResNet for tests, with one narrow block in each stage."""

SMALL_TRANSFORMER = "test_vit"
"""timm's vision transformer for tests, with six narrow blocks."""

IMPORT_IN_A_CHILD = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r}); import tests.small; "
"""Code that a new interpreter must run before it builds that network. It imports torch."""

registry.ZOO[TINY_SEGNET] = registry._segnet("A SegNet for tests", 16, 32, learning_rate=4e-3)
