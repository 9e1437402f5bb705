import re
import shutil
from dataclasses import asdict, fields, replace
from pathlib import Path

import pytest
from dvc.utils.hydra import apply_overrides
from ruamel.yaml import YAML

from captionbench.core.errors import UserError
from captionbench.decoders.settings import LoraSettings
from captionbench.experiment.params import SECTIONS, parse_params
from captionbench.training.settings import SelfCriticalSettings

ROOT = Path(__file__).resolve().parents[2]
GRID = {"encoder": "resnet18", "compare": ["resnet50"], "decoders": ["nic"], "seeds": [0]}


@pytest.mark.parametrize("section", SECTIONS)
def test_every_setting_is_in_params_yaml_and_the_docs(section):
    """`dvc exp run -S` refuses a key that the file lacks."""
    names = [field.name for field in fields(SECTIONS[section])]
    if section == "model":
        names += [field.name for field in fields(LoraSettings)]
    assert list(YAML(typ="safe").load(ROOT / "params.yaml")[section]) == names
    docs = (ROOT / "docs/parameters.md").read_text(encoding="utf-8")
    assert [name for name in names if f"`{section}.{name}`" not in docs] == []


def test_values_are_cast_as_dvc_writes_them():
    params = parse_params({**GRID, "data": {"dir": 2024}, "train": {"learning_rate": "1e-05"}})
    assert params.data.dir == "2024"
    assert params.decoders["nic"].train.learning_rate == 1e-5


def test_repeats_count_once():
    params = parse_params({**GRID, "compare": ["resnet50", "resnet18"], "seeds": [3, 3, 1]})
    assert list(params.encoders) == ["resnet18", "resnet50"]
    assert params.seeds == (3, 1)


def test_a_variant_changes_only_its_own_settings():
    variants = {
        "wide": {"decoder": "nic", "model": {"hidden_size": 64}},
        "coarse": {"encoder": "resnet18", "extract": {"grid": 2}},
    }
    params = parse_params(
        {**GRID, "compare": ["coarse"], "decoders": ["nic", "wide"], "variants": variants}
        | {"model": {"dropout": 0.3}}
    )
    nic, wide = params.decoders.values()
    assert wide.name == "nic"
    assert asdict(wide.model) == {**asdict(nic.model), "hidden_size": 64, "dropout": 0.3}
    assert [(row.name, row.extract.grid) for row in params.encoders.values()] == [
        ("resnet18", 7),
        ("resnet18", 2),
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encoder": "resnet5O"}, "encoder names 'resnet5O'.*Did you mean 'resnet50'"),
        ({"encoder": "ResNet50"}, "Did you mean 'resnet50'"),
        ({"encoder": "resnet50.a1_in1"}, "Did you mean 'resnet50.a1_in1k'"),
        ({"compare": ["densnet161"]}, "compare names .*Did you mean 'densenet161'"),
        ({"encoder": "facebook/dinov2-small"}, "Write a transformers model as hf:ORG/MODEL"),
        ({"encoder": "hf:../x"}, "Write a transformers model as hf:ORG/MODEL"),
        ({"finetune": {"decoders": ["attention"]}}, "'attention', which is not in decoders"),
        (
            {"compare": ["v"], "variants": {"v": {"features": "a.npy"}}}
            | {"finetune": {"decoders": ["nic"]}},
            "v is imported features, with no network to fine-tune",
        ),
        ({"variants": {"v": {"features": "a.npy", "parameters": "many"}}}, "v.parameters is"),
        ({"data": {"limit": 3}}, "data.limit is 3"),
        ({"model": {"pooling": "parallel_max", "kernels": []}}, "needs a size in model.kernels"),
        ({"model": {"pooling": "parallel_max", "kernels": [3, 20]}}, "window to 20 or more"),
        ({"decoders": ["cnn_rnn"]}, "Did you mean 'cnnl_rnn'"),
        ({"decoders": []}, "decoders is empty"),
        ({"seeds": [-1]}, "seeds is -1"),
        ({"seeds": [1.0]}, "Write it as 1"),
        ({"seeds": [True]}, "seeds is .*whole number"),
        ({"encodr": "resnet18"}, "no setting 'encodr'. Did you mean 'encoder'"),
        ({"train": {"epoch": 3}}, "no setting 'train.epoch'. Did you mean 'train.epochs'"),
        ({"train": {"epochs": 0}}, "train.epochs is 0. Set it to a value from 1"),
        ({"train": {"epochs": 2.5}}, "train.epochs is 2.5. Set it to a whole number or 'auto'"),
        ({"train": {"learning_rate": float("nan")}}, "train.learning_rate is nan"),
        ({"train": 5}, "train is 5. Make it a mapping"),
        ({"caption": {"beam": True}}, "caption.beam is True"),
        ({"extract": {"resize": "sqash"}}, "Did you mean 'squash'"),
        ({"model": {"window": 4}}, "Set the window to 15 or more"),
        ({"score": {"split": "train"}}, "score.split is 'train'. Set it to 'test' or 'val'"),
        ({"runtime": {"device": "gpu"}}, "runtime.device is 'gpu'"),
        ({"variants": {"a/b": {"decoder": "nic"}}}, "becomes a file name"),
        ({"variants": {"nic": {"decoder": "nic"}}}, "name of a built-in model"),
        ({"variants": {"v": {"model": {}}}}, "either encoder or decoder"),
        ({"variants": {"v": {"decoder": "nic", "extract": {}}}}, "no setting 'variants.v.extract'"),
        ({"variants": {"v": {"decoder": "nic", "train": {"epochs": 0}}}}, "variants.v: train.epo"),
        ({"self_critical": {"epochs": 2}}, "self_critical is a setting of a variant"),
        ({"decoders": ["transformer_scst"]}, "Add _sc for a self-critical phase"),
        ({"variants": {"a": {"decoder": "nic_sc"}}}, "`decoder: nic`, with `self_critical: true`"),
        ({"variants": {"a": {"ensemble": ["resnet18"]}}}, r"such as \[{encoder: resnet50}"),
    ],
)
def test_a_bad_setting_is_named_with_its_remedy(change, message):
    with pytest.raises(UserError, match=message):
        parse_params({**GRID, **change})


