"""The four examples, in one project: through DVC, Dask, `cb.run` and `captionbench caption`."""

import json
import re
import shutil
from xml.etree.ElementTree import Element, ElementTree, SubElement

import pandas as pd
import pytest
from ruamel.yaml import YAML

import captionbench as cb
from captionbench.datasets.table import read_dataset
from projects import NO_JAVA, ROOT, Project, captioned, replace_in, work

pytestmark = pytest.mark.xdist_group("plugins")
EXAMPLES = [f"examples/{name}.py" for name in ("decoder", "encoder", "metric", "reader")]
MODEL = "data/run/models/pixels/dot_gru/seed0"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, warm):
    project, photos = Project(tmp_path_factory.mktemp("plugins"), warm), Element("photos")
    for split, images in read_dataset(project.photos).captions.items():
        for image, texts in images.items():
            photo = SubElement(photos, "photo", file=image, split=split)
            for text in texts:
                SubElement(photo, "caption").text = text
    for text_file in project.photos.glob("*.txt"):
        text_file.unlink()
    ElementTree(photos).write(project.photos / "captions.xml")
    project.edit_params({"plugins": EXAMPLES, "encoder": "pixels", "decoders": ["dot_gru", "nic"]})
    project.edit_params({"model.sharpness": 2.0})
    output = project.dvc("repro")
    project.commit()
    shutil.copytree(project.photos, project.photos.with_name("originals"))
    return project, output


def test_the_examples_are_short():
    assert all(len((ROOT / name).read_text().splitlines()) < 60 for name in EXAMPLES)


def test_they_run_through_dvc_and_caption_new_photos(project, first_run, tmp_path):
    assert work(first_run[1]) == (24, ["train pixels dot_gru", "train pixels nic"])
    assert "Format: photo_xml" in first_run[1]
    assert "Wrong colour" in project.read("metrics/comparison.md")
    table = pd.read_csv(project.root / "metrics/comparison.csv")
    assert (
        table["wrong_colour"].between(table["wrong_colour_low"], table["wrong_colour_high"]).all()
    )
    cell = json.loads(project.read("metrics/provenance.json"))["cells"][0]
    assert cell["model"]["own"] == {"sharpness": 2.0}
    assert "is ready to use" in project.run("captionbench", "check")

    given = json.loads(project.read(f"{MODEL.replace('models', 'results')}/captions.json"))
    photos = [str(project.photos / "images" / row["image_id"]) for row in given]
    output = project.run("captionbench", "caption", *photos, "--model", MODEL)
    assert re.findall(r"\t(.*)", output) == [row["caption"] for row in given]

    model = shutil.copytree(project.root / MODEL, tmp_path / "model")
    with pytest.raises(cb.UserError, match=r"decoder 'dot_gru', from the plug-in decoder\.py"):
        cb.load(model)
    with pytest.raises(cb.UserError, match=r"encoder 'pixels', from the plug-in encoder\.py"):
        cb.load(model, plugins=[ROOT / EXAMPLES[0]])
    captioner = cb.load(model, plugins=[ROOT / name for name in EXAMPLES[:2]])
    assert captioner.caption(photos) == [row["caption"] for row in given]


def test_an_edit_runs_only_what_it_changes(project):
    decoder, encoder, metric, _ = (project.root / name for name in EXAMPLES)
    replace_in(decoder, "# (rows, size)", "# one state a row")
    with decoder.open("a") as file:
        file.write('\n\n@cb.register_decoder("twin")\nclass Twin(DotGru):\n    pass\n')
    replace_in(encoder, "nn.PixelUnshuffle(8)", "nn.Sequential(nn.PixelUnshuffle(8))")
    replace_in(metric, "LEAST_SHARE = 0.005", "LEAST_SHARE = 2")
    metrics = set(project.root.glob("data/store/metric/*/step.json"))
    output = project.dvc("repro", "score")
    assert (work(output), captioned(output)) == ((0, []), set())
    new = set(project.root.glob("data/store/metric/*/step.json")) - metrics
    assert {json.loads(file.read_text())["inputs"]["metric"] for file in new} == {"wrong_colour"}

    replace_in(decoder, "hidden.shape[1] ** 0.5", "hidden.shape[1]")
    assert work(project.dvc("repro", "train")) == (0, ["train pixels dot_gru"])

    replace_in(encoder, "nn.Sequential(", "nn.Sequential(nn.ReLU(), ")
    output = project.dvc("repro", "extract")
    assert work(output) == (24, [])
    assert "pixels now gives other features" in output


def test_a_study_spreads_on_dask_only_the_cells_that_the_store_lacks(project):
    pytest.importorskip("distributed", reason="needs the extra `dask`")
    options = ["--encoders", "pixels", "-S", "decoders=[dot_gru]", "-S", "seeds=[0,8]"]
    output = project.run(
        "captionbench", "study", "katiyar", *options, "--own-recipe", "--workers", "1", cold=True
    )
    assert "1 job(s) on 1 worker(s)" in output
    assert "INFO" not in output
    assert work(output) == (0, [])
    log = project.read("data/work/logs/train@pixels-dot_gru-8.log")
    assert work(log) == (0, ["train pixels dot_gru"])
    assert project.read("metrics/studies/katiyar/study.md") in output
    assert "Wrong colour" in output


def test_they_run_in_python_on_the_projects_store(project, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(*next(iter(NO_JAVA.items())))
    monkeypatch.chdir(project.root)
    params = YAML(typ="safe").load(project.root / "params.yaml")
    sections = {key: params[key] for key in ("extract", "model", "train", "score")}
    sections["runtime"] = {"store": "data/store"}
    grid = ["pixels"], ["dot_gru", "nic"]
    results = cb.run(project.photos, *grid, out=tmp_path, plugins=EXAMPLES, **sections)
    assert work(capsys.readouterr().err.replace("\r", "\n")) == (0, [])
    expected = pd.read_csv(project.root / "metrics/comparison.csv")
    pd.testing.assert_frame_equal(results.table, expected)
    assert len(results.best.caption(project.photos)) == 24
    with pytest.raises(cb.UserError, match="'dot_gru', which is not a decoder"):
        cb.run(project.photos, ["resnet18"], ["dot_gru"], out=tmp_path)
