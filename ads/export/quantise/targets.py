"""How integers are laid out for each kind of processor."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    name: str
    weight_bits: int
    symmetric: bool = False
    """TensorRT's form: int8 activations with no offset, float biases, and quantisers only on layers' inputs."""

    @property
    def weight_limit(self) -> int:
        return 2 ** (self.weight_bits - 1) - 1


TARGETS = {
    target.name: target
    for target in (
        # Without VNNI, x86 adds two uint8 x int8 products in 16 bits. 2 x 255 x 63 fits, and 2 x 255 x 127 does not.
        Target("x86", 7),
        Target("vnni", 8),
        Target("arm", 8),
        Target("tensorrt", 8, symmetric=True),
    )
}