def test_dvc_can_empty_a_list_in_a_file_that_was_edited_after_a_run(tmp_path):
    file = Path(shutil.copy(ROOT / "params.yaml", tmp_path))
    apply_overrides(file, ["seeds=[1]"])  # which takes the brackets from every list
    edited, count = re.subn(r"\ndecoders:\n(- .*\n)+", "\ndecoders: [rnn, gru]\n", file.read_text())
    assert count == 1
    file.write_text(edited)
    apply_overrides(file, ["compare=[]"])
    params = parse_params(YAML(typ="safe").load(file))
    assert (list(params.encoders), list(params.decoders)) == (["resnet18"], ["rnn", "gru"])


def test_no_list_in_params_yaml_has_a_comment_on_its_line():
    """When such a list is emptied, DVC's writer can spoil the next one."""
    assert re.findall(r"(?m)^ *\w+: \[.*#.*", (ROOT / "params.yaml").read_text()) == []


def test_any_decoder_has_a_self_critical_row_with_the_same_first_phase():
    variants = {
        "wide": {"decoder": "nic", "model": {"hidden_size": 64}},
        "long": {"decoder": "nic", "self_critical": {"epochs": 20}},
        "gru_sc": {"decoder": "lstm"},
    }
    labels = ["nic", "nic_sc", "wide_sc", "long", "gru_sc"]
    rows = parse_params({**GRID, "decoders": labels, "variants": variants}).decoders
    assert rows["nic_sc"] == replace(rows["nic"], self_critical=SelfCriticalSettings())
    assert rows["long"] == replace(rows["nic"], self_critical=SelfCriticalSettings(epochs=20))
    assert (rows["wide_sc"].model.hidden_size, bool(rows["wide_sc"].self_critical)) == (64, True)
    assert (rows["gru_sc"].name, rows["gru_sc"].self_critical) == ("lstm", None)


def test_an_ensembles_member_stands_for_all_cells_that_match():
    listed = [{"encoder": "resnet50"}, {"encoder": "resnet18", "decoder": "nic", "seed": 1}]
    variants = {"pair": {"ensemble": listed, "weights": [3, 1]}, "every": {"ensemble": "all"}}
    pair, every = parse_params({**GRID, "seeds": [0, 1], "variants": variants}).ensembles.values()
    assert dict(zip(pair.members, pair.weights, strict=True)) == {
        ("resnet50", "nic", 0): 0.375,
        ("resnet50", "nic", 1): 0.375,
        ("resnet18", "nic", 1): 0.25,
    }
    assert (len(every.members), every.weights) == (4, None)


@pytest.mark.parametrize(
    ("variant", "changes", "message"),
    [
        ({"ensemble": [{"encoder": "vgg16"}]}, {}, "encoder vgg16, which is not in the table"),
        ({"ensemble": [{"seed": 0}, {"encoder": "resnet18"}]}, {}, "resnet18 nic seed 0 twice"),
        ({"ensemble": "all"}, {"compare": []}, "has one member"),
        ({"ensemble": ["resnet18"]}, {}, "a mapping with keys from: encoder, decoder, seed"),
        ({"ensemble": "every"}, {}, "Set it to all, or to a list"),
        ({"ensemble": "all", "weights": [1, 2]}, {}, "2 weights for 1 members"),
        ({"ensemble": "all", "weights": "best"}, {}, "'fit' or 'equal'"),
        ({"ensemble": "all"}, {"decoders": ["nic", "v"]}, "v is an ensemble"),
        ({"decoder": "nic", "self_critical": {"samples": 1}}, {}, "no other sample"),
        ({"decoder": "nic", "self_critical": {"epochs": 1}}, {"decoders": ["v_sc"]}, "List 'v'"),
        ({"decoder": "nic", "self_critical": {"epoch": 1}}, {}, "'self_critical.epochs'"),
        (
            {"decoder": "nic", "self_critical": True},
            {"decoders": ["v"], "finetune": {"decoders": ["v"]}},
            "fine-tuning would undo",
        ),
    ],
)
def test_a_bad_ensemble_or_second_phase_is_named(variant, changes, message):
    with pytest.raises(UserError, match=message):
        parse_params({**GRID, "variants": {"v": variant}, **changes})


def test_all_bad_settings_are_told_at_once_and_each_once():
    changes = {
        "encodr": "x",
        "decoders": ["nic", "atention", "v"],
        "seeds": [-1],
        "train": {"epochs": 0, "patience": 0, "learning_rate": "fast", "epoch": 1},
        "caption": {"beam": 0},
        "variants": {"v": {"decoder": "nic", "model": {"dropout": 7}}},
    }
    with pytest.raises(UserError, match="9 settings are wrong") as caught:
        parse_params({**GRID, **changes})
    names = ["'encodr'", "'atention'", "seeds is -1", "train.epochs is", "train.patience is"]
    names += ["train.learning_rate is", "'train.epoch'", "caption.beam is", "v: model.dropout is"]
    assert [str(caught.value).count(name) for name in names] == [1] * 9
