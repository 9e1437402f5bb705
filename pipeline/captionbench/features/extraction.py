"""Run an encoder over photos once, and write its features to the cache."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import torch
from torch import Tensor

from captionbench.core.errors import warn
from captionbench.core.hardware import autocast, pick_device, pick_precision
from captionbench.core.memory import explaining_memory, in_parts_that_fit
from captionbench.core.progress import progress_bar
from captionbench.core.runtime import RuntimeSettings
from captionbench.core.storage import link_or_copy
from captionbench.datasets.prepared import ImageFile
from captionbench.encoders.corners import check_corners
from captionbench.encoders.fast import FastEncoder, in_floats
from captionbench.encoders.loading import Encoder
from captionbench.encoders.openvino_network import lacks_int8_for
from captionbench.encoders.preprocessing import Preprocessing
from captionbench.encoders.probe import probe, require_steady_preprocessing
from captionbench.encoders.settings import AskedPrecision
from captionbench.features.back_end import is_openvino_quicker
from captionbench.features.cache import FeatureCache
from captionbench.features.pixels import PixelReader
from captionbench.features.records import Speed
from captionbench.features.reuse import Reuse
from captionbench.features.writing import Batch, CacheWriter

# At 224 pixels. A CPU is fastest while a batch's activations stay in its cache.
BATCH_SIZE = {"cpu": 8, "mps": 32, "cuda": 64}
PHOTOS_PER_THREAD = 16
SAMPLE_SIZE, LEAST_SAMPLE = 8, 2  # for the checks. The first is at 224 pixels too.
# What the checks on the sample leave in a record. `auto_tried` is the precision they began with.
FINDINGS = ("precision", "auto_tried", "no_maps")


@explaining_memory("extract.size")
def extract_with(
    encoder: Encoder,
    root: Path,
    images: Sequence[ImageFile],
    path: Path,
    precision: AskedPrecision,
    runtime: RuntimeSettings,
    progress: Path | None = None,
    earlier: Iterable[FeatureCache] = (),
    step: str = "",
    decoded: Path | None = None,
    to_follow: int = 0,
) -> Speed | None:
    """Write the features of `images`, which lie under `root`. The speed is of those left to do.

    A call that was stopped goes on from its last batch, if it had the same `progress` folder.
    Photos that an `earlier` file of this very encoder has are copied from it. The folder `decoded`
    keeps the pixels of large photos for other encoders. `to_follow` is as in `is_openvino_quicker`.
    """

    def pixels(photos: Sequence[ImageFile]) -> Tensor:
        # From the files, so that a check of earlier features also checks how photos are read.
        return torch.stack(list(map(PixelReader(encoder.preprocessing, root), photos)))

    def takes_from(cache: FeatureCache, fast: FastEncoder) -> bool:
        def features(photos: Sequence[ImageFile]) -> list[np.ndarray]:
            parts = zip(*_encode(fast, [pixels(photos)]), strict=True)
            return list(map(np.concatenate, parts))

        return reuse.consider(cache, fast.record, features)

    device, reuse = pick_device(runtime.device), Reuse(images)
    earlier = [one for one in earlier if not lacks_int8_for(one.record, device)]
    floats = pick_precision(device, in_floats(precision))
    openvino = is_openvino_quicker(
        {**encoder.record, "precision": floats}, images, earlier, to_follow
    )
    is_a_choice = precision == "fastest" or (precision == "auto" and floats != "fp32")
    tried: dict[str, str] = {"auto_tried": floats} if is_a_choice else {}
    asked = [tried] if tried else []
    if not tried or floats == "fp32":  # Features in fp32 need no check.
        asked.append({"precision": "int8" if precision == "int8" else floats})
    require_steady_preprocessing(encoder)

    # If the encoder still gives the features of a file that was checked, its findings hold.
    if checked := _checked_file(earlier, images, asked):
        earlier.remove(checked)
        found = {key: checked.record[key] for key in FINDINGS if key in checked.record}
        sample = pixels(images[:1])
        fast = FastEncoder(encoder, sample, device, found["precision"], openvino, check=False)
        fast.record |= {**found, "probe": probe(encoder)}
    if not checked or not takes_from(checked, fast):
        count = max(LEAST_SAMPLE, _as_many_pixels(SAMPLE_SIZE, encoder.preprocessing))
        sample = pixels(images[:count])
        fast = FastEncoder(encoder, sample, device, precision, openvino)
        fast.record |= {**tried, **_examined(encoder, sample[:3], fast)}
    if fast.record.get("no_maps") == "corners":
        warn(
            f"The regions of {encoder.record['encoder']} are not a map of the photo: a change in "
            "one of its corners does not show most in that corner of the grid. They may be "
            "queries, or out of order, so no attention maps are drawn, and extract.grid may "
            "average unrelated ones. Choose another encoder, or register a plug-in that returns "
            "the network's map as (N, D, height, width)."
        )
    for cache in earlier:
        takes_from(cache, fast)
    return write_features(
        encoder, fast, root, images, path, runtime, progress, reuse, step, decoded
    )


def _checked_file(
    earlier: Sequence[FeatureCache], images: Sequence[ImageFile], asked: Sequence[Mapping[str, str]]
) -> FeatureCache | None:
    """Of the files that record any of `asked`, that with most of these photos, and over half."""
    digests = {image.sha256 for image in images}
    shared = [
        (len(digests.intersection(cache.photo_digests().values())), cache)
        for cache in earlier
        if "probe" in cache.record and any(one.items() <= cache.record.items() for one in asked)
    ]
    count, best = max(shared, key=lambda pair: pair[0], default=(0, None))
    return best if 2 * count > len(digests) else None


def _examined(encoder: Encoder, photos: Tensor, fast: FastEncoder) -> dict[str, object]:
    """What the features' record says of how the encoder behaves."""
    with autocast(fast.device, pick_precision(fast.device, in_floats(fast.precision))):
        fault = check_corners(encoder, photos, fast.device)
    return {"probe": probe(encoder), **({"no_maps": fault} if fault else {})}


