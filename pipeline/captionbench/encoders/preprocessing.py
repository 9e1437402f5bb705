"""From an image file to the pixels that a network was trained on."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from captionbench.core.hardware import moved
from captionbench.datasets.photos import Photo, open_photo
from captionbench.encoders.settings import Resize

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Preprocessing:
    size: int = 224
    resize: Resize = "squash"
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD

    def load(self, path: Photo) -> Tensor:
        """Height × width × 3 bytes: a quarter of the floats' size on the way to a GPU."""
        photo = open_photo(path, least_side=2 * self.size)
        square = (self.size, self.size)
        method = Image.Resampling[self.interpolation.upper()]
        if self.resize == "squash":
            photo = photo.resize(square, method)
        elif self.resize == "crop":
            photo = ImageOps.fit(photo, square, method)
        else:
            neutral = tuple(round(255 * channel) for channel in self.mean)
            photo = ImageOps.pad(photo, square, method, color=neutral)
        return torch.from_numpy(np.array(photo))

    def normalise(self, pixels: Tensor) -> Tensor:
        """N × H × W × 3 bytes to N × 3 × H × W floats, channels-last in memory."""
        mean = moved(torch.tensor(self.mean), pixels.device)
        std = moved(torch.tensor(self.std), pixels.device)
        return ((pixels / 255 - mean) / std).permute(0, 3, 1, 2)
