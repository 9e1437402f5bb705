import os
import subprocess
import sys

import pytest
import torch
from PIL import Image
from torchvision import transforms

import captionbench as cb
from captionbench.core.plugins import plugins_loaded
from captionbench.core.registry import Registry
from captionbench.datasets.demo import write_demo
from captionbench.datasets.table import read_dataset
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.decoders.model import CaptionModel, load_model
from captionbench.decoders.registry import DECODERS
from captionbench.decoders.testing import DecoderTests, make_decoder
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.registry import ENCODERS
from captionbench.experiment.params import parse_params
from captionbench.scoring.registry import METRICS
from projects import ROOT

GRID = {"encoder": "resnet18", "compare": [], "decoders": ["dot_gru", "nic"], "seeds": [0]}
METRIC = """
import captionbench as cb

@cb.register_metric("words")
class Words(cb.Metric):
    def statistics(self, captions):
        return [len(text.split()) / 100 for text in captions.candidates]
"""


@pytest.fixture(autouse=True)
def _forgotten():
    with Registry.undone_afterwards():
        yield


def test_a_plug_in_is_there_for_its_block_alone():
    path = list(sys.path)
    with plugins_loaded(["examples.decoder"], ROOT):
        assert DECODERS["dot_gru"].plugin == "examples.decoder"
    assert "dot_gru" not in DECODERS
    assert sys.path == path


def test_an_installed_package_needs_no_listing(tmp_path):
    (tmp_path / "theirs.py").write_text(METRIC)
    (record := tmp_path / "theirs-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: theirs\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[captionbench]\ntheirs = theirs\n")
    source = (
        "import sys, captionbench as cb\n"
        "found = cb.score({1: ['a b'], 2: ['c']}, {1: 'a b c', 2: 'c'}, tokenizer='characters')\n"
        "print(round(found['words']), 'torch' in sys.modules)"
    )
    variables = {**os.environ, "PYTHONPATH": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", source], env=variables).split() == [
        b"2",
        b"False",
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("absent.py", None, r"absent\.py does not exist"),
        ("no.such.module", None, "neither a .py file nor a module"),
        ("a.py", "x = 1\n1 / 0", r"failed in line 2 of .*a\.py \(ZeroDivisionError"),
        ("a.py", "def f(:", r"SyntaxError: .*line 1"),
        ("a.py", "import captionbench as cb\ncb.register_decoder('nic')", "a built-in decoder"),
        ("a.py", "import captionbench as cb\ncb.register_encoder('a/b')", "cannot name"),
        ("a.py", "import captionbench as cb\ncb.register_decoder('a')(int)", "must be a subclass"),
        (
            "a.py",
            "import captionbench as cb\ncb.register_decoder('a')(cb.Decoder)",
            "lacks remember, start, step",
        ),
    ],
)
def test_a_plug_in_that_cannot_load_says_why(tmp_path, name, text, message):
    if text:
        (tmp_path / name).write_text(text)
    with pytest.raises(cb.UserError, match=message), plugins_loaded([name], tmp_path):
        pass


def test_a_decoders_own_settings_are_checked_and_belong_to_its_rows_alone():
    variants = {"soft": {"decoder": "dot_gru", "model": {"sharpness": "1e-1"}}}
    grid = {**GRID, "decoders": ["dot_gru", "nic", "soft"], "variants": variants}
    with plugins_loaded([ROOT / "examples/decoder.py"]):
        rows = parse_params({**grid, "model": {"sharpness": 3}}).decoders.values()
        assert [row.own for row in rows] == [{"sharpness": 3.0}, {}, {"sharpness": 0.1}]
        with pytest.raises(cb.UserError, match=r"model\.sharpness is 'high'\. Set it to a number"):
            parse_params({**GRID, "model": {"sharpness": "high"}})
        with pytest.raises(cb.UserError, match=r"Did you mean 'model\.sharpness'"):
            parse_params({**GRID, "model": {"sharpnes": 3}})


class Gives(torch.nn.Module):
    def __init__(self, output):
        super().__init__()
        self.output = output

    def forward(self, images):
        return self.output(images)


