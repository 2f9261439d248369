"""The conformance suite, over each of our runtimes but `ipex`, which `make test-ipex` takes."""

from typing import ClassVar

import pytest

import ads
from ads.runtimes import registry
from ads.testing import RuntimeConformance

pytestmark = pytest.mark.usefixtures("tiny_samples")


def needs(runtime, device=None):
    try:
        registry.find(runtime).require()
        if device is not None:
            from ads.runtimes.openvino import _find_device

            _find_device(device)
    except ads.UnavailableError as error:
        return pytest.mark.skip(reason=f"{runtime}: {error}")
    return lambda suite: suite


class TestOnnxRuntime(RuntimeConformance):
    runtime = "onnxruntime"


class TestOpenVino(RuntimeConformance):
    runtime = "openvino"


class TestTorch(RuntimeConformance):
    runtime = "torch"


@needs("torch-cuda")
class TestTorchCuda(RuntimeConformance):
    runtime = "torch-cuda"


class TestTorchCudaFp16(TestTorchCuda):
    options: ClassVar = {"precision": "fp16"}
    min_agreement = 0.8


@needs("onnxruntime-cuda")
class TestOnnxRuntimeCuda(RuntimeConformance):
    runtime = "onnxruntime-cuda"


@needs("tensorrt")
class TestTensorRt(RuntimeConformance):
    runtime = "tensorrt"
    symmetric_int8 = True


@needs("openvino", "GPU")
class TestOpenVinoGpu(TestOpenVino):
    options: ClassVar = {"device": "GPU"}


@needs("openvino", "NPU")
class TestOpenVinoNpu(TestOpenVino):
    options: ClassVar = {"device": "NPU", "precision": "fp16"}
    min_agreement = 0.8
