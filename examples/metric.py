"""A metric that looks at the photos: the share of captions that name a colour their photo lacks.

List it under `plugins` in params.yaml, or try it on any captions:

    captionbench score references.json results.json --plugin examples/metric.py --photos photos/
"""

from pathlib import Path

import numpy as np
from PIL import Image

import captionbench as cb

# From and to, in degrees. They overlap, since people draw these borders in different places.
HUES = {
    "red": (335, 20),
    "orange": (15, 45),
    "yellow": (40, 75),
    "green": (65, 175),
    "blue": (170, 260),
    "purple": (250, 320),
}
LEAST_SHARE = 0.005  # of the pixels


def colours_of(path: Path) -> set[str]:
    with Image.open(path) as photo:
        pixels = np.asarray(photo.convert("RGB").resize((96, 96)).convert("HSV")) / 255
    hue, saturation, brightness = pixels.reshape(-1, 3).T
    vivid = (saturation > 0.25) & (brightness > 0.2)
    return {
        colour
        for colour, (start, end) in HUES.items()
        if (vivid & ((360 * hue - start) % 360 <= (end - start) % 360)).mean() >= LEAST_SHARE
    }


@cb.register_metric("wrong_colour")
class WrongColour(cb.Metric):
    title = "Wrong colour"
    needs_photos = True
    lower_is_better = True

    def __init__(self) -> None:
        self.colours: dict[Path, set[str]] = {}  # Every model's captions are of the same photos.

    def statistics(self, captions: cb.Captions) -> list[bool]:
        for photo in set(captions.photos) - self.colours.keys():
            self.colours[photo] = colours_of(photo)
        return [
            any(word in HUES and word not in self.colours[photo] for word in caption.split())
            for caption, photo in zip(captions.tokenized_candidates, captions.photos, strict=True)
        ]
