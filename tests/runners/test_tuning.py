"""`lora` in a whole run, beside a decoder from scratch, and its export."""

import json
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import captionbench as cb
from captionbench.decoders.pretrained import merged
from captionbench.encoders.sources.hub_models import TokenBackbone
from captionbench.training import epochs
from hub_models import save_model
from language_models import FAMILIES, SIZE, save_language_model

pytestmark = pytest.mark.xdist_group("tuning")
TINY, PROMPT = "hf:org/tiny-vlm", 'Say "it".'


def settings(base, **changes):
    return {
        "extract": {"weights": "random", "size": 64},
        "model": {"hidden_size": 16, "prompt": PROMPT, "lora_rank": 8},
        "train": {"epochs": 6, "learning_rate": 0.1, "precision": "fp32"},
        "caption": {"beam": 2, "block_repeats": 9},
        "score": {"metrics": ["cider"], "further_seeds": False},
        "data": {"tokenizer": "words"},
        "runtime": {"device": "cpu", "store": str(base.parent / "store")},
        "variants": {
            "vlm": {
                "encoder": TINY,
                "extract": {"weights": str(base), "size": SIZE, "precision": "fp32"},
            },
            **changes.pop("variants", {}),
        },
        **changes,
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuning")
    base, photos = save_language_model("smolvlm", folder / "base"), folder / "photos"
    cb.write_demo(photos, {"train": 16, "val": 12, "test": 4})
    more = {"rewarded": {"decoder": "lora", "self_critical": {"epochs": 1}}}
    more["together"] = {"ensemble": "all", "weights": "equal"}
    given, out = settings(base, variants=more), folder / "out"
    results = cb.run(photos, ["vlm", "test_resnet"], ["lora", "rewarded", "nic"], 0, out, **given)
    model = out / "data/run/models/vlm/lora/seed0"
    return SimpleNamespace(base=base, photos=photos, out=out, results=results, model=model)


def scored_captions(out):
    rows = json.loads((out / "data/run/results/vlm/lora/seed0/captions.json").read_text())
    return {row["image_id"]: row["caption"] for row in rows}


def test_it_pairs_only_with_the_encoder_that_has_a_language_model(run):
    rows = run.results.table[["encoder", "decoder"]].itertuples(index=False, name=None)
    trained = {("vlm", "lora"), ("vlm", "rewarded"), ("vlm", "nic"), ("test_resnet", "nic")}
    assert set(rows) == {*trained, ("together", "ensemble")}


def test_it_learns(run):
    losses = [
        float(line.split(",")[3]) for line in (run.model / "curve.csv").open().readlines()[1:]
    ]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < losses[0] - 0.5


def test_the_report_says_what_tuning_gained_and_that_the_model_saw_the_web(run):
    analysis = json.loads((run.out / "metrics/analysis.json").read_text())
    before = analysis["lines"]["untuned"]["cider"]["score"]
    after = run.results.table.set_index("decoder").loc["lora", "cider"]
    gain = next(gain for gain in analysis["gains"] if gain["decoder"] == "lora")
    assert gain["points"] == pytest.approx(after - before, abs=0.02)
    for name in ("comparison.md", "report.html"):
        text = (run.out / "metrics" / name).read_text()
        assert "Before tuning" in text
        assert "CIDEr against the model before tuning" in text
        assert "from the web" in text


def test_a_stored_model_is_the_adapter_and_needs_its_base(run):
    stored = load_file(run.model / "model.safetensors")
    assert {name.partition("/")[0] for name in stored if ".lora_" not in name} == {
        "most_tokens",
        "confidence",
    }
    with pytest.raises(cb.UserError, match=r"only an adapter for hf:org/tiny-vlm.*--weights"):
        cb.load(run.model)
    due, search = scored_captions(run.out), cb.CaptionSettings(2, block_repeats=9)
    photos = [run.photos / "images" / name for name in due]
    assert cb.load(run.model, run.base, search).caption(photos) == [*due.values()]


def test_another_prompt_or_folds_pass_no_photo_through_the_tower(run, tmp_path, monkeypatch):
    monkeypatch.setattr(TokenBackbone, "forward", lambda *_: pytest.fail("It extracts again."))
    given = settings(run.base, model={"prompt": "Tell."}, data={"tokenizer": "words", "folds": 2})
    given["train"]["epochs"] = 1
    results = cb.run(run.photos, "vlm", "lora", [0, 1], tmp_path, **given)
    assert results.table["seeds"].tolist() == [2]


def test_a_stopped_run_goes_on_to_the_same_model(run, tmp_path, monkeypatch, capsys):
    given, validate = settings(run.base), epochs._validation_loss
    given["runtime"]["store"], calls = str(tmp_path / "store"), []

    def stopping(decoder, examples, *others):
        calls.append(len(examples.tokens))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return validate(decoder, examples, *others)

    monkeypatch.setattr(epochs, "_validation_loss", stopping)
    with pytest.raises(KeyboardInterrupt):
        cb.run(run.photos, "vlm", "lora", 0, tmp_path / "out", **given)
    cb.run(run.photos, "vlm", "lora", 0, tmp_path / "out", **given)
    assert "resuming after epoch 2" in capsys.readouterr().out
    assert set(calls) == {8}  # of 12 validation photos
    files = (own / "data/run/models/vlm/lora/seed0" for own in (tmp_path / "out", run.out))
    torch.testing.assert_close(*(load_file(own / "model.safetensors") for own in files))


@pytest.mark.parametrize(
    ("encoders", "changes", "message"),
    [
        ("test_resnet", {}, "there is none in test_resnet. Set encoder to .*SmolVLM-256M"),
        ("blip", {}, "there is none in blip"),
        ("vlm", {"finetune": {"decoders": ["lora"]}}, "Take it out of finetune.decoders"),
        ("vlm", {"variants": {"both": {"ensemble": [{"decoder": "lora"}]}}}, "joins no ensemble"),
    ],
)
def test_what_cannot_be_tuned_is_refused_before_any_work(run, tmp_path, encoders, changes, message):
    save_model("blip", tmp_path / "blip")
    blip = {"encoder": "hf:org/blip", "extract": {"weights": str(tmp_path / "blip")}}
    given = settings(run.base, **{"variants": {"blip": blip}} | changes)
    with pytest.raises(cb.UserError, match=message):
        cb.run(run.photos, encoders, "lora", 0, tmp_path / "out", **given)


def cards_code(folder, photo):
    code = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[-1]
    return code.replace("THIS_FOLDER", folder.as_posix()).replace("photo.jpg", photo.as_posix())


@pytest.fixture(scope="module")
def exported(run):
    return cb.export(run.out.with_name("exported"), run.model, run.base)


def test_the_cards_code_writes_what_was_scored_without_captionbench(run, exported):
    name, due = next(iter(scored_captions(run.out).items()))
    absent = "import sys; sys.modules['captionbench'] = sys.modules['peft'] = None\n"
    code = absent + cards_code(exported, run.photos / "images" / name)
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == due.split()
    assert json.loads((exported / "captioner.json").read_text())["prompt"] == PROMPT
    assert [file.name for file in exported.glob("*.safetensors")] == ["model.safetensors"]
    texts = (file.read_text() for file in exported.rglob("*") if file.suffix in (".json", ".md"))
    assert not any(str(run.base.parent) in text for text in texts)


def test_captionbench_loads_the_export_with_no_base(run, exported):
    due = scored_captions(run.out)
    assert cb.load(exported).caption([run.photos / "images" / n for n in due]) == [*due.values()]


def test_the_adapter_on_its_base_is_the_merged_model(run, exported):
    from peft import PeftModel
    from transformers import AutoModelForImageTextToText as Model

    adapted = PeftModel.from_pretrained(Model.from_pretrained(run.base), exported / "adapter")
    numbers = torch.arange(20, 40)[None]
    models = adapted, Model.from_pretrained(exported), Model.from_pretrained(run.base)
    found, due, untuned = (model(input_ids=numbers).logits for model in models)
    torch.testing.assert_close(found, due, atol=1e-3, rtol=1e-3)
    assert (untuned - due).abs().max() > 1


def test_a_merged_model_that_differs_is_not_exported(run, tmp_path, monkeypatch):
    def rounded_away(network, rank):
        network.load_state_dict = lambda *_, **__: None
        return with_adapters(network, rank)

    with_adapters = merged.with_adapters
    monkeypatch.setattr(merged, "with_adapters", rounded_away)
    with pytest.raises(cb.UserError, match=r"The merged model writes .* nothing was exported"):
        cb.export(tmp_path / "model", run.model, run.base)
    assert not list((tmp_path / "model").iterdir())


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_each_family_is_tuned_and_exported(run, family, tmp_path, capsys):
    given = settings(save_language_model(family, tmp_path / "base"))
    given["train"]["epochs"] = 2
    folder = cb.run(run.photos, "vlm", "lora", 0, tmp_path / "out", **given).export(tmp_path / "e")
    oblong = tmp_path / "oblong.png"
    Image.linear_gradient("L").resize((90, 40)).convert("RGB").save(oblong)
    due = cb.load(folder).caption(oblong)[0]
    capsys.readouterr()
    exec(cards_code(folder, oblong), {})
    assert capsys.readouterr().out.split() == due.split()
