"""Which stages a change makes DVC start."""

import os
from pathlib import Path

import pytest

from captionbench.experiment import preflight
from captionbench.experiment.layout import Layout
from captionbench.experiment.params import read_yaml
from captionbench.experiment.plan import planned, steps_by_task
from captionbench.scoring.tools import Tools
from projects import ROOT

PARAMS = {
    "encoder": "resnet18",
    "compare": ["made"],
    "decoders": ["nic", "attention"],
    "seeds": [0],
    "data": {"dir": "photos", "folds": "none"},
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
    with planned({**PARAMS, **changes}, Layout(root, root)) as plan:
        plan.bench.tools = Tools(None, None)
        return preflight.fingerprints(plan)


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
        ({"seeds": [0, 1]}, {"score", "follow_up", "report"}),
        ({"score": {"further_seeds": True}}, {"follow_up"}),
        ({"compare": ["made", "resnet18"]}, set()),
        ({"model": {"attention_penalty": 1}}, {"decoders/attention"}),
        ({"model": {"deep_output": False}}, {"decoders/attention"}),
        ({"finetune": {"epochs": 2}, "model": {"pooling": "max"}}, set()),
        ({"train": {"epochs": 2}}, {"decoders/nic", "decoders/attention"}),
        ({"extract": {"weights": "weights", "grid": 3}}, {"encoders/resnet18"}),
        ({"extract": {"weights": "weights/resnet18.pth"}}, set()),
        ({"data": {"dir": "./photos/", "folds": "none"}}, set()),
    ],
)
def test_a_changed_setting_marks_the_stages_that_use_it(root, changes, expected):
    assert changed(fingerprints(root), fingerprints(root, **changes)) == expected


def test_fine_tuning_marks_no_first_phase(root):
    before, after = (
        fingerprints(root, compare=[], finetune={"decoders": d}) for d in ([], ["nic"])
    )
    assert changed(before, after) == {"score", "report"}


def test_dvc_yaml_lists_what_the_plans_tasks_read_and_write(tmp_path):
    variants = {
        "both": {"encoders": ["resnet18", "alexnet"]},
        "together": {"ensemble": "all"},
        "theirs": {"captions": "theirs.csv"},
    }
    stages, checked = read_yaml(ROOT / "dvc.yaml")["stages"], set()
    for changes in ({"compare": ["both"]}, {"finetune": {"decoders": ["nic"]}, "compare": []}):
        values = {**PARAMS, "decoders": ["nic", "gru_sc"], "variants": variants, **changes}
        with planned(values, Layout(tmp_path, tmp_path)) as plan:
            places = {step: place for task in plan.tasks for place, step in task.outputs.items()}
            for task, steps in steps_by_task(plan.tasks).items():
                if not task.outputs:
                    continue
                name = f"compare_{task.stage}" if task.subject[:1] == ("both",) else task.stage
                deps, outs = (paths_of(stages[name], key, task) for key in ("deps", "outs"))
                assert plan.bench.layout.fingerprint(task.fingerprint).relative_to(tmp_path) in deps
                assert all(any(map(place.is_relative_to, outs)) for place in task.outputs)
                # An ensemble reads models and features, with which their results change.
                for read in {need for step in steps for need in step.needs()} - {*steps}:
                    if read in places and (name != "ensemble" or read.kind == "score"):
                        place = places[read]
                        assert any(d.is_relative_to(place) or place.is_relative_to(d) for d in deps)
                checked.add(name)
    assert checked == stages.keys() - {"preflight", "follow_up", "report", "compare_finetune"}


def paths_of(stage, key, task):
    paths = []
    for entry in stage[key]:
        path = entry if isinstance(entry, str) else next(iter(entry))
        for name, value in zip(("encoder", "decoder", "seed"), task.subject, strict=False):
            path = path.replace(f"${{item.{name}}}", str(value))
        paths.append(Path(os.path.normpath(Path(stage.get("wdir", "."), path))))
    return paths
