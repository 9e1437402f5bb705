"""Photos that are copies of one another, even if resized or saved again."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import imagehash
import numpy as np
from PIL import Image

HASH_SIDE, LEAST_SIDE = 16, 64
SIDES = (16, 8, 8)  # of a thumbnail's brightness and colours, which a JPEG keeps less of
NEIGHBOURS = 8  # of a photo in each order, so that the work never grows with the pairs
# The hash sees no colour, and little in plain scenes. So thumbnails must agree too: their largest
# difference, in shades of 255, may be this much, and this share of their contrast more.
LEEWAY, LEEWAY_BY_CONTRAST = 4, 0.1
LEAST_CONTRAST = 2  # Plainer photos are copies only if their files are the same.
Item = TypeVar("Item", bound=Hashable)


class Likeness(NamedTuple):
    """A photo's perceptual hash, and its pixels at a very small size."""

    hash: bytes
    thumbnail: bytes

    @classmethod
    def of(cls, photo: Image.Image) -> "Likeness":
        small = photo.resize((LEAST_SIDE,) * 2, Image.Resampling.BILINEAR)
        planes = zip(small.convert("YCbCr").split(), SIDES, strict=True)
        return cls(
            np.packbits(imagehash.phash(small, HASH_SIDE).hash).tobytes(),
            b"".join(own.resize((n, n), Image.Resampling.BILINEAR).tobytes() for own, n in planes),
        )


def near_duplicates(
    digests: Mapping[str, str], likenesses: Mapping[str, Likeness]
) -> list[list[str]]:
    """Groups of two or more names. Both mappings are by name."""
    first_with = {digest: name for name, digest in reversed(list(digests.items()))}
    links = [(name, first_with[digest]) for name, digest in digests.items()]
    if names := list(first_with.values()):
        alike = _alike([likenesses[name] for name in names])
        links += ((names[first], names[second]) for first, second in alike)
    return sorted(sorted(group) for group in joined(links) if len(group) > 1)


def joined(links: Iterable[tuple[Item, Item]]) -> list[list[Item]]:
    """The sets of items that chains of links connect."""
    # They take half a second to import, which a run whose data is read already is spared.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    numbers: dict[Item, int] = {}
    ends = [[numbers.setdefault(item, len(numbers)) for item in link] for link in links]
    if not ends:
        return []
    graph = coo_array((np.ones(len(ends)), tuple(np.array(ends).T)), shape=(len(numbers),) * 2)
    sets = defaultdict(list)
    for item, label in zip(numbers, connected_components(graph, directed=False)[1], strict=True):
        sets[label].append(item)
    return list(sets.values())


def _alike(likenesses: list[Likeness]) -> Iterator[tuple[int, int]]:
    """Copies share some 16 bits of their hashes, and so lie side by side when sorted by those."""
    hashes = np.array([np.frombuffer(one.hash, np.uint16) for one in likenesses])
    pixels = np.array([np.frombuffer(one.thumbnail, np.uint8) for one in likenesses])
    planes = np.split(pixels, np.cumsum(np.square(SIDES[:-1])), axis=1)
    contrast = np.max([plane.std(axis=1, dtype=np.float32) for plane in planes], axis=0)
    brightness = pixels.sum(axis=1)
    for band in hashes.T:
        order = np.lexsort((brightness, band))
        for step in range(1, NEIGHBOURS + 1):
            first, second = order[:-step], order[step:]
            near = (band[first] == band[second]) & (contrast[first] >= LEAST_CONTRAST)
            first, second = first[near], second[near]
            largest = np.abs(pixels[first].astype(np.int16) - pixels[second]).max(axis=1)
            same = largest <= LEEWAY + LEEWAY_BY_CONTRAST * contrast[first]
            yield from zip(first[same].tolist(), second[same].tolist(), strict=True)
