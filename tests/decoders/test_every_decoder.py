"""The common tests, on every decoder in the registry and on the example plug-in."""

import pytest
import torch

from builders import VARIANTS
from captionbench import DecoderTests
from captionbench.core.plugins import plugins_loaded
from captionbench.decoders.registry import FROM_SCRATCH
from projects import ROOT


class TestBuiltIn(DecoderTests):
    @pytest.fixture(autouse=True, params=[*FROM_SCRATCH, *VARIANTS])
    def _each(self, request):
        self.name, self.config = VARIANTS.get(request.param, (request.param, {}))

    @pytest.mark.gpu
    def test_half_precision_on_a_gpu_follows_fp32(self):
        self.test_mixed_precision_follows_fp32("cuda", torch.float16)


class TestTheExample(DecoderTests):
    name = "dot_gru"
    config = {"own": {"sharpness": 2.0}}  # noqa: RUF012

    @pytest.fixture(autouse=True)
    def _registered(self):
        with plugins_loaded([ROOT / "examples/decoder.py"]):
            yield
