"""Check by behaviour that an encoder's regions are places in the photo, and in the right order."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from captionbench.encoders.loading import Encoder

SHARE = 4  # A corner is a quarter of each side.
LEAST_SIDE = 4  # Each cell of a smaller map sees most of the photo.


def check_corners(encoder: Encoder, photos: Iterable[Tensor], device: torch.device) -> str:
    """What keeps attention over its regions from being drawn: `corners`, `oblong`, or nothing.

    A change in each corner of a photo must show most in that corner of the map. One photo that
    passes is enough, since a network's global gates can hide a corner of another.
    """
    for pixels in photos:
        before = _map_of(encoder, pixels, device)
        sides = before.shape[:2]
        if min(sides) < LEAST_SIDE or _is_local(corner_changes(encoder, pixels, device, before)):
            height, width = (min(side, encoder.backbone.grid) for side in sides)
            return "" if height == width else "oblong"
    return "corners"


def corner_changes(
    encoder: Encoder, pixels: Tensor, device: torch.device, before: Tensor | None = None
) -> Tensor:
    """A row for each corner of the photo (H, W, C), with how far each corner of its map moves."""
    before = _map_of(encoder, pixels, device) if before is None else before
    # Blocks of colour, which no photo has, whatever it shows.
    seeded = torch.Generator().manual_seed(0)
    blocks = torch.randint(2, (1, pixels.shape[2], 32, 32), generator=seeded)
    blocks = F.interpolate(blocks.float(), pixels.shape[:2])[0].permute(1, 2, 0)
    other = (blocks * (255 if pixels.dtype == torch.uint8 else 1)).to(pixels.dtype)
    rows = []
    for corner in range(4):
        changed = pixels.clone()
        _corners(changed)[corner].copy_(_corners(other)[corner])
        moved = (_map_of(encoder, changed, device) - before).norm(dim=2)
        # The median, since a transformer keeps a few huge tokens in places of its own choosing.
        rows.append([part.median() for part in _corners(moved)])
    return torch.tensor(rows)


def _is_local(moved: Tensor) -> bool:
    return bool((moved.diag() > (moved - moved.diag().diag()).amax(1)).all())


@torch.no_grad()
def _map_of(encoder: Encoder, photo: Tensor, device: torch.device) -> Tensor:
    images = encoder.preprocessing.normalise(photo[None].to(device))
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        return encoder.backbone.map_and_pooled(images)[0][0].float().cpu().permute(1, 2, 0)


def _corners(grid: Tensor) -> list[Tensor]:
    height, width = (max(1, side // SHARE) for side in grid.shape[:2])
    ends = [(slice(length), slice(-length, None)) for length in (height, width)]
    return [grid[rows, columns] for rows in ends[0] for columns in ends[1]]
