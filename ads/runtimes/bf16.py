"""When to recommend bf16. It is never chosen for the user."""

from ads.system import processor

_GAIN_ON_THE_CPU = ("openvino", "torch", "ipex")


def bf16_advice(runtime: str) -> str | None:
    """Return a sentence that recommends bf16 for this runtime on this processor, or None where it would gain nothing.

    Args:
        runtime: A runtime's name, without options. It is taken to run on the CPU.
    """
    if runtime not in _GAIN_ON_THE_CPU or not processor.has_bf16():
        return None
    return (
        f"This processor has bf16, in which {runtime} is usually faster than in FP32. It rounds more, so bench "
        f'the runtime {runtime}:precision=bf16 before you load with precision="bf16".'
    )
