"""The loss that is found some rows at a time, against PyTorch's."""

import pytest
import torch
import torch.nn.functional as F

from captionbench.decoders.kernels import cross_entropy


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("spread", [1, 300])
def test_it_is_pytorchs_even_for_a_word_whose_chance_rounds_to_zero(
    dtype, smoothing, spread, monkeypatch
):
    monkeypatch.setattr(cross_entropy, "LOGITS_IN_A_CPUS_CACHE", 100)
    torch.manual_seed(0)
    logits, targets = (spread * torch.randn(11, 40)).to(dtype).requires_grad_(), torch.arange(11)
    found = cross_entropy.summed_cross_entropy(logits, targets, smoothing)
    due = F.cross_entropy(logits.float(), targets, reduction="sum", label_smoothing=smoothing)
    torch.testing.assert_close(found, due)
    torch.testing.assert_close(*(torch.autograd.grad(loss / 3, logits) for loss in (found, due)))
