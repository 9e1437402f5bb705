"""What each kind of change costs through real DVC, in photos extracted and models trained."""

import json
import os
import re

import numpy as np
import pandas as pd
import pytest
from safetensors.torch import save_file

from captionbench.core.hardware import pick_device, pick_precision
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractSettings
from captionbench.features.cache import FeatureCache
from projects import FIRST, captioned, replace_in, stages_run, work

pytestmark = pytest.mark.xdist_group("keys")
NOTHING, NIC = (0, []), f"train {FIRST} nic"
FEATURES = f"data/run/features/{FIRST}.h5"
MODEL = f"data/run/models/{FIRST}/nic/seed0/model.safetensors"


def planned(project):
    steps = json.loads(project.run("captionbench", "plan", "--json"))
    return {step["stage"]: step["why"] for step in steps}


def test_edits_of_the_library_and_a_new_release_run_nothing(project):
    library = project.root / "pipeline/captionbench"
    replace_in(library / "core/errors.py", "# Not every console", "# Few consoles")
    replace_in(library / "training/epochs.py", "the loss is not finite", "the loss is lost")
    replace_in(library / "training/loop.py", "The model as it was", "The model")
    loop = library / "training/loop.py"
    loop.write_text(loop.read_text().replace("stride", "gap"))
    replace_in(library / "decoders/nic.py", "2 * config.hidden_size", "config.hidden_size * 2")
    replace_in(library / "__init__.py", '__version__ = "', '__version__ = "1')
    assert stages_run(project.dvc("repro")) == set()


def test_one_test_photo_is_extracted_and_nothing_is_trained(project):
    before = FeatureCache(project.root / FEATURES).row_digests()
    project.add_photos("test", 1)
    steps = planned(project)
    assert (steps["extract"], "train" in steps) == ("1 of 25 photos are to be extracted", False)
    assert work(project.dvc("repro")) == (1, [])
    assert "test split, 5 images" in project.read("metrics/comparison.md")
    assert before.items() < FeatureCache(project.root / FEATURES).row_digests().items()
    assert "Images/s" in project.read("metrics/report.html")


def test_ten_training_photos_are_extracted(project):
    project.add_photos("train", 10)
    assert work(project.dvc("repro", "train")) == (10, [NIC])


def test_names_places_and_a_new_decoder_cost_the_old_rows_nothing(project, tmp_path):
    def variants(encoder, decoder, folder):
        return {
            encoder: {"encoder": FIRST, "extract": {"weights": str(tmp_path / folder)}},
            decoder: {"decoder": "nic", "model": {"hidden_size": 24}},
        }

    network = load_encoder(FIRST, ExtractSettings("random")).backbone.network
    (tmp_path / "here").mkdir()
    save_file(network.state_dict(), tmp_path / f"here/{FIRST}.safetensors")
    project.edit_params({"variants": variants("a", "b", "here"), "encoder": "a", "decoders": ["b"]})
    assert work(project.dvc("repro", "score")) == (24, ["train a b"])

    (tmp_path / "here").rename(tmp_path / "there")
    project.edit_params(
        {"variants": variants("c", "d", "there"), "encoder": "c", "decoders": ["d"]}
    )
    project.edit_params({"plugins": ["examples/decoder.py"]})
    registry = project.root / "pipeline/captionbench/decoders/registry.py"
    replace_in(
        registry,
        "    nic=",
        '    twin=Registration("captionbench.decoders.nic:Nic", ()),\n    nic=',
    )
    output = project.dvc("repro", "score")
    assert (work(output), captioned(output)) == (NOTHING, set())
    assert (project.root / "data/run/results/c/d/seed0/result.json").is_file()


