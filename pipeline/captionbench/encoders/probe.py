"""A few numbers of what an encoder makes of a generated photo, by which to know it again.

They show what no name or digest does: an edited plug-in, another library, or other weights that
stand in for those of a download.
"""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from captionbench.core.errors import UserError
from captionbench.encoders.loading import Encoder

NUMBERS, TRIALS = 16, 16
TOLERANCE = 0.02  # Another processor or GPU moves the last digits.


@torch.no_grad()
def probe(encoder: Encoder) -> list[float]:
    device = next(encoder.backbone.parameters(), torch.empty(0)).device
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(0)
        pixels = encoder.preprocessing.load(_photo())[None].to(device)
        regions, pooled, *_ = encoder.backbone(encoder.preprocessing.normalise(pixels))
    features = torch.cat([regions.flatten(), pooled.flatten()]).nan_to_num().cpu().numpy()
    # Random directions keep distances. NumPy promises the same numbers of this generator for good.
    random = np.random.RandomState(0)
    sums = (features @ random.standard_normal(len(features)) for _ in range(NUMBERS))
    return [float(f"{value:.4g}") for value in sums]


def agree(found: Sequence[float], recorded: Sequence[float]) -> bool:
    apart = np.linalg.norm(np.subtract(found, recorded))
    return bool(apart <= TOLERANCE * np.linalg.norm(recorded))


def require_steady_preprocessing(encoder: Encoder) -> None:
    with torch.random.fork_rng(devices=[]):
        first, *others = (encoder.preprocessing.load(_photo()) for _ in range(TRIALS))
    if not all(torch.allclose(first, other, equal_nan=True) for other in others):
        raise UserError(
            f"The transform of {encoder.record['encoder']} gives other pixels each time, so a "
            "photo would never get the same features twice. Take out its random steps, such as "
            "RandomCrop. To train on flipped or turned photos, set extract.views."
        )


def _photo() -> Image.Image:
    """It is oblong, so that it shows how a photo is fitted to a square."""
    blocks = np.random.RandomState(0).randint(256, size=(6, 8, 3), dtype=np.uint8)
    return Image.fromarray(blocks.repeat(40, axis=0).repeat(40, axis=1))
