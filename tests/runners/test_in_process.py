"""`cb.run` and `captionbench run`, with no git or DVC."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import captionbench as cb
from captionbench.cli import app
from captionbench.datasets.demo import write_demo
from captionbench.datasets.table import read_dataset
from projects import FIRST, ROOT, ends_with_the_answer, without_java_in, work

pytestmark = pytest.mark.xdist_group("in process")
TINY = {
    "extract": {"weights": "random", "size": 64},
    "model": {"hidden_size": 16},
    "train": {"epochs": 8, "learning_rate": 0.03},
    "score": {"spice": "none", "further_seeds": False},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("in process")
    write_demo(folder / "photos", {"train": 16, "val": 4, "test": 4})
    with without_java_in(folder):
        yield folder


@pytest.fixture(scope="module")
def results(folder):
    random_numbers = torch.get_rng_state()
    results = cb.run("photos", [FIRST], "attention", out="out", **TINY)
    assert torch.equal(torch.get_rng_state(), random_numbers)
    return results


def done(capsys):
    return work(capsys.readouterr().err.replace("\r", "\n"))


def test_the_results_are_the_table_the_page_and_the_best_model(results, folder):
    pd.testing.assert_frame_equal(results.table, pd.read_csv(folder / "out/metrics/comparison.csv"))
    assert results.table[["encoder", "decoder"]].to_numpy().tolist() == [[FIRST, "attention"]]
    assert "data:image/jpeg" in results.report.read_text(encoding="utf-8")
    assert results._repr_markdown_().startswith("# Comparison")
    scored = folder / f"out/data/run/results/{FIRST}/attention/seed0/captions.json"
    given = {row["image_id"]: row["caption"] for row in json.loads(scored.read_text())}
    assert results.best.caption(f"photos/images/{name}" for name in given) == list(given.values())


def test_a_photo_gets_the_same_caption_in_any_form(results, folder):
    files = sorted((folder / "photos/images").iterdir())
    expected = results.best.caption(files)
    assert len(set(expected)) > 1
    assert results.best.caption(folder / "photos") == expected
    arrays = np.stack([Image.open(file) for file in files])
    tensors = torch.from_numpy(arrays).permute(0, 3, 1, 2) / 255
    as_bytes = [file.read_bytes() for file in files]
    for photos in (
        list(map(Image.open, files)),
        as_bytes,
        map(io.BytesIO, as_bytes),
        arrays,
        tensors,
    ):
        assert results.best.caption(photos) == expected
    for photo in (Image.open(files[0]), as_bytes[0], arrays[0], tensors[0], str(files[0])):
        assert results.best.caption(photo) == expected[:1]


@pytest.mark.parametrize(
    ("photo", "message"),
    [
        (b"no photo", "bytes that was given cannot be read as an image: it is in no known format"),
        (np.full((9, 9, 3), 200.0), "range of its float64 is unclear"),
        (np.zeros((9, 9, 7), np.uint8), r"its shape is \(9, 9, 7\)"),
        ([7], "7 is no photo"),
    ],
)
def test_what_is_no_photo_is_refused(results, photo, message):
    with pytest.raises(cb.UserError, match=message):
        results.best.caption(photo)


def test_a_data_frame_gives_what_its_folder_gives(results, folder, capsys):
    rows = [
        {"file": f"images/{image}", "text": text, "split": split}
        for split, images in read_dataset(folder / "photos").captions.items()
        for image, texts in images.items()
        for text in texts
    ]
    settings = {**TINY, "data": {"dir": "photos"}, "runtime": {"store": "out/data/store"}}
    other = cb.run(pd.DataFrame(rows), FIRST, "attention", out="frame", **settings)
    assert done(capsys) == (0, [])
    pd.testing.assert_frame_equal(other.table, results.table)


@pytest.mark.parametrize("form", ["DatasetDict", "Dataset", "save_to_disk", "parquet"])
def test_a_hugging_face_data_set_gives_what_its_folder_gives(results, folder, capsys, form):
    datasets = pytest.importorskip("datasets", reason="needs the extra `dev`")

    def part(images):
        files = [folder / "photos/images" / image for image in images]
        photos = [{"bytes": file.read_bytes(), "path": file.name} for file in files]
        own = datasets.Dataset.from_dict({"image": photos, "caption": list(images.values())})
        return own.cast_column("image", datasets.Image())

    known = read_dataset(folder / "photos").captions
    data = datasets.DatasetDict({split: part(images) for split, images in known.items()})
    if form == "Dataset":
        parts = [own.add_column("split", [split] * len(own)) for split, own in data.items()]
        data = datasets.concatenate_datasets(parts)
    elif form == "save_to_disk":
        data.save_to_disk(data := folder / form, num_shards=dict.fromkeys(known, 2))
    elif form == "parquet":
        for split, own in data.items():
            own.to_parquet(folder / form / f"{split}-00000-of-00001.parquet")
        data = folder / form
    store = {"store": "out/data/store"}
    other = cb.run(data, FIRST, "attention", out=f"from {form}", runtime=store, **TINY)
    assert done(capsys) == (0, [])
    pd.testing.assert_frame_equal(other.table, results.table)
    assert "data:image/jpeg" in other.report.read_text(encoding="utf-8")


def test_a_run_into_another_folder_shares_nothing_and_ends_the_same(results, folder):
    settings = [f"-S{key}={json.dumps(value)}" for key, value in TINY.items()]
    command = ["run", "photos", "--encoder", FIRST, "--decoder", "attention", "--out", "again"]
    finished = CliRunner().invoke(app, [*command, *settings], catch_exceptions=False)
    assert work(finished.stderr.replace("\r", "\n")) == (24, [f"train {FIRST} attention"])
    assert (folder / "again/metrics/comparison.md").read_text(encoding="utf-8") == results.text
    assert ends_with_the_answer(finished.stdout, results.text)
    assert CliRunner().invoke(app, "plan again --json").stdout.strip() == "[]"
    steps = json.loads(CliRunner().invoke(app, "plan again --json -S caption.beam=5").stdout)
    assert [(step["stage"], step["why"][:25]) for step in steps] == [
        ("score", "caption.beam is 5 (was 3)")
    ]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("photos", {"out": "photos/out"}, "would lie inside the data"),
        ("photos", {"out": ROOT}, r"params\.yaml is not of an earlier run"),
        ("photos", {"trian": {}, "seeds": []}, "(?s)Did you mean 'train'.*seeds is empty"),
        ("photos", {"decoders": [cb.Decoder]}, "register a class"),
        ("absent", {}, "absent does not exist"),
        ("a\0", {}, "is no path"),
        ("photos", {"out": "a\0"}, "is no path"),
        (None, {}, "There is no data"),
        (pd.DataFrame({"caption": ["a"]}), {}, "no column of photos"),
        (pd.DataFrame({"a": ["a.jpg"], "b": ["b.jpg"]}), {}, "photos in a, b"),
        (pd.DataFrame({"image": ["a.jpg"]}), {}, "None of the DataFrame's photos exists"),
    ],
)
def test_a_run_that_cannot_work_says_why(folder, data, options, message):
    with pytest.raises(cb.UserError, match=message):
        cb.run(data, **{"out": "refused", **options})


def test_importing_the_package_and_its_functions_needs_no_torch():
    source = "import sys, captionbench as cb; cb.run, cb.score; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", source]).strip() == b"False"


def test_the_example_notebook_runs(folder):
    nbclient = pytest.importorskip("nbclient", reason="needs the extra `dev`")
    import nbformat

    notebook = nbformat.read(ROOT / "examples/tour.ipynb", 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(folder)}}).execute()
    outputs = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    said = ["".join(one.get("text", "") for one in own).replace("\r", "\n") for own in outputs]
    assert work(said[2]) == (80, ["train patches nic"])
    assert work(said[3]) == (0, ["train patches attention"])
    assert "## nic" in outputs[2][-1]["data"]["text/markdown"]
    assert said[4].startswith("['")
