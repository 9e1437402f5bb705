"""No option drops another, and no name is taken for something else."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from unittest.mock import ANY

import pandas as pd
import pytest
from typer.testing import CliRunner

import captionbench as cb
from captionbench.cli import app
from captionbench.datasets.demo import write_demo
from captionbench.datasets.table import read_dataset
from captionbench.project.studies.paper_figures import read_figures
from projects import NO_JAVA, ROOT

pytestmark = pytest.mark.xdist_group("options")
PLUGIN = str(ROOT / "examples/encoder.py")
TINY = {
    "model": {"hidden_size": 8},
    "train": {"epochs": 1},
    "score": {"metrics": ["bleu4"], "further_seeds": False},
}
AS_OPTIONS = [word for key, own in TINY.items() for word in ("-S", f"{key}={json.dumps(own)}")]
ODD = ["NA", "None", "null", "nan", "true", "1e3", "007"]


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("options")
    write_demo(folder / "photos", {"train": 7, "val": 7, "test": 7})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert invoke("init project --data photos").exit_code == 0
        patch.setenv("PATH", "")
        patch.setenv(*next(iter(NO_JAVA.items())))
        yield folder


def invoke(command, *more):
    return CliRunner().invoke(app, [*shlex.split(command), *more], catch_exceptions=False)


def test_encoders_and_plugins_add_to_the_settings():
    result = invoke(
        "run photos --encoder pixels -S compare=[other] -S variants.other.encoder=pixels "
        "--decoder dot_gru --out added",
        *["--plugin", PLUGIN, "-S", f"plugins=[{ROOT / 'examples/decoder.py'}]", *AS_OPTIONS],
    )
    assert result.exit_code == 0, result.output
    assert list(pd.read_csv("added/metrics/comparison.csv")["encoder"]) == ["pixels", "other"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run photos --encoder resnet18 -S encoder=resnet50", "under test is given twice"),
        ("run photos --encoder resnet18 -S encoders=[resnet50]", "encoders is given twice"),
        ("run photos --decoder nic -S decoders=[attention]", "decoders is given twice"),
        ("run photos -S data.dir=others", "data is given twice"),
        ("run photos --out one -S out=two", "Use the option --out"),
        ("rank photos --dry-run -S data.dir=others", "data is given twice"),
        ("rank photos --dry-run -S encoder=resnet18", "does not use the setting encoder"),
        ("rank photos --dry-run --encoder vgg16 -S compare=[resnet18]", "the setting compare"),
    ],
)
def test_options_that_disagree_are_refused(command, message, monkeypatch):
    for folder in (".", "project") if command.startswith("rank") else ".":
        monkeypatch.chdir(folder)
        result = invoke(command)
        assert (result.exit_code, message in result.stderr) == (1, True), result.output


def test_python_refuses_them_too():
    with pytest.raises(cb.UserError, match="under test is given twice"):
        cb.run("photos", ["resnet18"], encoder="resnet50")
    with pytest.raises(cb.UserError, match="does not use the setting encoder"):
        cb.rank("photos", encoder="resnet18")


@pytest.mark.parametrize(
    ("encoders", "decoders"), [(["NA", "None"], ["null", "nan"]), (["true"], ["inf"])]
)
def test_names_that_look_like_values_stay_names(encoders, decoders, monkeypatch):
    rows = []
    for split, images in read_dataset(Path("photos")).captions.items():
        for name, (image, texts) in zip(ODD, images.items(), strict=True):
            own = f"{split}/{name}.jpg"
            Path("odd", split).mkdir(parents=True, exist_ok=True)
            shutil.copy(Path("photos/images", image), Path("odd", own))
            rows.append({"image": own, "caption": texts[0], "split": split, "kind": name})
    pd.DataFrame(rows).to_csv("odd/captions.csv", index=False)
    variants = {name: {"encoder": "pixels"} for name in encoders}
    variants |= {name: {"decoder": "nic"} for name in decoders}
    grid = [[encoder, decoder] for encoder in encoders for decoder in decoders]
    out = f"odd-{encoders[0]}"
    results = cb.run(
        "odd",
        encoders[0],
        decoders,
        out=out,
        compare=encoders[1:],
        plugins=PLUGIN,
        variants=variants,
        data={"slices": ["kind"]},
        **TINY,
    )
    assert results.table[["encoder", "decoder"]].to_numpy().tolist() == grid
    assert "CIDEr" in (results.export(f"{out}-export") / "README.md").read_text()
    slices = json.loads(Path(out, "data/prepared/slices.json").read_text())["columns"]
    assert set(slices["kind"].values()) == set(ODD)

    monkeypatch.chdir("project")
    study = {"encoders": ["pixels"], "decoders": decoders, "variants": variants, "recipe": TINY}
    Path("studies/odd.yaml").write_text(json.dumps(study | {"beams": [1]}))
    listed = [word for name in encoders for word in ("--encoders", name)]
    result = invoke("study odd", *listed, "-S", f"plugins=[{PLUGIN}]")
    assert result.exit_code == 0, result.output
    written = Path("metrics/studies/odd/study.csv")
    table = pd.read_csv(written, dtype=str, keep_default_na=False)
    assert table[["encoder", "decoder"]].to_numpy().tolist() == grid
    assert "tries its own beams" in invoke("study odd -S caption.beam=2").stderr


def test_a_papers_figures_may_name_a_variant_na_and_lack_a_figure():
    Path("figures.csv").write_text("Decoder,cider,bleu4\nNA,50,NA\nNone,60,20\n")
    figures = read_figures(Path("figures.csv"))
    assert figures.fillna(-1).to_numpy().tolist() == [["NA", 50, -1], ["None", 60, 20]]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems hold no such name")
@pytest.mark.parametrize("given", ["folder", "file"])
def test_a_photo_with_a_latin_1_name_is_captioned_in_every_output(given, monkeypatch, tmp_path):
    data = shutil.copytree("photos", os.fsdecode(f"donn\xe9es {given}".encode("latin-1")))
    results = cb.run(data, "pixels", "attention", out="latin", plugins=PLUGIN, **TINY)
    photo = tmp_path / "new" / os.fsdecode(b"caf\xe9.jpg")
    photo.parent.mkdir()
    shutil.copy("photos/images/test_0000.jpg", photo)
    (expected,) = results.best.caption(photo)
    monkeypatch.chdir("latin")
    named = str(photo if given == "file" else photo.parent)
    assert invoke("caption", named).stdout.endswith(f"\t{expected}\n")
    outputs = ["--coco", str(tmp_path / "coco.json"), "--attention", str(tmp_path / "maps")]
    printed = json.loads(invoke("caption --json", named, *outputs).stdout)
    assert printed == [{"image": str(photo), "caption": expected, "confidence": ANY}]
    written = json.loads((tmp_path / "coco.json").read_text(encoding="utf-8"))
    assert written == [{"image_id": photo.name, "caption": expected, "confidence": ANY}]
    assert (tmp_path / "maps" / f"{photo.name}.png").is_file()
