from dataclasses import replace

import pytest

from ads.testing import conformance, samples
from tests.small import IMPORT_IN_A_CHILD, TINY_SEGNET


@pytest.fixture(scope="class")
def tiny_samples(request, shared):
    """Runs the conformance suite on the tiny SegNet. `make test-ipex` runs it on the samples that users get."""

    def write(folder):
        network = replace(samples._NETWORK, name=TINY_SEGNET)
        patch.setattr(samples, "_NETWORK", network)
        patch.setattr(samples, "_CARD", replace(samples._CARD, network=network))
        samples.write_samples(folder)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(conformance.SAMPLES_VARIABLE, str(shared("samples", write)))
        if request.cls.runtime.startswith("torch"):
            start_code = conformance.start_code
            patch.setattr(conformance, "start_code", lambda module: IMPORT_IN_A_CHILD + start_code(module))
        yield
