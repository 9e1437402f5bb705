"""Photos as an encoder takes them. A large one is decoded once for all that take it alike."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from time import thread_time

import numpy as np
import PIL
import torch
from PIL import Image
from torch import Tensor

from captionbench import __version__
from captionbench.core.prefetch import prefetched
from captionbench.core.storage import content_digest, renamed_when_whole
from captionbench.datasets.photos import open_photo
from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.views import View
from captionbench.encoders.preprocessing import Preprocessing

# A smaller file is quick to decode, and its pixels would add too much to the data's disk space.
LEAST_FILE_BYTES_PER_PIXEL = 12


class PixelReader:
    """It keeps the pixels of large files under `folder`, if one is given.

    `spared` has the processor's seconds that each kept photo once took, of those that were read.
    """

    def __init__(
        self, preprocessing: Preprocessing, root: Path, folder: Path | None = None
    ) -> None:
        self._preprocessing, self._root = preprocessing, root
        # A plug-in's own kind may do anything.
        self._folder = folder if type(preprocessing) is Preprocessing else None
        self.spared: dict[str, float] = {}

    def __call__(self, image: ImageFile) -> Tensor:
        if not self._folder or not self._is_large(image):
            return self._decoded(image)
        file = self._folder / self._key / f"{image.sha256}.npz"
        # The archive has a checksum. Damage can raise any error, and it is then made again.
        with suppress(Exception), file.open("rb") as stream:
            kept = dict(np.load(stream))
            self.spared[image.sha256] = float(kept["seconds"])
            return torch.from_numpy(kept["pixels"])
        started = thread_time()
        pixels = self._decoded(image)
        with suppress(OSError), renamed_when_whole(file) as scratch, scratch.open("wb") as stream:
            np.savez(stream, pixels=pixels.numpy(), seconds=thread_time() - started)
        return pixels

    def batches(
        self, images: Sequence[ImageFile], size: int, workers: int, pinned: bool
    ) -> Iterator[Tensor]:
        """Read by threads while the network runs. Pillow releases the GIL."""

        def read(batch: Sequence[ImageFile]) -> Tensor:
            pixels = torch.from_numpy(np.stack(list(map(self, batch))))
            return pixels.pin_memory() if pinned else pixels

        parts = (images[start : start + size] for start in range(0, len(images), size))
        return prefetched(read, parts, workers)

    @cached_property
    def _key(self) -> str:
        unused = {"std"} if self._preprocessing.resize == "pad" else {"mean", "std"}
        how = {key: v for key, v in asdict(self._preprocessing).items() if key not in unused}
        return content_digest([how, PIL.__version__, __version__])[:32]

    def _is_large(self, image: ImageFile) -> bool:
        file, least = self._root / image.path, LEAST_FILE_BYTES_PER_PIXEL
        return file.is_file() and file.stat().st_size >= least * self._preprocessing.size**2

    def _decoded(self, image: ImageFile) -> Tensor:
        file = image.known_at(self._root / image.path)
        if not isinstance(image, View):
            return self._preprocessing.load(file)
        photo = open_photo(file, least_side=2 * self._preprocessing.size)
        return self._preprocessing.load(photo.transpose(Image.Transpose[image.transpose.upper()]))
