"""What a camera's JPEG costs on its way to an encoder, on one thread."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
from PIL import Image

from captionbench.core.storage import file_digest
from captionbench.datasets.prepared import ImageFile
from captionbench.encoders.preprocessing import Preprocessing
from captionbench.features.pixels import PixelReader

SIZE, QUALITY = (4000, 3000), 92


def write_photos(folder: Path, count: int) -> list[ImageFile]:
    """With enough grain to be as large as a phone's files, whose bytes set the time to decode."""
    random = np.random.default_rng(0)
    grain = Image.fromarray(random.integers(0, 256, SIZE[::-1], dtype=np.uint8)).convert("RGB")
    names = [f"{number}.jpg" for number in range(count)]
    for name in names:
        colours = Image.fromarray(random.integers(0, 256, (48, 64, 3), dtype=np.uint8))
        Image.blend(colours.resize(SIZE), grain, 0.08).save(folder / name, quality=QUALITY)
    return [ImageFile(name, name, file_digest(folder / name)) for name in names]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.large_photos", description=__doc__)
    parser.add_argument("--photos", type=int, default=10)
    count, preprocessing = parser.parse_args().photos, Preprocessing(interpolation="bicubic")
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        photos, reader = write_photos(root, count), PixelReader(preprocessing, root, root / "kept")
        sides: dict[str, Callable[[ImageFile], object]] = {
            "at full size": lambda photo: Image.open(root / photo.path).resize((224, 224)),
            "for the first encoder": reader,
            "for each further one": reader,
        }
        seconds: dict[str, list[float]] = {name: [] for name in sides}
        for photo in photos:
            for name, read in sides.items():
                started = perf_counter()
                read(photo)
                seconds[name].append(perf_counter() - started)
        megabytes = median((root / photo.path).stat().st_size for photo in photos) / 1e6
    print(f"{count} photos of {SIZE[0]} × {SIZE[1]} pixels and {megabytes:.1f} MB")
    for name, own in seconds.items():
        print(f"{name}: {1000 * median(own):.1f} ms a photo")


if __name__ == "__main__":
    main()
