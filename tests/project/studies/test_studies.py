"""All of a study but its run, which is in test_dvc.py."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from captionbench.cli import app
from captionbench.core.errors import UserError
from captionbench.encoders.catalogue import CATALOGUE
from captionbench.experiment.params import parse_params
from captionbench.project.studies.definition import (
    plan_parameters,
    read_study,
    read_yaml,
    study_names,
)
from captionbench.project.studies.paper_figures import beside, read_figures
from captionbench.project.studies.tables import (
    contrasts_markdown,
    contrasts_of,
    notes_on_settings,
    study_markdown,
)
from captionbench.reporting.comparison import Cell
from captionbench.reporting.rows import ROW, Row
from captionbench.scoring.results import Statistics
from captionbench.scoring.totals import score_of
from reports import table_rows

ROOT = Path(__file__).resolve().parents[3]
STUDIES = ROOT / "studies"


def planned(name, *arguments, **options):
    study, project = read_study(STUDIES, name), read_yaml(ROOT / "params.yaml")
    return parse_params(plan_parameters(study, project, *arguments, **options))


@pytest.mark.parametrize("name", study_names(STUDIES))
def test_every_study_is_valid_and_documented_and_its_paper_has_every_row(name):
    study, params = read_study(STUDIES, name), planned(name)
    assert f"`{name}`" in (ROOT / "docs/studies.md").read_text(encoding="utf-8")
    grid = pd.DataFrame(
        [(encoder, decoder) for encoder in params.encoders for decoder in params.decoders],
        columns=["encoder", "decoder"],
    )
    if study.paper:
        missing = beside(grid, read_figures(study.paper.figures))["paper_cider"].isna()
        assert set(grid["decoder"][missing]) == {"one_word"} & set(params.decoders)  # our control


def test_katiyars_study_has_the_27_backbones_with_the_papers_weights():
    encoders = planned("katiyar").encoders
    assert {name.partition(".")[0] for name in encoders} == set(CATALOGUE) - {"vgg16"}
    assert {"resnet18.tv_in1k", "resnet50.tv_in1k"} < set(encoders)


def test_katiyars_study_has_the_papers_attention_model():
    model = planned("katiyar").decoders["attention"].model
    assert (model.deep_output, model.attention_penalty) == (False, 1)


def test_gus_recipes():
    coco, flickr = planned("gu_coco"), planned("gu_flickr30k")
    assert [p.decoders["rhn"].train.learning_rate for p in (coco, flickr)] == [4e-4, 2e-4]
    data = coco.data
    assert (data.letters_only, data.min_word_count, data.max_caption_words) == (True, 5, 16)
    assert (coco.encoder, coco.caption.beam) == ("vgg16", 2)
    assert coco.finetune.decoders == tuple(coco.decoders)
    beam = planned("gu_beam")
    assert all(row == flickr.decoders[label] for label, row in beam.decoders.items())


def test_the_command_line_has_the_last_word():
    overrides = ["data.dir=set #007", "train.learning_rate=1e-3", "decoders=[gru]"]
    params = planned("gu_coco", overrides, ["resnet18", "resnet50"])
    assert (params.data.dir, list(params.encoders)) == ("set #007", ["resnet18", "resnet50"])
    assert params.decoders["gru"].train.learning_rate == 1e-3
    assert params.finetune.decoders == ("gru",)
    own = planned("gu_coco", ["data.dir='a b'"], own_recipe=True)
    assert own.data.dir == "a b"
    assert (own.finetune.decoders, own.decoders["gru"].train.schedule) == ((), "one_cycle")


def test_seeds_are_the_projects_unless_the_study_or_the_command_line_has_its_own(tmp_path):
    (tmp_path / "plain.yaml").write_text("{encoders: [resnet18], decoders: [nic]}")
    (tmp_path / "thrice.yaml").write_text("{extends: plain, seeds: [0, 1, 2]}")
    (tmp_path / "child.yaml").write_text("extends: thrice")
    project = read_yaml(ROOT / "params.yaml") | {"seeds": [7]}

    def seeds(name, *overrides):
        return parse_params(plan_parameters(read_study(tmp_path, name), project, overrides)).seeds

    assert seeds("plain") == (7,)
    assert seeds("thrice") == seeds("child") == (0, 1, 2)
    assert seeds("thrice", "seeds=[4]") == (4,)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "Did you mean 'train.epochs'"),
        ("train.epochs", "has no value"),
        ("seeds=[0", "not valid YAML"),
        ("decoders=nic", "Set it to a list"),
        ("encoder=resnet50", "Use --encoders"),
    ],
)
def test_a_bad_override_is_named(override, message):
    with pytest.raises(UserError, match=message):
        planned("katiyar", [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("encoder: [a]", r"mine\.yaml: There is no setting 'encoder'. Did you mean 'encoders'"),
        ("encoders: [a]", r"mine\.yaml: decoders is missing"),
        ("{encoders: [a], decoders: [b], seeds: 3}", r"mine\.yaml: seeds .* a list"),
        ("{encoders: [a], decoders: [b, c], contrasts: [[b, d]]}", "a pair of the study's"),
        ("extends: mine", "extends itself"),
        ("extends: mien", "Did you mean 'mine'"),
        ("encoders: [a", "not valid YAML"),
        (
            "{encoders: [a], decoders: [b], paper: {figures: x.csv}}",
            r"x\.csv, which does not exist",
        ),
    ],
)
def test_a_bad_study_file_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_study(tmp_path, "mine")


def test_the_papers_figures_stand_beside_ours_where_it_has_the_network():
    study = read_study(STUDIES, "katiyar")
    ours = pd.DataFrame(
        {"encoder": ["resnet50.tv_in1k", "vgg16"], "weights": ["resnet50.tv_in1k", "random"]}
        | {"decoder": "nic", "encoder_params": [25e6, 138e6], "top5_error": [7.134, None]}
        | {"self_critical": False, "judges_own": False}
    )
    ours[ROW] = [Row(encoder, "nic") for encoder in ours["encoder"]]
    for key, scores in {"cider": np.array([52, 9]), "spice_spacy": np.array([14, 3])}.items():
        ours = ours.assign(**{key: scores, f"{key}_low": scores - 1, f"{key}_high": scores + 1})
    text = study_markdown(study, beside(ours, read_figures(study.paper.figures)), [])
    assert table_rows(text)[1:] == [
        ["resnet50.tv_in1k", "25.0", "7.13", "**52.0** (50.9)", "51.0 to 53.0", "**14.0** (13.9)"],
        ["vgg16 (random weights)", "138.0", "", "9.0", "8.0 to 10.0", "3.0"],
    ]
    assert "Tables I and II of Katiyar and Borgohain" in text


def test_the_notes_name_variants_and_changes_to_the_recipe():
    study, project = read_study(STUDIES, "gu_pooling"), read_yaml(ROOT / "params.yaml")
    values = plan_parameters(study, project, ["decoders=[cnnl_rnn]"])
    assert notes_on_settings(study, values) == []
    changes = ["decoders=[shallow]", "train.epochs=3", "finetune.decoders=[]"]
    assert notes_on_settings(study, plan_parameters(study, project, changes)) == [
        r"shallow: decoder=cnnl_rnn, model.kernels=\[5, 5\].",
        r"Not as in the study's recipe: train.epochs=3, finetune.decoders=\[\].",
    ]


def test_figures_may_be_saved_from_a_spreadsheet_but_a_wrong_column_is_refused(tmp_path):
    file = tmp_path / "figures.csv"
    file.write_bytes("Decoder; CIDEr;\r\nrnn ;87.0;\r\n;;\r\n".encode("utf-8-sig"))
    assert read_figures(file).to_dict("records") == [{"decoder": "rnn", "paper_cider": 87}]
    file.write_text("decoder,cidre\nrnn,87\n")
    with pytest.raises(UserError, match="its columns are decoder, cidre"):
        read_figures(file)


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / ".dvc").mkdir()
    (tmp_path / ".dvc/config").write_text("[core]\nno_scm = true\nanalytics = false\n")
    shutil.copytree(STUDIES, tmp_path / "studies")
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "photos").mkdir()
    for number in range(1000):
        (tmp_path / f"photos/{number}.jpg").touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_all_missing_weights_and_the_disk_are_reported_before_any_work(project, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**8))
    command = "study katiyar -S data.dir=photos -S extract.weights=weights --encoders "
    command += (
        "densenet161,alexnet,ok -S 'variants.ok={encoder: vgg16, extract: {weights: random}}'"
    )
    done = CliRunner().invoke(app, command)
    assert done.exit_code == 1
    # 1,000 images × 2 bytes × (49 × 2208 + 2208 + 36 × 256 + 4096 + 49 × 512 + 4096)
    assert "about 305.8 MB of features" in done.stdout
    for expected in ("densenet161.safetensors", "alexnet.pth", "--encoders ok", "--ignore-disk"):
        assert expected in done.stderr
    assert not (project / "data/studies").exists()


def test_listing_and_a_dry_run(project):
    assert "Figure 4" in CliRunner().invoke(app, "study").stdout
    command = (
        "study katiyar --dry-run -S data.dir=photos -S extract.weights=random -S data.limit=50"
    )
    done = CliRunner().invoke(app, command)
    assert done.exit_code == 0
    assert "27 encoder(s) x 2 decoder(s) x 1 seed(s), on up to 50 images" in done.stdout
    assert not (project / "data/studies").exists()


def test_contrasts_are_corrected_for_the_named_pairs_that_the_grid_has():
    random, images = np.random.default_rng(0), list(map(str, range(200)))
    photos = random.uniform(0, 1, 200)

    def run(lead):
        scores = photos + lead + random.normal(0, 0.2, 200)
        return Statistics(images, {"cider": np.column_stack([scores, np.ones(200)])})

    leads = {"a": 0, "b": 0.3, "c": 0.3, "unasked": 0.1}
    runs = {Cell("e", name, seed): run(lead) for name, lead in leads.items() for seed in range(3)}
    table = contrasts_of([("b", "a"), ("b", "absent"), ("c", "b")], runs, {})
    assert table[["decoder", "over"]].to_numpy().tolist() == [["b", "a"], ["c", "b"]]
    scale = score_of("cider", np.array([1.0, 1.0]))
    assert table["low"][0] < 0.3 * scale < table["high"][0]
    assert table["p"][0] < 0.001 < 0.05 < table["p"][1]
    assert table["p"][1] == contrasts_of([("c", "b")], runs, {})["p"][0]
    assert "| b       | a       |" in contrasts_markdown(table)
    assert contrasts_of([("b", "absent")], runs, {}).empty
