"""Give a network of random weights features of a usable size."""

import torch
import torch.nn.functional as F
from torch import nn

from captionbench.encoders.backbone import Backbone


@torch.no_grad()
def calibrate_batch_norms(backbone: Backbone, size: int) -> None:
    """Fresh batch norms rescale nothing, so a deep network's features would vanish or overflow."""
    norms = [module for module in backbone.modules() if isinstance(module, nn.BatchNorm2d)]
    if not norms:
        return
    coarse = torch.randn(4, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    for norm in norms:
        norm.momentum = 1.0
        norm.training = True
    backbone(F.interpolate(coarse, size, mode="nearest"))
    for norm in norms:
        norm.training = False
        # A channel that these few images leave still would be amplified without bound on others.
        if norm.running_var is not None:
            norm.running_var.clamp_(min=float(norm.running_var.mean()))
