import h5py
import numpy as np
import pytest

from captionbench import FeatureCache, UserError
from captionbench.features.cache import write_cache
from captionbench.features.import_settings import ImportSettings
from captionbench.features.importing import import_features

IDS = ["a.jpg", "sub/b.jpg", "é.png"]
MAPS = np.arange(3 * 2 * 2 * 5, dtype=np.float32).reshape(3, 2, 2, 5)
REGIONS = MAPS.reshape(3, 4, 5)


def imported(source, ids=IDS, **settings):
    path = source.parent / "cache.h5"
    import_features("mine", ImportSettings(str(source), **settings), ids, path)
    return FeatureCache(path)


def as_npy(folder, array, names=("é", "b.jpg", "a.jpg")):
    np.save(folder / "made.npy", array[::-1])
    (folder / "made.txt").write_bytes("\r\n".join([*names, ""]).encode("utf-8-sig"))
    return folder / "made.npy"


def as_hdf5(folder, array):
    with h5py.File(folder / "made.h5", "w") as file:
        file["features"] = array[::-1]
        file["image_ids"] = np.array([name.encode() for name in IDS[::-1]])
    return folder / "made.h5"


def as_datasets(folder, array):
    with h5py.File(folder / "made.hdf5", "w") as file:
        for name, values in zip(IDS, array, strict=True):
            file[name] = values
    return folder / "made.hdf5"


def as_files(folder, array):
    (folder / "made").mkdir()
    for name, values in zip(["a.jpg", "b", "é"], array, strict=True):
        np.save(folder / "made" / f"{name}.npy", values[None])
    return folder / "made"


@pytest.mark.parametrize("save", [as_npy, as_hdf5, as_datasets, as_files])
@pytest.mark.parametrize("array", [REGIONS, MAPS, MAPS.transpose(0, 3, 1, 2), REGIONS[:, 0]])
def test_each_image_gets_its_own_features_from_any_layout(tmp_path, save, array):
    cache = imported(save(tmp_path, array))
    expected = REGIONS[:, :1] if array.ndim == 2 else REGIONS
    np.testing.assert_array_equal(cache.read("regions", IDS), expected)
    np.testing.assert_array_equal(cache.read("pooled", IDS), expected.mean(axis=1))
    assert cache.record["weights"].startswith("imported from made")
    assert cache.record["parameters"] is None


def test_a_cache_of_our_own_keeps_its_pooled_vectors_and_its_record(tmp_path):
    record = {"encoder": "resnet18", "weights": "random", "parameters": 5, "top5_error": None}
    write_cache(tmp_path / "ours.h5", IDS, record, [(REGIONS, np.eye(3))])
    cache = imported(tmp_path / "ours.h5", IDS[1:], parameters=6)
    np.testing.assert_array_equal(cache.read("pooled", IDS[1:]), np.eye(3)[1:])
    assert cache.record == {**record, "encoder": "mine", "parameters": 6}


@pytest.mark.parametrize(
    ("array", "names", "message"),
    [
        (REGIONS, ["a", "b"], "has 3 rows, but 2 image names"),
        (REGIONS, ["a", "b", "c"], "no features for 1 images: é.png"),
        (REGIONS, ["a", "x/b", "y/b"], "2 entries for sub/b.jpg"),
        (REGIONS * 1e4, IDS, "overflow half precision"),
        (REGIONS * 1e-12, IDS, "are zero in half precision"),
        (np.ones((3, 4, 4, 4)), IDS, "does not show which axis holds the channels"),
        (np.array([{}, {}, {}]), IDS, "cannot be read as features"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, array, names, message):
    with pytest.raises(UserError, match=message):
        imported(as_npy(tmp_path, array, names))
    assert not (tmp_path / "cache.h5").exists()


def test_the_order_of_rows_is_never_guessed(tmp_path):
    np.save(tmp_path / "made.npy", REGIONS)
    with pytest.raises(UserError, match=r"Nothing says which image each row.*made\.txt"):
        imported(tmp_path / "made.npy")


def test_one_entry_cannot_serve_two_images(tmp_path):
    with pytest.raises(UserError, match=r"fits both cats/a\.jpg and dogs/a\.jpg"):
        imported(as_npy(tmp_path, REGIONS), ["cats/a.jpg", "dogs/a.jpg"])


def test_all_images_need_the_same_number_of_regions(tmp_path):
    with pytest.raises(UserError, match=r"shape \(2, 5\) for sub/b.jpg"):
        imported(as_datasets(tmp_path, [REGIONS[0], REGIONS[1, :2], REGIONS[2]]))
