from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
import torch

from builders import make_training_data
from captionbench.features import streaming
from captionbench.features.streaming import StreamedFeatures, held_where_they_fit

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return make_training_data(tmp_path_factory.mktemp("data") / "features.h5").cache


@pytest.mark.parametrize("kind", ["regions", "region_mean", "pooled"])
def test_it_behaves_like_the_tensor(cache, kind, monkeypatch):
    monkeypatch.setattr(streaming, "BYTES_PER_READ", 200)
    ids = cache.image_ids[::-2]
    streamed, whole = StreamedFeatures(cache, kind, ids), torch.from_numpy(cache.read(kind, ids))
    assert (streamed.shape, streamed.nbytes) == (whole.shape, whole.nbytes)
    for index in (slice(None, None, 5), np.array([7, 0, 7, 8])):
        assert torch.equal(streamed[index], whole[index])
    torch.testing.assert_close(list(streamed.split(7)), list(whole.split(7)), rtol=0, atol=0)
    assert torch.equal(streamed.load(CPU), whole)


@pytest.mark.parametrize(
    ("room_for_images", "in_memory"),
    [(48, [True, True]), (47, [True, False]), (35, [False, True]), (11, [False, False])],
)
def test_the_splits_share_one_budget(cache, room_for_images, in_memory):
    ids = cache.image_ids
    splits = [StreamedFeatures(cache, "regions", part) for part in (ids[:36], ids[36:])]
    held = held_where_they_fit(splits, CPU, room_for_images * splits[0].nbytes / 36)
    assert [isinstance(features, torch.Tensor) for features in held] == in_memory


def test_a_spawned_worker_opens_the_file_for_itself(cache):
    rows = np.array([5, 3, 4])
    expected = cache.read_rows("regions", rows)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        found = pool.submit(cache.read_rows, "regions", rows).result()
    np.testing.assert_array_equal(found, expected)
