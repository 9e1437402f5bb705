import os
import shutil
from pathlib import Path

import pytest
from captionbench.project.fingerprints import make_fingerprints
from captionbench.project.folders import ProjectFolders

from captionbench.experiment.params import parse_params
from captionbench.project import code
from captionbench.scoring.tools import Tools

ROOT = Path(__file__).resolve().parents[2]
PARAMS = {
    "encoder": "resnet18",
    "compare": [],
    "decoders": ["nic", "attention"],
    "seeds": [0],
    "data": {"dir": "photos"},
    "extract": {"weights": "weights"},
}
TRAINING = {"decoders/nic", "decoders/attention", "score"}


@pytest.fixture
def root(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "stages", tmp_path / "stages")
    monkeypatch.setattr(code, "LIBRARY", shutil.copytree(code.LIBRARY, tmp_path / "captionbench"))
    for name in ("photos/a.jpg", "photos/captions.txt", "weights/resnet18.pth"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("content")
    return tmp_path


def fingerprints(root, **changes):
    params = parse_params({**PARAMS, **changes})
    return make_fingerprints(params, Tools(None, None), ProjectFolders(root), root / "stages")


def changed(before, after):
    return {name for name in before if before[name] != after[name]}


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("photos/a.jpg", {"prepare"}),
        ("weights/resnet18.pth", {"encoders/resnet18"}),
        ("stages/extract.py", {"encoders/resnet18"}),
        ("captionbench/datasets/readers/flickr.py", {"prepare"}),
        ("captionbench/datasets/photos.py", {"prepare", "encoders/resnet18", "report"}),
        ("captionbench/encoders/folding.py", {"encoders/resnet18"}),
        ("captionbench/decoders/attention.py", {"decoders/attention", "score"}),
        ("captionbench/decoders/cells.py", TRAINING),
        ("captionbench/decoders/language_cnn.py", set()),
        ("captionbench/finetuning/tuning.py", set()),
        ("captionbench/training/optimiser.py", TRAINING),
        ("captionbench/scoring/meteor.py", {"score"}),
        ("captionbench/evaluation.py", {"score"}),  # imported inside a function
        ("captionbench/reporting/plots.py", {"report"}),
        ("captionbench/reporting/page/page.css", {"report"}),
        ("captionbench/cli/score.py", set()),
    ],
)
def test_a_changed_file_marks_the_stages_that_use_it(root, file, expected):
    before = fingerprints(root)
    with (root / file).open("a") as stream:
        stream.write("# changed\n")
    assert changed(before, fingerprints(root)) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"runtime": {"device": "cpu"}}, set()),
        ({"caption": {"beam": 5}}, {"score"}),
        ({"model": {"attention_penalty": 1}}, {"decoders/attention"}),
        ({"model": {"deep_output": False}}, {"decoders/attention"}),
        ({"finetune": {"epochs": 2}, "model": {"pooling": "max"}}, set()),
        ({"finetune": {"decoders": ["nic"]}}, {"score", "report"}),
        ({"train": {"epochs": 2}}, {"decoders/nic", "decoders/attention"}),
        ({"extract": {"weights": "weights", "grid": 3}}, {"encoders/resnet18"}),
        ({"data": {"dir": "./photos/"}}, {"report"}),
    ],
)
def test_a_changed_setting_marks_the_stages_that_use_it(root, changes, expected):
    assert changed(fingerprints(root), fingerprints(root, **changes)) == expected


def test_imported_features_and_their_names_are_inputs(root):
    for name in ("made.npy", "made.txt"):
        (root / name).write_text("content")
    grid = {"compare": ["made"], "variants": {"made": {"features": "made.npy"}}}
    for name in ("made.npy", "made.txt"):
        before = fingerprints(root, **grid)
        (root / name).write_text("changed")
        assert changed(before, fingerprints(root, **grid)) == {"encoders/made"}


def test_content_counts_and_time_stamps_and_line_endings_do_not(root):
    photo, source = root / "photos/a.jpg", root / "captionbench/storage.py"
    before = fingerprints(root)
    os.utime(photo, (0, 0))
    source.write_bytes(source.read_bytes().replace(b"\r", b"").replace(b"\n", b"\r\n"))
    assert fingerprints(root) == before
    photo.write_text("CONTENT")
    os.utime(photo, (0, 0))
    assert changed(before, fingerprints(root)) == {"prepare"}


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("captionbench/self_critical/reward.py", {"decoders/nic_sc"}),
        ("stages/self_critical.py", {"decoders/nic_sc"}),
        ("captionbench/ensembles/fitting.py", {"ensembles"}),
        ("captionbench/scoring/meteor.py", {"score", "ensembles"}),
    ],
)
def test_a_second_phase_and_an_ensemble_have_code_of_their_own(root, file, expected):
    grid = {"decoders": ["nic", "nic_sc"], "variants": {"both": {"ensemble": "all"}}}
    before = fingerprints(root, **grid)
    with (root / file).open("a") as stream:
        stream.write("# changed\n")
    assert changed(before, fingerprints(root, **grid)) == expected
