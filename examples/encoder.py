"""An encoder of one's own: patches of raw pixels, a floor that any real encoder should beat.

In params.yaml, list this file under `plugins`, and name `pixels` in `encoder` or `compare`.
"""

from torch import nn

import captionbench as cb


@cb.register_encoder("pixels")
def pixels() -> tuple[nn.Module, cb.Preprocessing]:
    # Build any module here, and load its weights. This one turns (N, 3, 56, 56) into a map of
    # (N, 192, 7, 7). A torchvision transform may stand in the place of the Preprocessing.
    network = nn.PixelUnshuffle(8)
    return network, cb.Preprocessing(size=56, mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5))
