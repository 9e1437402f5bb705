"""A decoder with its own tokenizer, generation and unstored base does all that a user asks."""

import json
import re
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

import captionbench as cb
from captionbench.training.optimiser import Optimiser
from projects import NO_JAVA, ROOT

PLUGINS = [Path(__file__).with_name("byte_decoder.py"), ROOT / "examples/encoder.py"]
CAPTIONS = {"red": "Red, I say!", "lime": "Oh, Grün.", "blue": "BLUE, no?"}
SPLITS = ["train"] * 18 + ["val"] * 3 + ["test"] * 3


def write_table(path, seed=0):
    save_file({"table": torch.randn(257, 16, generator=torch.manual_seed(seed))}, path)


def run(home, out, decoders=("bytes", "bytes_sc"), table="table", encoder="pixels", **sections):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(*next(iter(NO_JAVA.items())))
        return cb.run(
            home / "photos",
            encoder,
            list(decoders),
            out=out,
            plugins=PLUGINS,
            model={"hidden_size": 32, "table": str(home / table)},
            train={"learning_rate": 0.02, "precision": "fp32"},
            score={"metrics": "cider"},
            runtime={"device": "cpu"},
            **sections,
        )


def model_file(out, decoder):
    (file,) = out.glob(f"data/*/models/*/{decoder}/seed0/model.safetensors")
    return file


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """With photos of one colour each, the base, and a finished run in `out`."""
    home, rows = tmp_path_factory.mktemp("contract"), []
    (home / "photos").mkdir()
    for n, split in enumerate(SPLITS):
        colour = list(CAPTIONS)[n % 3]
        noise = Image.fromarray(np.random.default_rng(n).integers(0, 255, (56, 56, 3), np.uint8))
        Image.blend(Image.new("RGB", (56, 56), colour), noise, 0.3).save(home / f"photos/{n}.png")
        rows.append({"image": f"{n}.png", "caption": CAPTIONS[colour], "split": split})
    pd.DataFrame(rows).to_csv(home / "photos/captions.csv", index=False)
    write_table(home / "table")
    run(home, home / "out")
    return home


@pytest.mark.parametrize("decoder", ["bytes", "bytes_sc"])
def test_it_is_scored_on_captions_with_their_case_and_commas(home, decoder):
    (result,) = (home / "out").glob(f"data/*/results/pixels/{decoder}/seed0")
    written = json.loads((result / "captions.json").read_text(encoding="utf-8"))
    assert [row["caption"] for row in written] == list(CAPTIONS.values())
    recorded = json.loads((result / "result.json").read_text(encoding="utf-8"))
    assert recorded["scores"]["cider"] > 400
    assert (recorded["training"]["epochs"], recorded["training"]["batch_images"]) == (20, 3)
    assert "Red, I say!" in (home / "out/metrics/report.html").read_text(encoding="utf-8")


def test_the_self_critical_phase_rewards_its_text(home):
    first, second = (model_file(home / "out", decoder) for decoder in ("bytes", "bytes_sc"))
    rewards = -pd.read_csv(second.with_name("self_critical.csv")).train_loss
    assert rewards.min() > 0
    assert not torch.equal(load_file(first)["head.weight"], load_file(second)["head.weight"])


def test_a_stopped_run_resumes_to_the_same_models(home, tmp_path, monkeypatch, capsys):
    step, updates = Optimiser.step, count()

    def interrupted(optimiser, loss):
        if next(updates) in (15, 135):  # in each phase
            raise KeyboardInterrupt
        step(optimiser, loss)

    monkeypatch.setattr(Optimiser, "step", interrupted)
    for phase in ("train", "self_critical"):
        with pytest.raises(KeyboardInterrupt):
            run(home, tmp_path)
        (checkpoint,) = tmp_path.rglob(f"{phase}.safetensors")
        assert not [name for name in load_file(checkpoint) if "table" in name]
    run(home, tmp_path)
    assert capsys.readouterr().out.count("resuming after epoch") == 2
    for decoder in ("bytes", "bytes_sc"):
        resumed, alone = (model_file(out, decoder) for out in (tmp_path, home / "out"))
        assert resumed.read_bytes() == alone.read_bytes()


def test_it_is_loaded_and_exported_without_its_base(home, tmp_path):
    model, photos = model_file(home / "out", "bytes"), [home / f"photos/{n}.png" for n in range(3)]
    export = cb.export(tmp_path / "export", model.parent, plugins=PLUGINS)
    for folder in (model.parent, export):
        assert cb.load(folder, plugins=PLUGINS).caption(photos) == list(CAPTIONS.values())
    stored = load_file(export / "decoder-1.safetensors")
    assert {re.split("[./]", n)[0] for n in stored} == {"project", "gru", "head", "confidence"}
    card = (export / "README.md").read_text(encoding="utf-8")
    assert "257 entries" in card
    assert "table sha256:" in card


def test_another_base_refuses_the_model(home, tmp_path):
    shutil.copy(home / "table", home / "changing")
    run(home, tmp_path, ["bytes"], "changing")
    write_table(home / "changing", seed=1)
    with pytest.raises(cb.UserError, match="changing is not the table sha256:"):
        cb.load(model_file(tmp_path, "bytes"), plugins=PLUGINS)


def test_its_encoder_is_fine_tuned_with_it(home, tmp_path):
    extract, finetune = {"weights": "random", "size": 64}, {"decoders": ["bytes"], "epochs": 1}
    run(home, tmp_path, ["bytes"], encoder="test_resnet", extract=extract, finetune=finetune)
    (tuned,) = tmp_path.glob("data/*/models/*/*/seed0-tuned/model.safetensors")
    assert "table.weight" not in load_file(tuned)
    model = cb.load(tuned, plugins=PLUGINS).model
    assert model.feature_record["weights"] == "random, fine-tuned"


def test_an_ensemble_says_that_it_cannot_join(home):
    models = [model_file(home / "out", decoder) for decoder in ("bytes", "bytes_sc")]
    with pytest.raises(cb.UserError, match=r"decoder 'bytes' .* cannot be in an ensemble"):
        cb.load(models, plugins=PLUGINS)
