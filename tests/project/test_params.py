from dataclasses import asdict, fields
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from captionbench.errors import UserError
from captionbench.project.params import SECTIONS, parse_params

ROOT = Path(__file__).resolve().parents[2]
GRID = {"encoder": "resnet18", "compare": ["resnet50"], "decoders": ["nic"], "seeds": [0]}


@pytest.mark.parametrize("section", SECTIONS)
def test_every_setting_is_in_params_yaml_and_the_docs(section):
    """`dvc exp run -S` refuses a key that the file lacks."""
    names = [field.name for field in fields(SECTIONS[section])]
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
    ],
)
def test_a_bad_setting_is_named_with_its_remedy(change, message):
    with pytest.raises(UserError, match=message):
        parse_params({**GRID, **change})
