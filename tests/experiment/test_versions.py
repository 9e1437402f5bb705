"""Stored work is found by its version number, so a change in the numbers must raise that.

If this fails and the change is meant, raise the `version` of the step or decoder that it names.
Then record the new numbers with `python tests/experiment/test_versions.py`.
"""

import json
import os
import platform
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.numpy import load_file

import captionbench as cb
from captionbench.decoders.confidence import PREFIX
from captionbench.decoders.registry import FROM_SCRATCH
from captionbench.experiment.steps.base import PlanStep
from captionbench.experiment.steps.prepare import Prepare

RECORD = Path(__file__).with_name("versions.json")
# Other processors round differently, which a few updates do not magnify beyond this.
TOLERANCE = 1e-3
# Rounding can also turn a search to another word, so only the steadiest decoders' captions count.
UNSTEADY = re.compile(r"(caption|score) (?!test_resnet (nic|attention) |theirs|together)")
SETTINGS = {
    "extract": {"weights": "random", "size": 64, "precision": "fp32"},
    "model": {"hidden_size": 16},
    "train": {
        "epochs": 3,
        "batch_images": 2,
        "learning_rate": 0.03,
        "precision": "fp32",
        "stop_on": "loss",
    },
    "finetune": {"decoders": ["gru"], "epochs": 1},
    "caption": {"beam": 2},
    "score": {"metrics": ["bleu4", "rouge_l", "cider"], "further_seeds": False},
    "data": {"tokenizer": "words"},
    "runtime": {"device": "cpu"},
    "variants": {
        "rewarded": {"decoder": "nic", "self_critical": {"epochs": 1}},
        "together": {"ensemble": [{"decoder": "nic"}, {"decoder": "attention"}]},
        "theirs": {"captions": "theirs.csv"},
    },
}
OTHER_FEATURES = {
    "joined": {"encoders": ["test_resnet", "test_convnext"]},
    "imported": {"features": "made.npy"},
}


def numbers_in(file):
    """A few that change when the file's content does."""
    if file.suffix == ".h5":
        cache = cb.FeatureCache(file)
        return [float(np.abs(cache.read("regions", cache.image_ids[:4]).astype(float)).mean())]
    if file.name == "model.safetensors":
        learnt = (one for name, one in load_file(file).items() if not name.startswith(PREFIX))
        return [float(sum(np.abs(one).sum() for one in learnt))]
    if file.suffix == ".safetensors":
        return [float(sum(one.sum() for one in load_file(file).values()))]
    if file.name in ("curve.csv", "self_critical.csv"):
        return pd.read_csv(file)[["train_loss", "val_loss"]].to_numpy().ravel().tolist()
    if file.name in ("captions.json", "weights.json", "train.json", "vocabulary.json"):
        content = json.loads(file.read_text())
        return content if file.name == "weights.json" else [sum(json.dumps(content).encode()) % 499]
    return []


def versions_behind(step):
    """Its own, and those of all that it reads."""
    own = {name: value for name, value in step.key().inputs.items() if name.endswith(" version")}
    earlier = {text for need in step.needs() for text in versions_behind(need).split(", ")}
    earlier |= {f"{name.removesuffix(' version')} {value}" for name, value in own.items()}
    return ", ".join(sorted({*earlier, f"prepare {Prepare.version}"}))


def measured():
    """Each step's versions and numbers, in a run into the current folder."""
    cb.write_demo(Path("photos"), {"train": 12, "val": 3, "test": 3})
    rows = (f"test_{number:04}.jpg,A red star.\n" for number in range(3))
    Path("theirs.csv").write_text("image,caption\n" + "".join(rows))
    names = sorted(file.name for file in Path("photos/images").iterdir())
    np.save("made.npy", np.random.default_rng(0).random((len(names), 4, 8)))
    Path("made.txt").write_text("\n".join(names))
    found, output = {}, PlanStep.output

    def noting(step):
        made = output(step)
        name = " ".join(filter(None, [step.kind, step.label, getattr(step, "split", "")]))
        if name not in found and not UNSTEADY.match(name):
            found[name] = {
                "versions": versions_behind(step),
                "numbers": [
                    round(n, 4) for file in made.files for n in numbers_in(made.folder / file)
                ],
            }
        return made

    threads = torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PlanStep, "output", noting)
        torch.set_num_threads(1)
        try:
            cb.run("photos", "test_resnet", [*FROM_SCRATCH, "rewarded"], **SETTINGS)
            others = {"finetune": {}, "variants": OTHER_FEATURES}
            cb.run("photos", list(OTHER_FEATURES), "nic", **SETTINGS | others)
        finally:
            torch.set_num_threads(threads)
    return found


def unversioned_changes(now, before):
    return [
        name
        for name, own in now.items()
        if name in before
        and own["versions"] == before[name]["versions"]
        and own["numbers"] != pytest.approx(before[name]["numbers"], rel=TOLERANCE, abs=2e-4)
    ]


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"),
    reason="torch draws other random numbers on other systems",
)
def test_the_numbers_change_only_with_a_version(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    now, before = measured(), json.loads(RECORD.read_text())
    changed = unversioned_changes(now, before)
    assert not changed, f"Raise the version of the first of these steps: {changed}"
    versions = [{name: own["versions"] for name, own in one.items()} for one in (now, before)]
    assert versions[0] == versions[1], "Record the new versions, as this file's first lines say."


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        steps = measured()
    if stale := unversioned_changes(steps, json.loads(RECORD.read_text())):
        sys.exit(f"Raise the version of the first of these steps: {stale}")
    lines = (f" {json.dumps(name)}: {json.dumps(own)}" for name, own in steps.items())
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
