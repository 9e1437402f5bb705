"""Check by behaviour that an encoder's regions are places in the photo, and in the right order."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from captionbench.core.errors import warn
from captionbench.encoders.loading import Encoder

SHARE = 4  # A corner is a quarter of each side.
LEAST_SIDE = 4  # Each cell of a smaller map sees most of the photo.


def check_corners(encoder: Encoder, photos: Iterable[Tensor], device: torch.device) -> None:
    """Warn unless a change in each corner of a photo shows most in that corner of the map.

    One photo that passes is enough, since a network's global gates can hide a corner of another.
    """
    for pixels in photos:
        moved = corner_changes(encoder, pixels, device)
        if moved is None or (moved.diag() > (moved - moved.diag().diag()).amax(1)).all():
            return
    warn(
        f"The regions of {encoder.record['encoder']} are not a map of the photo: a change in one "
        "of its corners does not show most in that corner of the grid. They may be queries, or out "
        "of order, so attention maps will mislead and extract.grid averages unrelated ones. Choose "
        "another encoder, or register a plug-in that returns the network's map as "
        "(N, D, height, width)."
    )


@torch.no_grad()
def corner_changes(encoder: Encoder, pixels: Tensor, device: torch.device) -> Tensor | None:
    """A row for each corner of the photo (H, W, 3), with how far each corner of the map moves."""

    def map_of(photo: Tensor) -> Tensor:
        images = encoder.preprocessing.normalise(photo[None].to(device))
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            return encoder.backbone.map_and_pooled(images)[0][0].float().cpu().permute(1, 2, 0)

    before = map_of(pixels)
    if min(before.shape[:2]) < LEAST_SIDE:
        return None
    # Blocks of colour, which no photo has, whatever it shows.
    blocks = torch.randint(2, (1, 3, 32, 32), generator=torch.Generator().manual_seed(0))
    blocks = F.interpolate(blocks.float(), pixels.shape[:2])[0].permute(1, 2, 0)
    other = (blocks * (255 if pixels.dtype == torch.uint8 else 1)).to(pixels.dtype)
    rows = []
    for corner in range(4):
        changed = pixels.clone()
        _corners(changed)[corner].copy_(_corners(other)[corner])
        moved = (map_of(changed) - before).norm(dim=2)
        # The median, since a transformer keeps a few huge tokens in places of its own choosing.
        rows.append([part.median() for part in _corners(moved)])
    return torch.tensor(rows)


def _corners(grid: Tensor) -> list[Tensor]:
    height, width = (max(1, side // SHARE) for side in grid.shape[:2])
    ends = [(slice(length), slice(-length, None)) for length in (height, width)]
    return [grid[rows, columns] for rows in ends[0] for columns in ends[1]]
