"""Whole runs whose features come from OpenVINO, in floats and in int8."""

import json

import pytest
import torch

import captionbench as cb
from captionbench.captioning.captioner import Viewer
from captionbench.core.hardware import cpu_has_bf16, cpu_has_vnni
from captionbench.core.runtime import AUTO_PRECISION, RuntimeSettings
from captionbench.datasets.demo import write_demo
from captionbench.datasets.table import read_dataset
from captionbench.encoders import fast, openvino_network
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.features import back_end
from captionbench.features.cache import FeatureCache
from captionbench.features.extraction import extract_with
from language_models import save_language_model

pytestmark = [
    pytest.mark.skipif(
        not openvino_network.can_run_on(torch.device("cpu")), reason="needs x86 and [openvino]"
    ),
    pytest.mark.xdist_group("back ends"),
]
ENCODER = "test_vit"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("back ends") / "photos"
    write_demo(folder, {"train": 16, "val": 4, "test": 4})
    return folder


def test_int8_is_kept_apart_named_in_the_table_and_used_for_new_photos(
    photos, tmp_path, monkeypatch
):
    def run(precision):
        return cb.run(
            photos,
            [ENCODER],
            "attention",
            out=tmp_path,
            extract={"weights": "random", "size": 64, "precision": precision},
            model={"hidden_size": 16},
            train={"epochs": 8, "learning_rate": 0.03},
            score={"metrics": ["cider"], "spice": "none"},
            runtime={"device": "cpu"},
        )

    assert "extract_precision" not in run("auto").table
    results = run("int8")
    assert list(results.table["extract_precision"]) == ["int8"]
    for page in ("comparison.md", "report.html", "paper/tables.tex"):
        assert "made in int8" in (tmp_path / "metrics" / page).read_text(encoding="utf-8")

    model = tmp_path / f"data/run/models/{ENCODER}/attention/seed0"
    cb.export(tmp_path / "export", model)
    assert "`captionbench[openvino]`" in (tmp_path / "export/README.md").read_text(encoding="utf-8")

    from captionbench.encoders import int8  # which needs OpenVINO

    compiled, real = [], int8.int8_network
    monkeypatch.setattr(int8, "int8_network", lambda graph: compiled.append("int8") or real(graph))
    scored = tmp_path / f"data/run/results/{ENCODER}/attention/seed0/captions.json"
    given = {row["image_id"]: row["caption"] for row in json.loads(scored.read_text())}
    assert results.best.caption(photos / "images" / name for name in given) == list(given.values())
    assert compiled == ["int8"]


@pytest.mark.parametrize("precision", ["fp32", "bf16"][: 1 + cpu_has_bf16()])
def test_many_photos_take_openvino_and_no_photo_is_extracted_twice_for_that(
    photos, tmp_path, monkeypatch, capsys, precision
):
    monkeypatch.setattr(back_end, "PHOTOS_THAT_REPAY_COMPILING", 12)
    encoder = load_encoder(ENCODER, ExtractSettings("random", size=64))
    images, runtime = read_dataset(photos).images, RuntimeSettings("cpu")

    def extracted(name, count, *earlier):
        path = tmp_path / f"{name}.h5"
        extract_with(encoder, photos, images[:count], path, precision, runtime, None, earlier)
        return FeatureCache(path)

    few, many = extracted("few", 11), extracted("many", 20)
    assert ["openvino" in cache.record for cache in (few, many)] == [False, True]
    for earlier, count, copied in ((few, 13, 11), (many, 22, 20), (many, 5, 5)):
        capsys.readouterr()
        extracted(f"of {count}", count, earlier)
        output = capsys.readouterr()
        assert f"{copied} of {count} images are in an earlier file" in output.out
        assert "other features" not in output.err


def test_captioning_in_fp32_changes_to_openvino_once_and_keeps_its_features(photos, monkeypatch):
    monkeypatch.setattr(back_end, "PHOTOS_THAT_REPAY_COMPILING", 10)
    compiled, real = [], fast.converted
    monkeypatch.setattr(fast, "converted", lambda *given: compiled.append(1) or real(*given))
    encoder = load_encoder(ENCODER, ExtractSettings("random", size=64))
    viewer = Viewer(encoder, {**encoder.record, "precision": "fp32"}, torch.device("cpu"))
    pixels = torch.stack([viewer.pixels(file) for file in sorted(photos.glob("images/*"))[:8]])
    first = viewer.features(pixels)
    assert not compiled
    for _ in range(2):
        torch.testing.assert_close(viewer.features(pixels), first, rtol=2e-3, atol=1e-4)
        assert len(compiled) == 1


@pytest.mark.skipif(not cpu_has_vnni(), reason="needs a CPU with VNNI")
def test_lora_takes_int8_by_default_but_keeps_to_an_earlier_file(photos, tmp_path, monkeypatch):
    monkeypatch.setenv(AUTO_PRECISION, "fp32")
    base = save_language_model("smolvlm", tmp_path / "base")

    def precision(out, asked, limit):
        results = cb.run(
            photos,
            "hf:org/tiny",
            "lora",
            out=tmp_path / out,
            data={"limit": limit, "tokenizer": "words"},
            extract={"weights": str(base), "precision": asked},
            train={"epochs": 1},
            caption={"beam": 1},
            score={"metrics": ["cider"]},
            runtime={"device": "cpu"},
        )
        assert "made in int8" not in results.text
        return FeatureCache(next((tmp_path / out).glob("data/run/features/**/*.h5"))).record[
            "precision"
        ]

    monkeypatch.setattr(back_end, "PHOTOS_FOR_IMAGE_TOKENS", 20)
    assert precision("grown", "auto", [8, 4, 4]) == precision("grown", "auto", "all") == "fp32"
    assert precision("new", "auto", "all") == "int8"
    photo, compiled = next((photos / "images").iterdir()), []
    model = next(tmp_path.glob("new/data/run/models/**/seed0"))
    with monkeypatch.context() as older_cpu:
        older_cpu.setattr(torch.cpu, "_is_vnni_supported", lambda: False)
        older_cpu.setattr("captionbench.encoders.int8.int8_network", compiled.append)
        assert (len(cb.load(model, base).caption(photo)), compiled) == (1, [])
    assert precision("new", "fp32", "all") == "fp32"


def test_a_plug_in_is_not_compiled_unasked():
    record = {"preprocessing": {"size": 224}}
    assert back_end.repays_compiling(record, 8000)
    assert not back_end.repays_compiling({**record, "plugin": "mine.py"}, 8000)


def test_large_photos_repay_compiling_sooner():
    sizes = [{"preprocessing": {"size": size}} for size in (224, 512)]
    assert [back_end.repays_compiling(record, 300) for record in sizes] == [False, True]
