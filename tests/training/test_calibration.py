import pytest
import torch

from captionbench.training.calibration import _centres, _weights


@pytest.mark.parametrize("level", [0.2, 0.55, 0.95])
def test_confidences_match_the_shares_of_photos_that_they_were_not_fitted_on(level):
    random = torch.Generator().manual_seed(0)
    quality, noise = torch.randn(2, 4000, generator=random)
    signs = torch.stack([-1 + 0.3 * quality, 0.2 + 0.05 * quality], dim=1)
    shares = torch.sigmoid(torch.logit(torch.tensor(level)) + 0.8 * quality + 0.5 * noise)
    weights = _weights(signs[:200], shares[:200])
    found = torch.sigmoid(signs[200:] @ weights[:2] + weights[2])
    for part in found.argsort().chunk(4):
        assert float(found[part].mean()) == pytest.approx(
            float(shares[200:][part].mean()), abs=0.04
        )


@pytest.mark.parametrize("share", [0.0, 1.0])
def test_captions_that_are_all_alike_still_give_a_curve(share):
    weights = _weights(torch.ones(2, 2), torch.full((2,), share))
    assert float(torch.sigmoid(weights.sum())) == pytest.approx(share, abs=0.2)


def test_no_centre_is_a_single_photos_vector():
    pooled = torch.rand(64, 16, generator=torch.Generator().manual_seed(0))
    pooled[0] = -1
    likeness = torch.nn.functional.normalize(pooled) @ _centres(pooled).T
    assert float(likeness.max()) < 0.999
