import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from captionbench.encoders import folding, winograd
from captionbench.encoders.folding import with_faster_convolutions


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(1, 11)] * 5), st.booleans(), st.booleans())
def test_it_is_a_convolution_for_maps_of_any_shape(sizes, has_bias, channels_last):
    count, inputs, outputs, height, width = sizes
    torch.manual_seed(0)
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=has_bias).requires_grad_(False)
    maps = torch.randn(count, inputs, height, width)
    maps = maps.contiguous(memory_format=torch.channels_last) if channels_last else maps
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "VALUES_AT_ONCE", 2000)  # so that a batch has several parts
        torch.testing.assert_close(winograd.WinogradConv(conv)(maps), conv(maps), atol=5e-5, rtol=0)


class Network(nn.Module):
    def __init__(self, **how):
        super().__init__()
        self.conv = nn.Conv2d(128, 128, **{"kernel_size": 3, "padding": 1, **how})

    def forward(self, maps):
        return (self.conv(maps),)


class ReadsItsWeights(Network):
    def forward(self, maps):
        return (self.conv(maps.to(self.conv.weight.dtype)),)


def test_a_network_gets_it_in_a_copy():
    network = Network()
    changed = with_faster_convolutions(network, torch.randn(1, 128, 5, 5), True)
    assert isinstance(changed.conv, winograd.WinogradConv)
    assert isinstance(network.conv, nn.Conv2d)


@pytest.mark.parametrize(
    "network",
    [
        Network(stride=2),
        Network(dilation=2),
        Network(groups=2),
        Network(padding=0),
        Network(padding_mode="reflect"),
        Network(kernel_size=1),
        ReadsItsWeights(),
    ],
)
def test_any_other_network_is_left_as_it_is(network):
    assert with_faster_convolutions(network, torch.randn(1, 128, 5, 5), True) is network


def test_reduced_precision_does_not_get_it():
    network = Network()
    assert with_faster_convolutions(network, torch.randn(1, 128, 5, 5), False) is network


@pytest.mark.parametrize("side", [7, 9])
def test_a_huge_unpadded_convolution_gives_the_same_on_any_map(monkeypatch, side):
    monkeypatch.setattr(folding, "DENSE_WEIGHTS", 1000)
    network, maps = Network(kernel_size=7, padding=0), torch.randn(2, 128, side, side)
    changed = with_faster_convolutions(network, maps, False)
    assert changed is not network
    torch.testing.assert_close(changed(maps), network(maps), atol=1e-5, rtol=0)
