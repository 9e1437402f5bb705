"""Fold each batch norm into the convolution before it, in a network of any shape."""

import copy
from collections import Counter

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

# By name, since the second is timm's, which takes seconds to import and a plug-in may not use.
NORMS = ("BatchNorm2d", "BatchNormAct2d")


@torch.no_grad()
def fold_batch_norms(network: nn.Module, sample: Tensor) -> nn.Module:
    """A folded copy of a network that returns a tuple, or the network itself if the copy differs.

    Pairs are found by running `sample`, since tracing fails on many timm models. That cannot see
    a second reader of a convolution's output, hence the comparison.
    """
    pairs, expected = _find_pairs(network, sample)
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
    outputs = zip(folded(sample), expected, strict=True)
    same = all((got - want).norm() <= 5e-3 * want.norm() for got, want in outputs)
    return folded if same else network


def _find_pairs(network: nn.Module, sample: Tensor) -> tuple[list[tuple[str, str]], list[Tensor]]:
    names = {module: name for name, module in network.named_modules()}
    calls: Counter[nn.Module] = Counter()
    pairs = []
    last: tuple[nn.Module, Tensor] | None = None

    def after_conv(conv: nn.Module, _inputs: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal last
        calls[conv] += 1
        last = (conv, output)

    def before_norm(norm: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        calls[norm] += 1
        if last and last[1] is inputs[0]:
            pairs.append((last[0], norm))

    hooks = []
    for module in names:
        if isinstance(module, nn.Conv2d):
            hooks.append(module.register_forward_hook(after_conv))
        elif type(module).__name__ in NORMS and module.track_running_stats:
            hooks.append(module.register_forward_pre_hook(before_norm))
    try:
        outputs = list(network(sample))
    finally:
        for hook in hooks:
            hook.remove()
    return [(names[c], names[n]) for c, n in pairs if calls[c] == calls[n] == 1], outputs
