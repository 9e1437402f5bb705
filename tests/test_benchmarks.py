import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from benchmarks import gpu_check, plain
from benchmarks.generated import write_generated
from benchmarks.workload import make_workload
from captionbench import DecoderConfig
from captionbench.core.runtime import AUTO_PRECISION
from captionbench.datasets.settings import DataSettings
from captionbench.datasets.summary import vocabulary_for
from captionbench.datasets.table import read_dataset
from captionbench.decoders.pretrained import attention
from captionbench.decoders.registry import decoder_class
from captionbench.decoders.transformer import Transformer
from projects import ROOT


@pytest.mark.parametrize("name", plain.MODELS)
def test_a_plain_model_is_as_large_as_ours(name):
    config = DecoderConfig(300, 256, 64, deep_output=False)

    def size(kind):
        return sum(weights.numel() for weights in kind(config).parameters())

    assert size(plain.MODELS[name]) == pytest.approx(size(decoder_class(name)), rel=0.01)


def test_generated_data_has_the_sizes_asked_for(tmp_path):
    written = write_generated(tmp_path, images=40, words=50)
    dataset = read_dataset(tmp_path)
    assert (written.images, written.captions) == (dataset.images, dataset.captions)
    assert [len(images) for images in dataset.captions.values()] == [30, 5, 5]
    assert len(vocabulary_for(dataset.captions, DataSettings(min_word_count=5))) == 4 + 50


@pytest.mark.slow
def test_the_speed_benchmark_runs_on_generated_data():
    work = ["extract", "train-attention", "beam-nic"]
    options = ["--rounds", "1", "--images", "16", "--encoder", "test_resnet", "--hidden-size", "16"]
    command = [sys.executable, "-m", "benchmarks.speed", *work, *options]
    table = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    for name in work:
        assert all(f"| {name} | {side} |" in table for side in ("ours", "plain"))


@pytest.mark.parametrize("factor", [1, 1.5, float("nan")])
def test_the_gpu_check_passes_bf16_and_finds_one_wrong_gradient(tmp_path, monkeypatch, factor):
    def remember_wrongly(decoder, features):
        if torch.is_autocast_enabled("cpu"):
            decoder.project.weight.register_hook(lambda gradient: factor * gradient)
        return remember(decoder, features)

    remember = Transformer.remember
    monkeypatch.setattr(Transformer, "remember", remember_wrongly)
    monkeypatch.setenv(AUTO_PRECISION, "bf16")
    dataset = write_generated(tmp_path, images=24, words=50)
    work = make_workload(dataset, tmp_path, tmp_path, gpu_check.CPU, "", 32, 24)
    found = {check.work: check.passed for check in gpu_check.check_decoder("transformer", work)}
    assert found == {
        "transformer, fp32": True,
        "transformer, bf16": factor == 1,
        "transformer, beam 3": True,
    }


def test_the_gpu_checks_of_a_graph_pass_where_only_its_padding_runs(tmp_path):
    dataset = write_generated(tmp_path, images=24, words=50)
    work = make_workload(dataset, tmp_path, tmp_path, gpu_check.CPU, "", 32, 24)
    checks = list(gpu_check.check_decoder("attention", work, graphed=True))
    assert checks
    assert all(check.passed and "as a CUDA graph" in check.work for check in checks)


def test_the_gpu_checks_of_lora_pass_bf16_and_find_a_wrong_attention(tmp_path, monkeypatch):
    def attend_wrongly(module, queries, *others, **options):
        scale = 2 if queries.dtype == torch.bfloat16 else 1
        return attend(module, scale * queries, *others, **options)

    pytest.importorskip("peft", reason="needs the extra `hf`")
    monkeypatch.setenv(AUTO_PRECISION, "bf16")
    dataset = write_generated(tmp_path / "photos", images=10, words=20)
    work = make_workload(dataset, tmp_path / "photos", tmp_path, gpu_check.CPU, "", 32, 10)
    work = replace(work, photos=dataset.images)
    assert [check.passed for check in gpu_check.check_lora(work)] == [True] * 9
    attend = attention._attend
    monkeypatch.setattr(attention, "_attend", attend_wrongly)
    failed = (check for check in gpu_check.check_lora(work) if not check.passed)
    assert next(failed).work == "lora, bf16"


@pytest.mark.slow
def test_the_gpu_check_needs_only_the_packages_of_a_bare_gpu_machine():
    absent = ["dvc", "pycocoevalcap", "pydantic", "pandas", "imagehash", "scipy", "spacy", "jinja2"]
    absent += ["openvino", "transformers", "peft", "psutil", "loky", "rapidfuzz"]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
        "from benchmarks.gpu_check import main; main()"
    )
    options = ["--device", "cpu", "--encoders", "test_resnet", "--no-rates"]
    command, variables = [sys.executable, "-c", code, *options], {AUTO_PRECISION: "fp32"}
    table = subprocess.check_output(command, cwd=ROOT, env=os.environ | variables, text=True)
    assert table.count("| ok |") == 1 + 2 * len(gpu_check.FROM_SCRATCH) + 3
