"""Attention for a CPU in bf16, where two plain products beat PyTorch's fused kernel fourfold.

Shapes: N photos, H heads, G heads of keys and values, Q queries, K keys, D width of a head.
"""

from typing import Any

import torch
from torch import Tensor

NAME = "captionbench"


def use_own_attention(language: Any) -> None:
    from transformers import AttentionInterface, AttentionMaskInterface

    AttentionInterface.register(NAME, _attend)
    AttentionMaskInterface.register(NAME, AttentionMaskInterface()["eager"])
    language.set_attn_implementation(NAME)


def _attend(
    module: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, **options: Any
) -> tuple[Tensor, None]:
    """(N, Q, H, D), from (N, H, Q, D), twice (N, G, K, D), and a mask (N, 1, Q, K) to add."""
    if not queries.is_cpu or queries.dtype != torch.bfloat16:
        from transformers import AttentionInterface

        return AttentionInterface()["sdpa"](module, queries, keys, values, mask, **options)
    photos, heads, count, width = queries.shape
    groups, scale = keys.shape[1], options.get("scaling") or width**-0.5
    # The heads that share their keys are stacked, so that no key is copied for each.
    scores = (queries * scale).reshape(photos, groups, -1, width) @ keys.mT
    weights = (scores.view(photos, heads, count, -1) + mask).softmax(dim=-1)
    mixed = weights.view(scores.shape) @ values
    return mixed.view(photos, heads, count, -1).transpose(1, 2).contiguous(), None