def write_features(
    encoder: Encoder,
    fast: FastEncoder,
    root: Path,
    images: Sequence[ImageFile],
    path: Path,
    runtime: RuntimeSettings,
    progress: Path | None = None,
    reuse: Reuse | None = None,
    step: str = "",
    decoded: Path | None = None,
) -> Speed | None:
    """The part of extraction that grows with the number of photos. `fast` is made of `encoder`."""
    device, preprocessing, reuse = fast.device, encoder.preprocessing, reuse or Reuse(images)
    batch_size = batch_size_for(device, preprocessing, fast.on_openvino)
    back_end = ", OpenVINO" if fast.on_openvino else ""
    label = f"extract {encoder.record['encoder']} ({device.type}, {fast.precision}{back_end})"
    if copied := len(images) - len(reuse.lacking(images)):
        print(f"{label}: {copied:,} of {len(images):,} images are in an earlier file")
    if reuse.twin:
        link_or_copy(reuse.twin.path, path)
        return None
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", path.name, path.parent) as scratch:
        ids, digests = [image.id for image in images], [image.sha256 for image in images]
        writer = CacheWriter(progress or Path(scratch), ids, fast.record, digests, step)
        if writer.rows_done:
            print(f"{label}: resuming after {writer.rows_done:,} of {len(images):,} images")
        left = images[writer.rows_done :]
        files, reader = reuse.lacking(left), PixelReader(preprocessing, root, decoded)
        batches = reader.batches(files, batch_size, runtime.worker_count, device.type == "cuda")
        total = len(images) - copied
        with progress_bar(label, total, "image", total - len(files)) as bar:

            def counted() -> Iterator[Batch]:
                for batch in _encode(fast, batches):
                    bar.update(len(batch[0]))
                    yield batch

            started = perf_counter()
            writer.write(reuse.merged(left, counted()), path)
    if copied or not files:  # The time of copying says nothing of the encoder.
        return None
    # Or the encoder that decoded the photos for the others would seem the slower for it.
    decoding = sum(reader.spared.values()) / runtime.worker_count
    rate = len(files) / (perf_counter() - started + decoding)
    return Speed(rate, len(files), device_name(device) + back_end, fast.precision)


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"CPU, {torch.get_num_threads()} thread(s)" if device.type == "cpu" else "Apple GPU"


def batch_size_for(
    device: torch.device, preprocessing: Preprocessing, on_openvino: bool = False
) -> int:
    if on_openvino:  # Threads wait for each other only at the end of a batch.
        return PHOTOS_PER_THREAD * torch.get_num_threads()
    return _as_many_pixels(BATCH_SIZE[device.type], preprocessing)


def _as_many_pixels(photos: int, preprocessing: Preprocessing) -> int:
    """The count that stands for so many `photos` of 224 pixels. It is never higher."""
    return max(1, int(photos * min(1, (224 / preprocessing.size) ** 2)))


def _encode(fast: FastEncoder, batches: Iterable[Tensor]) -> Iterator[tuple[np.ndarray, ...]]:
    """Each batch is handed on only once the next is queued, so a GPU works while it is written."""
    previous: tuple[np.ndarray, ...] | None = None
    for features in encoded(fast, batches):
        if previous:
            yield previous
        previous = tuple(part.cpu().numpy() for part in features)
    if previous:
        yield previous


def encoded(fast: FastEncoder, batches: Iterable[Tensor]) -> Iterator[list[Tensor]]:
    """The features in half precision. A batch too large for memory is halved."""

    def encode(pixels: Tensor) -> list[Tensor]:
        return [part.half().contiguous() for part in fast(pixels)]

    return in_parts_that_fit(encode, zip(batches), "extract.size")
