"""Which stages a change makes DVC start."""

import pytest

from captionbench.experiment.layout import Layout
from captionbench.experiment.params import parse_params
from captionbench.experiment.plan import Plan
from captionbench.scoring.tools import Tools

PARAMS = {
    "encoder": "resnet18",
    "compare": ["made"],
    "decoders": ["nic", "attention"],
    "seeds": [0],
    "data": {"dir": "photos"},
    "extract": {"weights": "weights"},
    "variants": {"made": {"features": "made.npy"}},
}
FILES = ("photos/a.jpg", "photos/captions.txt", "weights/resnet18.pth", "made.npy", "made.txt")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("signs")
    for name in FILES:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("content")
    return root


def fingerprints(root, **changes):
    signs = Plan(parse_params({**PARAMS, **changes}), Layout(root, root)).signs
    signs.tools = Tools(None, None)
    return signs.fingerprints()


def changed(before, after):
    return {name for name in before if before[name] != after[name]}


@pytest.mark.parametrize(
    ("file", "expected"),
    list(zip(FILES, [*["prepare"] * 2, "encoders/resnet18", *["encoders/made"] * 2], strict=True)),
)
def test_a_changed_file_marks_the_stage_that_reads_it(root, file, expected):
    before = fingerprints(root)
    with (root / file).open("a") as stream:
        stream.write("more")
    assert changed(before, fingerprints(root)) == {expected}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"runtime": {"workers": 1, "memory_gb": 0, "store": "elsewhere"}}, set()),
        ({"caption": {"beam": 5}}, {"score"}),
        ({"model": {"attention_penalty": 1}}, {"decoders/attention"}),
        ({"model": {"deep_output": False}}, {"decoders/attention"}),
        ({"finetune": {"epochs": 2}, "model": {"pooling": "max"}}, set()),
        ({"train": {"epochs": 2}}, {"decoders/nic", "decoders/attention"}),
        ({"extract": {"weights": "weights", "grid": 3}}, {"encoders/resnet18"}),
        ({"extract": {"weights": "weights/resnet18.pth"}}, set()),
        ({"data": {"dir": "./photos/"}}, {"report"}),
    ],
)
def test_a_changed_setting_marks_the_stages_that_use_it(root, changes, expected):
    assert changed(fingerprints(root), fingerprints(root, **changes)) == expected


def test_fine_tuning_marks_no_first_phase(root):
    before, after = (
        fingerprints(root, compare=[], finetune={"decoders": d}) for d in ([], ["nic"])
    )
    assert changed(before, after) == {"score", "report"}
