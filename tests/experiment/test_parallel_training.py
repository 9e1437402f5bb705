"""Small decoders that train at once, in processes of their own."""

import os
import subprocess
import sys

import numpy as np
import psutil
import pytest
import torch

import captionbench as cb
from captionbench.experiment import parallel_training
from captionbench.experiment.steps.train import Train
from captionbench.runners.stage import _FOR_ONE

pytestmark = pytest.mark.xdist_group("parallel training")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    cb.write_demo(folder := tmp_path_factory.mktemp("photos"), {"train": 12, "val": 3, "test": 3})
    return folder


@pytest.fixture
def run(photos, tmp_path, monkeypatch):
    def models(out, threads, **train):
        torch.set_num_threads(threads)
        cb.run(
            photos,
            "imported",
            ["nic", "attention", "same"],
            out=tmp_path / out,
            model={"hidden_size": 16},
            train={"epochs": 2, "batch_images": 4, **train},
            data={"tokenizer": "words"},
            score={"metrics": ["cider"], "further_seeds": False},
            runtime={"device": "cpu"},
            variants={
                "imported": {"features": str(tmp_path / "made.npy")},
                "same": {"decoder": "nic"},
            },
        )
        files = (tmp_path / out).glob("data/run/models/*/*/*/model.safetensors")
        return {file.parts[-3]: file.read_bytes() for file in files}

    names = sorted(file.name for file in (photos / "images").iterdir())
    np.save(tmp_path / "made.npy", np.random.default_rng(0).random((len(names), 4, 8)))
    (tmp_path / "made.txt").write_text("\n".join(names))
    monkeypatch.setattr(parallel_training, "LEAST_UPDATES", 6)
    before = torch.get_num_threads()
    yield models
    torch.set_num_threads(before)


def test_they_are_the_models_of_one_thread_and_are_stored(run, capsys):
    in_turn = run("in turn", threads=1)
    assert "at a time" not in capsys.readouterr().out
    assert run("at once", threads=2) == in_turn
    said = capsys.readouterr()
    assert len(in_turn) == 3
    assert "Training 2 small model(s), 2 at a time." in said.out
    assert said.err.count("train imported") == said.err.count("6/6") == 2
    assert "warning: Another run" not in said.err
    assert run("at once", threads=2) == in_turn
    assert "at a time" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda *_: cb.CaptionSettings(beam=0), "caption.beam"),
        (lambda *_: os._exit(1), "killed or crashed"),
    ],
)
def test_a_process_hands_on_its_failure_and_none_is_left(run, monkeypatch, work, message):
    monkeypatch.setattr(Train, "work", lambda *_: work)
    with pytest.raises(cb.UserError, match=message):
        run("failing", threads=2)
    commands = (" ".join(child.cmdline()) for child in psutil.Process().children())
    assert not [command for command in commands if "LokyProcess" in command]


def test_a_process_leaves_no_semaphore_behind():
    code = (
        "import loky, os, tqdm; from captionbench.experiment.parallel_training import _start\n"
        "pool = loky.ProcessPoolExecutor(1, initializer=_start, initargs=[os.getpid()])\n"
        "pool.submit(lambda: list(tqdm.trange(1))).result(); pool.shutdown(kill_workers=True)"
    )
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "1/1" in said
    assert "leaked" not in said


def test_short_trainings_take_turns(run, capsys):
    run("short", threads=2, epochs=1)
    assert "at a time" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("word", "is_for_one"),
    [
        ("train@resnet18-nic-0", True),
        ("dvc.yaml:compare_finetune@a", True),
        ("-i", True),
        ("train.epochs=3", False),
        ("train", False),
        ("score@resnet18", False),
    ],
)
def test_a_stage_that_dvc_is_asked_for_takes_no_other_along(word, is_for_one):
    assert bool(_FOR_ONE.fullmatch(word)) == is_for_one
