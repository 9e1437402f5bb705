"""Work that is stopped goes on to the very result of work left alone."""

import subprocess
import sys
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from builders import RECORD, make_training_data
from captionbench import FeatureCache
from captionbench.decoders.settings import ModelSettings
from captionbench.features.cache import write_cache
from captionbench.features.writing import CacheWriter
from captionbench.training.loop import train_decoder
from captionbench.training.optimiser import Optimiser
from captionbench.training.settings import TrainSettings

IDS = [f"é {n}.jpg" for n in range(10)]
REGIONS = np.random.default_rng(0).normal(size=(10, 4, 600)).astype(np.float16)


def batches(start=0, size=3, stop_at=None):
    for first in range(start, len(IDS), size):
        if stop_at is not None and first >= stop_at:
            raise KeyboardInterrupt
        yield REGIONS[first : first + size], REGIONS[first : first + size, 0, :5]


def stopped(folder, at=6, size=3):
    with pytest.raises(KeyboardInterrupt):
        CacheWriter(folder, IDS, RECORD).write(batches(size=size, stop_at=at), folder / "out.h5")
    assert not (folder / "out.h5").exists()


def finish(folder, size=3):
    writer = CacheWriter(folder, IDS, RECORD)
    start = writer.rows_done
    writer.write(batches(start, size), folder / "out.h5")
    write_cache(folder / "alone.h5", IDS, RECORD, batches())
    assert (folder / "out.h5").read_bytes() == (folder / "alone.h5").read_bytes()
    return start


@given(st.integers(1, 4), st.integers(0, 2), st.permutations(range(10)))
def test_a_cache_stopped_anywhere_is_read_back_whole(tmp_path_factory, size, done, order):
    folder = tmp_path_factory.mktemp("cache")
    stopped(folder, size * done, size)
    assert finish(folder, size) == size * done
    found = FeatureCache(folder / "out.h5").read("regions", [IDS[row] for row in order])
    assert np.array_equal(found, REGIONS[order])


def spoil_second_batch(content):
    return content.replace(REGIONS[4].tobytes(), bytes(REGIONS[4].nbytes))


@pytest.mark.parametrize(
    ("file", "spoil", "rows_kept"),
    [
        ("features.journal", lambda content: content[:-4], 3),
        ("features.journal", lambda content: b"", 0),
        ("features.partial", spoil_second_batch, 3),
        ("features.partial", lambda content: content[:5000], 0),
    ],
)
def test_only_batches_that_reached_the_disk_are_kept(tmp_path, file, spoil, rows_kept):
    stopped(tmp_path)
    (tmp_path / file).write_bytes(spoil((tmp_path / file).read_bytes()))
    assert finish(tmp_path) == rows_kept


def test_batches_of_another_precision_are_not_kept(tmp_path):
    stopped(tmp_path)
    assert CacheWriter(tmp_path, IDS, {**RECORD, "precision": "bf16"}).rows_done == 0


FULL_DISK = """
import resource, sys
from pathlib import Path
import numpy as np
from captionbench.core.errors import exit_on_user_error
from captionbench.features.writing import CacheWriter

def batches():
    yield np.ones((1, 4, 600)), np.ones((1, 5))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    yield np.ones((1, 4, 600)), np.ones((1, 5))

with exit_on_user_error():
    CacheWriter(Path(sys.argv[1]), ["a", "b"], {}).write(batches(), Path(sys.argv[1], "out.h5"))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_ends_in_a_message_and_keeps_the_finished_batches(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", FULL_DISK, tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.startswith("error: ")
    assert "Free some space and run the same command again" in done.stderr
    assert not (tmp_path / "out.h5").exists()
    assert CacheWriter(tmp_path, ["a", "b"], {}).rows_done == 1


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Returns the model's bytes, its curve and the number of updates that the call made."""
    data, step = make_training_data(tmp_path / "features.h5"), Optimiser.step

    def run(name="attention", progress=None, stop_at=None, **settings):
        steps = count()

        def counted(optimiser, loss):
            if next(steps) == stop_at:
                raise KeyboardInterrupt
            step(optimiser, loss)

        monkeypatch.setattr(Optimiser, "step", counted)
        settings = TrainSettings(**{"epochs": 5, "batch_images": 12, **settings})
        model, curve = train_decoder(
            name, data, ModelSettings(16, 0.3), settings, progress=progress
        )
        model.save(tmp_path / "model")
        return (tmp_path / "model").read_bytes(), curve, next(steps)

    return run


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("attention", {}),
        ("cnnl_rhn", {"schedule": "warm_restarts"}),
        ("nic", {"precision": "fp16"}),
        ("nic", {"learning_rate": 2, "patience": 3, "epochs": 30, "schedule": "warm_restarts"}),
    ],
)
def test_training_goes_on_from_its_last_epoch_to_the_same_model(train, tmp_path, name, settings):
    model, curve, steps = train(name, **settings)
    for stop_at in (7, 4):  # in the third epoch, and then in the fourth
        with pytest.raises(KeyboardInterrupt):
            train(name, tmp_path, stop_at, **settings)
    assert train(name, tmp_path, **settings) == (model, curve, steps - 9)
    assert train(name, tmp_path, **settings) == (model, curve, 0)


def test_a_checkpoint_that_is_cut_damaged_or_of_another_run_is_not_used(train, tmp_path, capsys):
    alone, checkpoint = train(), tmp_path / "train.safetensors"
    train(progress=tmp_path, learning_rate=0.1)
    assert train(progress=tmp_path) == alone
    checkpoint.write_bytes(checkpoint.read_bytes()[:-1])
    assert train(progress=tmp_path) == alone
    whole = checkpoint.read_bytes()
    for place in (-9, len(whole) // 2, whole.index(b"val_cider") + 13):
        checkpoint.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        assert train(progress=tmp_path) == alone
    assert capsys.readouterr().err.count("cannot be resumed") == 5