@pytest.mark.parametrize(
    ("output", "regions", "pooled"),
    [
        (lambda x: x[:, :, :2, :2], (4, 3), 3),
        (lambda x: x.flatten(1)[:, :50].reshape(-1, 5, 10), (4, 10), 10),
        (lambda x: x.flatten(1)[:, :6], (1, 6), 6),
        (lambda x: (x, x.flatten(1)[:, :5]), (49, 3), 5),
    ],
    ids=["map", "tokens", "vector", "pair"],
)
def test_an_encoder_is_any_module_with_any_transform(tmp_path, output, regions, pooled):
    write_demo(tmp_path, {"train": 1})
    transform = transforms.Compose([transforms.Resize((32, 32)), transforms.ToTensor()])
    cb.register_encoder("mine")(lambda: (Gives(output), transform))
    encoder = load_encoder("mine")
    pixels = encoder.preprocessing.load(photo := next(tmp_path.rglob("*.jpg")))
    images = encoder.preprocessing.normalise(pixels[None])
    assert torch.equal(images[0], transform(Image.open(photo)))
    assert [tuple(part.shape) for part in encoder.backbone(images)] == [(1, *regions), (1, pooled)]


def test_an_encoders_record_follows_its_weights():
    def weights(value):
        network = torch.nn.Conv2d(3, 1, 1)
        torch.nn.init.constant_(network.weight, value), torch.nn.init.zeros_(network.bias)
        cb.register_encoder("mine")(lambda: (network, cb.Preprocessing(32)))
        return load_encoder("mine").record["weights"]

    assert weights(1) == weights(1) != weights(2)
    cb.register_encoder("mine")(lambda: torch.nn.Identity())
    with pytest.raises(cb.UserError, match="must return a module and its preprocessing"):
        load_encoder("mine")
    assert "mine" in ENCODERS


def test_a_reader_passes_over_other_files_and_names_one_that_it_fails_on(tmp_path):
    write_demo(tmp_path, {"train": 2, "val": 2, "test": 2})
    (tmp_path / "notes.xml").write_text("<notes/>")
    with plugins_loaded([ROOT / "examples/reader.py"]):
        assert read_dataset(tmp_path).format == "flickr-token"
        (tmp_path / "notes.xml").write_text("<photos>")
        with pytest.raises(cb.UserError, match=r"reader 'photo_xml' failed on .*notes\.xml"):
            read_dataset(tmp_path)


def test_what_a_plug_in_imports_is_registered_again_for_the_next_run(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "theirs.py").write_text(METRIC)
    (tmp_path / "all.py").write_text("import theirs")
    for _ in range(2):
        with plugins_loaded([tmp_path / "all.py"]):
            assert METRICS["words"].plugin == "theirs"
        assert "words" not in METRICS


def edited_example(folder, old, new):
    text = (ROOT / "examples/decoder.py").read_text()
    assert old in text
    (folder / "edited.py").write_text(text.replace(old, new))
    return plugins_loaded([folder / "edited.py"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("self.feature_norm(features)", "features", r"remember failed in line \d+ of .*edited\.py"),
        ("self.feature_norm(features)", "features.float()", "through self.feature_norm first"),
        (
            "(features)),)",
            "(features)))",
            r"remember gave a tensor \(2, 4, 16\)\. It must be a tuple",
        ),
        ("tanh()[rows.images]", "tanh()", "start gave a tuple of .* each of the 6 rows"),
        ("cb.Step(", "(", r"Return cb\.Step"),
        ("self.predict(hidden)", "hidden", r"logits of shape \(6, 16\), not \(6, 11\)"),
        ("(hidden,), weights", "hidden, weights", "step's state gave a tensor"),
    ],
)
def test_a_decoder_that_breaks_the_contract_is_told_which_rule(tmp_path, old, new, message):
    tests = type("Tests", (DecoderTests,), {"name": "dot_gru"})()
    with edited_example(tmp_path, old, new), pytest.raises(cb.UserError, match=message):
        tests.test_types_and_shapes()


def test_a_model_warns_once_its_decoders_code_has_changed(tmp_path, capsys):
    with plugins_loaded([ROOT / "examples/decoder.py"]):
        vocabulary = build_vocabulary(["a b c d e f g"])
        CaptionModel("dot_gru", make_decoder("dot_gru"), vocabulary, {}, {}).save(
            tmp_path / "model"
        )
    for old, new, warns in [("# (rows, size)", "", False), ("** 0.5", "** 0.6", True)]:
        with edited_example(tmp_path, old, new):
            load_model(tmp_path / "model")
        assert ("has changed since it trained" in capsys.readouterr().err) == warns
    with edited_example(tmp_path, "2 * size", "size"), pytest.raises(cb.UserError, match="not fit"):
        load_model(tmp_path / "model")
