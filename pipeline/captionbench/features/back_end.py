"""Whether an extraction is worth the seconds that OpenVINO takes to compile its network."""

from collections.abc import Mapping, Sequence
from typing import Any

from captionbench.datasets.prepared import ImageFile
from captionbench.features.cache import FeatureCache

PHOTOS_THAT_REPAY_COMPILING = 1000  # of 224 pixels. A larger photo counts by its area.
PHOTOS_FOR_IMAGE_TOKENS = 200  # Their towers are several times as large as a usual encoder.
SHARE_OF_PYTORCHS_TIME = 0.7


def rounds_as_openvino(record: Mapping[str, Any]) -> bool:
    """In fp32 the back ends give the same features, and in bf16 each rounds in its own places."""
    return "openvino" in record and record["precision"] != "fp32"


def repays_compiling(record: Mapping[str, Any], photos: int) -> bool:
    photos = round(photos * max(1, record["preprocessing"]["size"] / 224) ** 2)
    least = PHOTOS_FOR_IMAGE_TOKENS if "image_tokens" in record else PHOTOS_THAT_REPAY_COMPILING
    # Compiling would fix the branches of a plug-in's code at those of one photo.
    return photos >= least and "plugin" not in record


def is_openvino_quicker(
    record: Mapping[str, Any],
    images: Sequence[ImageFile],
    earlier: Sequence[FeatureCache],
    to_follow: int = 0,
) -> bool:
    """`record` has the precision. Only the back end that made an `earlier` file can add to it.

    `to_follow` is how many more photos may be added to this file later.
    """
    for_openvino: set[str] = set()
    for_torch: set[str] = set()
    for cache in earlier:
        if cache.record.get("precision") != record["precision"]:
            continue
        digests, is_openvinos = cache.photo_digests().values(), rounds_as_openvino(cache.record)
        if is_openvinos or record["precision"] == "fp32":
            for_openvino.update(digests)
        if not is_openvinos:
            for_torch.update(digests)
    on_openvino = to_follow + sum(image.sha256 not in for_openvino for image in images)
    on_torch = to_follow + sum(image.sha256 not in for_torch for image in images)
    share = SHARE_OF_PYTORCHS_TIME if repays_compiling(record, on_torch) else 1
    return share * on_openvino < on_torch
