"""Attention is drawn only over regions that are a map of the photo."""

import re

import numpy as np
import pytest
from torch import nn
from typer.testing import CliRunner

import captionbench as cb
from captionbench.cli import app
from captionbench.core.registry import Registry
from captionbench.datasets.demo import write_demo
from captionbench.experiment.steps.extract import Extract
from captionbench.features import extraction
from projects import NO_JAVA

pytestmark = pytest.mark.xdist_group("maps")
SETTINGS = {
    "extract": {"precision": "fp32"},
    "model": {"hidden_size": 16},
    "train": {"epochs": 1},
    "score": {"metrics": ["cider"], "further_seeds": False},
}
NO_MAP = "its regions are not a map of the photo"


class Patches(nn.Conv2d):
    def __init__(self, arrange):
        super().__init__(3, 8, 8, 8)
        self.arrange = arrange

    def forward(self, images):
        return self.arrange(super().forward(images))


@pytest.fixture(autouse=True)
def encoders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(*next(iter(NO_JAVA.items())))
    write_demo(tmp_path / "photos", {"train": 8, "val": 2, "test": 2})
    with Registry.undone_afterwards():
        kinds = {"good": lambda x: x, "turned": lambda x: x.mT, "wide": lambda x: x[:, :, :1]}
        for name, arrange in kinds.items():
            cb.register_encoder(name)(lambda a=arrange: (Patches(a), cb.Preprocessing(32)))
        yield


def maps_on(results):
    """How many captions have maps, and why the page says that others have none."""
    page = results.report.read_text(encoding="utf-8")
    drawn = sum("data-map=" in one for one in page.split("<script")[0].split("data-resize=")[1:])
    return drawn, dict(re.findall(r"No attention maps are drawn for (\w+): ([\w ]+)", page))


def draw(model, tmp_path):
    photo = next(tmp_path.glob("photos/**/*.jpg"))
    arguments = ["caption", str(photo), "--model", str(model), "--attention", "maps"]
    outcome = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return outcome.exit_code, len(list(tmp_path.glob("maps/*"))), outcome.stderr


def test_the_page_and_the_command_draw_only_what_is_a_map(tmp_path):
    names = sorted(photo.name for photo in tmp_path.glob("photos/**/*.jpg"))
    np.save("made.npy", np.random.default_rng(0).random((len(names), 16, 8)))
    (tmp_path / "made.txt").write_text("\n".join(names))
    variants = {"both": {"encoders": ["good", "turned"]}, "made": {"features": "made.npy"}}
    rows = ["good", "turned", "wide", "both", "made"]
    results = cb.run("photos", rows, "attention", out="out", variants=variants, **SETTINGS)
    drawn, reasons = maps_on(results)
    assert (
        drawn == results.report.read_text(encoding="utf-8").count("data-resize=") // len(rows) > 0
    )
    assert reasons == {
        "turned": NO_MAP,
        "both": NO_MAP,
        "wide": "its regions do not lie on a square grid",
        "made": "its features are imported",
    }
    for row in ("turned", "both", "wide"):
        status, pictures, said = draw(f"out/data/compare/models/{row}/attention/seed0", tmp_path)
        assert (status, pictures) == (1, 0)
        assert reasons[row] in said
    assert draw("out/data/run/models/good/attention/seed0", tmp_path)[:2] == (0, 1)


def test_a_fine_tuned_encoder_is_checked_too(tmp_path):
    tuning = {"decoders": ["attention"], "epochs": 1}
    results = cb.run("photos", "turned", "attention", out="out", finetune=tuning, **SETTINGS)
    assert maps_on(results) == (0, {"turned": NO_MAP})
    assert draw(results.export("export"), tmp_path)[:2] == (1, 0)


def test_work_from_before_the_check_was_recorded_is_kept_without_its_maps(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Extract, "version", 1)
        patch.setattr(extraction, "_examined", lambda *_: {})
        assert maps_on(cb.run("photos", "turned", "attention", out="out", **SETTINGS))[0] > 0
    results = cb.run("photos", "turned", "attention", out="out", **SETTINGS)
    assert maps_on(results) == (0, {"turned": NO_MAP})
    assert "probe" not in results.best.model.feature_record  # so it was not trained again
    assert draw(results.export("export"), tmp_path)[:2] == (1, 0)
