import subprocess
import sys

import pytest

from benchmarks import plain
from benchmarks.generated import write_generated
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.summary import vocabulary_for
from captionbench.datasets.table import read_dataset
from captionbench.decoders.base import DecoderConfig
from captionbench.decoders.registry import decoder_class
from projects import ROOT


@pytest.mark.parametrize("name", plain.MODELS)
def test_a_plain_model_is_as_large_as_ours(name):
    config = DecoderConfig(300, 256, 64, deep_output=False)

    def size(kind):
        return sum(weights.numel() for weights in kind(config).parameters())

    assert size(plain.MODELS[name]) == pytest.approx(size(decoder_class(name)), rel=0.01)


def test_generated_data_has_the_sizes_asked_for(tmp_path):
    write_generated(tmp_path, images=40, words=50)
    dataset = read_dataset(tmp_path)
    assert [len(images) for images in dataset.captions.values()] == [30, 5, 5]
    assert len(vocabulary_for(dataset, DataSettings(min_word_count=5))) == 4 + 50


@pytest.mark.slow
def test_the_speed_benchmark_runs_on_generated_data():
    work = ["extract", "train-attention", "beam-nic"]
    options = ["--rounds", "1", "--images", "16", "--encoder", "test_resnet", "--hidden-size", "16"]
    command = [sys.executable, "-m", "benchmarks.speed", *work, *options]
    table = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    for name in work:
        assert all(f"| {name} | {side} |" in table for side in ("ours", "plain"))
