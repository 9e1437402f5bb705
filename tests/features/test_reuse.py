import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from builders import RECORD
from captionbench import FeatureCache
from captionbench.datasets.prepared import ImageFile
from captionbench.features.reuse import Reuse
from captionbench.features.writing import CacheWriter

MADE_BY = {**RECORD, "precision": "fp32"}
REGIONS = np.random.default_rng(0).normal(size=(12, 2, 5)).astype(np.float16)
SOME = st.lists(st.integers(0, 11), min_size=1, unique=True)


def photos(numbers, name="photo"):
    return [ImageFile(f"{name}{n}.jpg", "", f"{n:064}") for n in numbers]


def extract(images):
    regions = REGIONS[[int(image.sha256) for image in images]]
    return regions, regions[:, 0]


def earlier(folder, images, record=MADE_BY):
    ids, digests = [image.id for image in images], [image.sha256 for image in images]
    CacheWriter(folder, ids, record, digests).write([extract(images)], folder / "features.h5")
    return FeatureCache(folder / "features.h5")


@given(st.lists(SOME, max_size=2), SOME, st.integers(1, 5))
def test_only_new_photos_are_extracted_and_each_row_is_its_own_photos(
    tmp_path_factory, files, wanted, batch
):
    images = photos(wanted, "renamed")
    reuse = Reuse(images)
    for numbers in files:
        reuse.consider(earlier(tmp_path_factory.mktemp("f"), photos(numbers)), MADE_BY, extract)
    lacking = reuse.lacking(images)
    assert lacking == photos([n for n in wanted if not any(n in f for f in files)], "renamed")
    batches = (extract(lacking[start : start + batch]) for start in range(0, len(lacking), batch))
    regions, pooled = map(np.concatenate, zip(*reuse.merged(images, batches), strict=True))
    assert np.array_equal(regions, REGIONS[wanted])
    assert np.array_equal(pooled, REGIONS[wanted, 0])


@pytest.mark.parametrize(
    ("changes", "scale", "is_trusted"),
    [
        ({"torch": "99"}, 1.0005, True),
        ({}, 1.02, False),
        ({"precision": "bf16"}, 1, False),
        ({"weights": "toy.v2"}, 1, False),
        ({"grid": 3}, 1, False),
    ],
)
def test_a_file_is_trusted_once_two_of_its_photos_come_out_the_same(
    tmp_path, changes, scale, is_trusted
):
    def again(images):
        assert len(images) == 2
        return [scale * part for part in extract(images)]

    reuse, cache = Reuse(images := photos(range(9))), earlier(tmp_path, photos(range(9)))
    reuse.consider(cache, MADE_BY | changes, again)
    assert (reuse.twin, reuse.lacking(images)) == ((cache, []) if is_trusted else (None, images))