def test_another_revision_on_the_hub_is_other_work_and_imported_features_are_not(project, tmp_path):
    hf = pytest.importorskip("transformers", reason="needs the extra `hf`")
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    hub = {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    (repository := tmp_path / "models--org--tiny").joinpath("refs").mkdir(parents=True)

    def publish(revision):
        for part in (hf.ResNetModel(config), hf.ViTImageProcessor()):
            part.save_pretrained(repository / "snapshots" / revision)
        (repository / "refs/main").write_text(revision)

    names = sorted(photo.name for photo in project.photos.rglob("*.jpg"))
    np.save(project.photos.with_name("made.npy"), np.eye(len(names)))
    project.photos.with_name("made.txt").write_text("\n".join(names))
    project.edit_params({"variants": {"made": {"features": "../made.npy"}}, "compare": ["made"]})
    publish("a" * 40)
    changes = ["-S", "encoder=hf:org/tiny", "-S", "extract.weights=pretrained"]
    output = project.dvc("exp", "run", *changes, **hub)
    assert work(output) == (24, ["train hf:org/tiny nic", "train made nic"])
    ours, made = (row.split(",") for row in project.read("metrics/comparison.csv").splitlines()[1:])
    size = str(hf.ResNetModel(config).num_parameters())
    assert ours[:4] == ["hf:org/tiny", f"org/tiny@{'a' * 12}", "nic", size]
    assert made[:4] == ["made", "imported from made.npy", "nic", ""]

    publish("b" * 40)
    output = project.dvc("repro", "train", "compare_train", **hub)
    assert work(output) == (24, ["train hf:org/tiny nic"])
    record = FeatureCache(project.root / "data/run/features/hf:org/tiny.h5").record
    assert record["weights"] == f"org/tiny@{'b' * 12}"


def test_another_precision_for_auto_is_other_work_and_the_table_says_so(project):
    native = pick_precision(pick_device())
    other = "bf16" if native == "fp32" else "fp32"
    variants = {"pinned": {"decoder": "nic", "train": {"precision": native}}}
    project.edit_params({"variants": variants, "decoders": ["nic", "pinned"]})
    project.edit_params({"extract.precision": "auto"})
    output = project.dvc("repro", CAPTIONBENCH_AUTO_PRECISION=other)
    assert work(output) == (24, [NIC, f"train {FIRST} pinned"])
    assert FeatureCache(project.root / FEATURES).record["precision"] == other
    table = pd.read_csv(project.root / "metrics/comparison.csv")
    assert list(table["train_precision"]) == [other, native]
    assert re.search(rf"- .*{other}.*", project.read("metrics/comparison.md"))


def test_force_does_the_work_again_and_leaves_no_second_copy(project):
    project.edit_params({"decoders": ["short", "nic"]})
    project.edit_params({"variants": {"short": {"decoder": "nic", "self_critical": {"epochs": 1}}}})
    assert work(project.dvc("repro", "train")) == (0, [f"self-critical {FIRST} short"])
    scored = next(project.root.glob("data/store/metric/*/step.json"))
    output = project.dvc("repro", "--force", cold_start=True)
    # The first phase is trained for the first of its two rows alone.
    assert work(output) == (24, [f"train {FIRST} short", f"self-critical {FIRST} short"])
    assert captioned(output) == {f"{FIRST} short", f"{FIRST} nic"}
    notes = [json.loads(f.read_text()) for f in scored.parents[1].glob("*.json")]
    assert sum(bool(note["run"]) for note in notes) >= 9 * 3
    content = (project.root / FEATURES).read_bytes()
    places = (project.root / folder for folder in ("data/run", "data/store", ".dvc/cache"))
    same = [
        file.stat().st_ino
        for place in places
        for file in place.rglob("*")
        if file.is_file() and file.stat().st_size == len(content) and file.read_bytes() == content
    ]
    assert len(same) >= 3
    assert len(set(same)) == 1 or (project.root / FEATURES).stat().st_nlink == 2  # or a reflink


def test_an_earlier_experiment_is_in_the_store_until_that_is_cleaned(project):
    first = (project.root / MODEL).read_bytes()
    assert work(project.dvc("exp", "run", "-S", "train.epochs=3", "train")) == (0, [NIC])
    assert (project.root / MODEL).read_bytes() != first
    project.edit_params({"train.epochs": 8})
    assert work(project.dvc("repro", "--no-run-cache", "train")) == NOTHING
    assert (project.root / MODEL).read_bytes() == first

    assert "Freed" in project.run("captionbench", "clean")
    assert planned(project) == {}
    project.edit_params({"train.epochs": 3})
    assert planned(project)["train"].startswith("train.epochs is 3 (was 8)")


@pytest.mark.parametrize(("name", "expected"), [(FEATURES, (24, [])), (MODEL, (0, [NIC]))])
def test_a_file_that_is_cut_short_is_made_again(project, tmp_path, name, expected):
    project.edit_params({"runtime.store": str(tmp_path / "store")})  # with no earlier file to copy
    project.dvc("repro", "preflight")
    file = project.root / name
    whole, mode = file.read_bytes(), file.stat().st_mode
    file.chmod(0o644)
    os.truncate(file, len(whole) // 2)  # and with it its links in the store and in DVC's cache
    file.chmod(mode)
    output = project.dvc("repro", "train")
    assert work(output) == expected
    assert "is damaged, so it is made again" in output
    assert file.read_bytes() == whole
