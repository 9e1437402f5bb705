"""The image tokens of a vision-language model: all that its language model sees of a photo.

Nothing here names a family. A model qualifies by having a placeholder token for the image, which
its `get_image_features` fills.
"""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

# The processors' names for cutting a photo up or cropping it. Each knows only some of them.
CUTTING = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan", "do_center_crop")
SIZE_IF_ANY_SERVES = 448  # 256 tokens in Qwen-VL


def takes_any_size(processor: Any) -> bool:
    """Such a processor hands over a row for each patch, and its `size` bounds a photo's area."""
    return hasattr(processor, "merge_size")


def as_one_tile(processor: Any, size: int) -> Any:
    """A copy of an image processor that squashes a photo to one square, as far as it can."""
    processor = copy.deepcopy(processor)
    for name in CUTTING:
        if getattr(processor, name, None):
            setattr(processor, name, False)
    if takes_any_size(processor):
        bounds = {"shortest_edge": size * size, "longest_edge": size * size}
    elif hasattr(processor, "max_image_size"):  # It then squashes to its tile in a later step.
        bounds, processor.do_resize = {"longest_edge": size}, False
    else:
        bounds = {"height": size, "width": size}
    processor.size = type(processor.size)(**bounds)
    return processor


class PixelLayout(nn.Module):
    """Arranges normalised squares as the processor does, by where it puts numbered pixels."""

    places: Tensor

    def __init__(self, processor: Any, size: int) -> None:
        super().__init__()
        numbered = torch.arange(3.0 * size * size).view(3, size, size)
        untouched = {"do_resize": False, "do_rescale": False, "do_normalize": False}
        given = as_one_tile(processor, size)(images=[numbered], return_tensors="pt", **untouched)
        places = given.pop("pixel_values")
        if not torch.equal(places.unique(), numbered.flatten()):
            raise ValueError("its processor cannot be kept from cutting a photo into tiles")
        self._is_in_order = torch.equal(places.flatten(), numbered.flatten())
        self.register_buffer("places", places.long(), persistent=False)
        # A mask would say only that all of the square is photo.
        self._sizes = {k: v for k, v in given.items() if torch.is_tensor(v) and "mask" not in k}

    def forward(self, images: Tensor) -> Mapping[str, Tensor]:
        """The arguments of `get_image_features` for (N, 3, H, W)."""
        pixels = images if self._is_in_order else images.flatten(1)[:, self.places]
        sizes = {k: torch.cat([v] * len(images)).to(images.device) for k, v in self._sizes.items()}
        return {"pixel_values": pixels.reshape(-1, *self.places.shape[1:]), **sizes}


def tokens_in(output: Any, photos: int) -> Tensor:
    """(N, tokens, width), of what `get_image_features` gave."""
    tokens = output.pooler_output
    tokens = tokens if torch.is_tensor(tokens) else torch.cat(list(tokens))
    return tokens.reshape(photos, -1, tokens.shape[-1])
