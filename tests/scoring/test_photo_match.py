import json

import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import captionbench as cb
from captionbench.cli import app
from captionbench.reporting.rows import is_judges_own
from captionbench.reporting.scores import titles_of
from captionbench.scoring import tools
from captionbench.scoring.registry import DEFAULT_JUDGE, chosen_metrics
from data_folders import write_files
from hub_models import save_model

REFERENCES = {"red.png": ["a red circle", "a red star"], "blue.png": ["a blue square"]}
RESULTS = {"red.png": "A red dog", "blue.png": "a cat sits"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tools, "available_tools", lambda: tools.Tools(None, None))
    monkeypatch.setattr("captionbench.scoring.photo_match.user_cache_path", tmp_path.joinpath)
    (tmp_path / "photos").mkdir()
    for name in REFERENCES:
        Image.new("RGB", (40, 30), name[:-4]).save(tmp_path / "photos" / name)
    write_files(tmp_path, {"refs.json": REFERENCES, "out.json": RESULTS})


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_the_scores_are_the_models_own_cosines(kind):
    network, processor = save_model(kind, "judge")
    reader, tokenizer = save_model("bert", "reader")
    alone = both = 0
    for name, references in REFERENCES.items():
        texts = [f"A photo depicts {RESULTS[name]}" if kind == "clip" else RESULTS[name].lower()]
        photo = Image.open(f"photos/{name}")
        padding = {"padding": "max_length", "max_length": 64, "return_tensors": "pt"}
        inputs = processor(text=texts, images=photo, **padding)
        with torch.no_grad():
            output = network(inputs["input_ids"], inputs["pixel_values"])
            caption, *others = (
                reader(**tokenizer(text, return_tensors="pt")).last_hidden_state.mean(1)
                for text in [RESULTS[name], *references]
            )
        alone += 125 * float(output.text_embeds[0] @ output.image_embeds[0])
        both += 25 * float(torch.cosine_similarity(caption, torch.cat(others)).max())
    metrics = "--metric photo_match:judge --metric photo_ref_match:judge+reader"
    result = CliRunner().invoke(app, f"score refs.json out.json --json --photos photos {metrics}")
    found = json.loads(result.stdout)
    assert found.pop("signature")["metric_photo_match:judge"].startswith("judge@")
    expected = {"photo_match:judge": alone, "photo_ref_match:judge+reader": alone + both}
    assert found == pytest.approx(expected, abs=1e-3)


def test_each_photo_and_text_is_embedded_once_for_each_checkpoint(capsys):
    def scored(results):
        found = cb.score(REFERENCES, results, photos="photos", metrics=["photo_match:judge"])
        bars = capsys.readouterr().err
        return found, ("photo/s" in bars, "text/s" in bars)

    save_model("siglip", "judge")
    first, work = scored(RESULTS)
    assert work == (True, True)
    assert scored(RESULTS) == (first, (False, False))
    empty, work = scored(dict.fromkeys(RESULTS, ""))
    assert (empty["photo_match:judge"], work) == (0, (False, True))
    save_model("siglip", "judge", seed=1)
    other, work = scored(RESULTS)
    assert work == (True, True)
    assert other["signature"] != first["signature"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["photo_ref_match:judge+judge"], "photos": "photos"}, "no sentence encoder"),
        ({"metrics": ["photo_match:judge"]}, "needs the photos. Name their folder with --photos"),
        ({"metrics": ["photo_mach"]}, "Did you mean 'photo_match'"),
        ({"metrics": ["photo_match:no/such/folder"], "photos": "photos"}, "is no folder, and no"),
        ({"metrics": ["photo_match:judge"], "photos": "photos"}, "cannot use judge"),
    ],
)
def test_what_cannot_be_scored_says_why(options, message):
    save_model("llava", "judge")
    with pytest.raises(cb.UserError, match=message):
        cb.score(REFERENCES, RESULTS, **options)


def test_metrics_are_chosen_by_name():
    assert chosen_metrics(["cider", "bleu"]) == ["bleu1", "bleu2", "bleu3", "bleu4", "cider"]
    assert chosen_metrics("auto")[-3:] == ["cider", "spice_spacy", "cider_long"]
    assert chosen_metrics(["auto", "photo_match", "photo_match:hf:a/b"], "none")[-3:] == [
        "cider_long",
        "photo_match:a/b",
        f"photo_match:{DEFAULT_JUDGE}",
    ]
    assert list(cb.score(REFERENCES, RESULTS, metrics="rouge_l")) == ["rouge_l", "signature"]
    assert titles_of(["photo_ref_match:a/b"])["photo_ref_match:a/b"] == "Photo+ref match (b)"


@pytest.mark.parametrize(
    ("weights", "judge", "is_own"),
    [
        ("google/siglip2-base-patch16-224@75de2d55", "google/siglip2-base-patch16-224", True),
        ("vit_base_patch16_siglip_224.v2_webli", "google/siglip2-base-patch16-224", True),
        ("vit_base_patch32_clip_224.openai", "openai/clip-vit-base-patch32", True),
        ("google/vit-base-patch16-224@3f49326e", "google/siglip-base-patch16-224", False),
    ],
)
def test_the_judges_own_encoder_is_known_by_either_name(weights, judge, is_own):
    assert is_judges_own({"weights": weights}, {"cider": 1, f"photo_match:{judge}": 1}) == is_own


def test_the_english_sentence_encoder_does_not_read_other_languages(monkeypatch):
    save_model("clip", "judge")
    save_model("bert", "reader")
    for module in ("registry", "scorer"):
        monkeypatch.setattr(f"captionbench.scoring.{module}.DEFAULT_READER", "reader")
    metrics = ["photo_match:judge", "photo_ref_match:judge"]
    swahili = {name: ["Mbwa anakimbia kwenye nyasi"] for name in REFERENCES}
    for references, expected in ((REFERENCES, metrics), (swahili, metrics[:1])):
        scores = cb.score(references, RESULTS, metrics=metrics, photos="photos")
        assert [key for key in metrics if key in scores] == expected


def test_it_needs_no_references_and_a_metric_that_does_says_so():
    save_model("clip", "judge")
    options = {"photos": "photos", "metrics": "photo_match:judge"}
    expected = cb.score(REFERENCES, RESULTS, **options)["photo_match:judge"]
    assert cb.score(None, RESULTS, **options)["photo_match:judge"] == expected
    printed = CliRunner().invoke(
        app, "score out.json --json --photos photos --metric photo_match:judge"
    )
    assert json.loads(printed.stdout)["photo_match:judge"] == expected
    for words, message in (
        ("--photos photos --metric cider", "cider cannot do without people's captions"),
        ("", "name their folder with --photos"),
    ):
        assert message in CliRunner().invoke(app, f"score out.json {words}").stderr
    with pytest.raises(cb.UserError, match="no photo in photos for 1 of 1 results"):
        cb.score(None, {"green.png": "a dog"}, **options)
