"""Give a network of any shape faster layers, and check that it still computes the same."""

import copy
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from captionbench.encoders import winograd

# By name, since the second is timm's, which takes seconds to import and a plug-in may not use.
NORMS = ("BatchNorm2d", "BatchNormAct2d")
DENSE_WEIGHTS = 10_000_000


@torch.no_grad()
def fold_batch_norms(network: nn.Module, sample: Tensor) -> nn.Module:
    """A folded copy of a network that returns a tuple, or the network itself if the copy differs.

    Pairs are found by running `sample`, since tracing fails on many timm models. That cannot see
    a second reader of a convolution's output, hence the comparison.
    """
    pairs, expected = _find_pairs(network, sample, nn.Conv2d, _is_batch_norm)
    if not pairs:
        return network
    folded = copy.deepcopy(network)
    for conv_name, norm_name in pairs:
        conv, norm = folded.get_submodule(conv_name), folded.get_submodule(norm_name)
        assert isinstance(conv, nn.Conv2d)
        assert isinstance(norm, nn.BatchNorm2d)
        assert norm.running_mean is not None
        assert norm.running_var is not None
        conv.weight, conv.bias = fuse_conv_bn_weights(
            conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps,
            norm.weight, norm.bias,
        )  # fmt: skip
        rest = getattr(norm, "act", nn.Identity())
        folded.set_submodule(norm_name, rest)
    return folded if _gives(folded, sample, expected) else network


@torch.no_grad()
def fold_gelus(network: nn.Module, sample: Tensor) -> nn.Module:
    """Likewise for a CPU in bf16, where GELU's tanh form takes as long as the layer before it."""
    if not torch.backends.mkldnn.is_available() or not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return network
    if not any(map(_is_tanh_gelu, network.modules())):
        return network
    pairs, expected = _find_pairs(network, sample, nn.Linear, _is_tanh_gelu)
    folded = copy.deepcopy(network)
    for linear_name, gelu_name in pairs:
        folded.set_submodule(linear_name, _LinearWithGelu(folded.get_submodule(linear_name)))
        folded.set_submodule(gelu_name, nn.Identity())
    with suppress(AttributeError, RuntimeError):  # The operator is private to PyTorch.
        return folded if _gives(folded, sample, expected) else network
    return network


@torch.no_grad()
def with_faster_convolutions(network: nn.Module, sample: Tensor, exact: bool) -> nn.Module:
    """Likewise for a CPU. `exact` says that it will run in fp32."""
    faster: dict[str, nn.Module] = {}
    for name, layer in network.named_modules():
        if exact and winograd.suits(layer):
            faster[name] = winograd.WinogradConv(layer)
        elif _is_a_dense_layer(layer):
            faster[name] = _DenseConv(layer)
    if not faster:
        return network
    changed = copy.deepcopy(network, {id(one): one for one in network.parameters()})
    for name, layer in faster.items():
        changed.set_submodule(name, layer)
    with suppress(AttributeError, RuntimeError):  # A network may read a layer's weights itself.
        return changed if _gives(changed, sample, network(sample)) else network
    return network


class _DenseConv(nn.Module):
    """For one such as VGG's fc6. As a convolution, its 400 MB would be reordered for each batch."""

    def __init__(self, conv: nn.Module) -> None:
        super().__init__()
        self.conv: Any = conv

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[2:] != self.conv.kernel_size:
            return self.conv(maps)
        inputs, matrix = (one.permute(0, 2, 3, 1).flatten(1) for one in (maps, self.conv.weight))
        return F.linear(inputs, matrix, self.conv.bias)[..., None, None]


def _is_a_dense_layer(layer: nn.Module) -> bool:
    is_plain = type(layer) is nn.Conv2d and (layer.padding, layer.groups) == ((0, 0), 1)
    return is_plain and sum(one.numel() for one in layer.parameters()) >= DENSE_WEIGHTS


class _LinearWithGelu(nn.Module):
    def __init__(self, linear: nn.Module) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        fused = torch.ops.mkldnn._linear_pointwise
        return fused(inputs, self.weight, self.bias, "gelu", [], "tanh")


def _is_tanh_gelu(module: nn.Module) -> bool:
    return type(module).__name__ == "GELUTanh" or getattr(module, "approximate", None) == "tanh"


def _is_batch_norm(module: nn.Module) -> bool:
    return type(module).__name__ in NORMS and bool(module.track_running_stats)


def _gives(network: nn.Module, sample: Tensor, expected: list[Tensor]) -> bool:
    outputs = zip(network(sample), expected, strict=True)
    return all((got - want).norm() <= 5e-3 * want.norm() for got, want in outputs)


def _find_pairs(
    network: nn.Module,
    sample: Tensor,
    first: type[nn.Module],
    is_second: Callable[[nn.Module], bool],
) -> tuple[list[tuple[str, str]], list[Tensor]]:
    names = {module: name for name, module in network.named_modules()}
    calls: Counter[nn.Module] = Counter()
    pairs = []
    last: tuple[nn.Module, Tensor] | None = None

    def after_first(layer: nn.Module, _inputs: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal last
        calls[layer] += 1
        last = (layer, output)

    def before_second(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        calls[layer] += 1
        if last and last[1] is inputs[0]:
            pairs.append((last[0], layer))

    hooks = []
    for module in names:
        if isinstance(module, first):
            hooks.append(module.register_forward_hook(after_first))
        elif is_second(module):
            hooks.append(module.register_forward_pre_hook(before_second))
    try:
        outputs = list(network(sample))
    finally:
        for hook in hooks:
            hook.remove()
    return [(names[a], names[b]) for a, b in pairs if calls[a] == calls[b] == 1], outputs
