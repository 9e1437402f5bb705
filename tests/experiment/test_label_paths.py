"""Every label makes a path that Windows, macOS and Linux can hold."""

import re
from pathlib import Path, PureWindowsPath
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from captionbench.captioning.members import Member
from captionbench.core.errors import UserError
from captionbench.experiment import label_paths, layout
from captionbench.experiment.params import parse_params, read_yaml
from captionbench.project.studies.definition import plan_parameters, read_study, study_names
from projects import ROOT

GRID = {"encoder": "resnet18", "compare": [], "decoders": ["nic"], "seeds": [0]}
DEVICES = {"CON", "PRN", "AUX", "NUL", *(f"{x}{n}" for x in ("COM", "LPT") for n in range(10))}
WORDS = st.sampled_from(["big", "con", "AUX", "nul", "com1", "hf", "a-b", "x" * 300])
ENDS = st.sampled_from(["", ".", ".v2"])
LABELS = WORDS | st.builds("hf:{}/{}{}".format, WORDS, WORDS, ENDS)


def on_windows():
    return patch.multiple(label_paths, ON_WINDOWS=True, IGNORING_CASE=True)


def is_legal(path):
    return not any(
        re.search(r'[<>:"|?*]|[. ]$', part)
        or part.partition(".")[0].upper() in DEVICES
        or len(part) > 255
        for part in PureWindowsPath(path).parts
    )


def paths_of(encoders, decoders):
    here, paths = Path(), []
    for encoder in encoders:
        paths += [layout.features_file(here, encoder), layout.lines_folder(here, encoder)]
        paths.append(layout.Layout(here, here).fingerprint(f"encoders/{encoder}"))
        for cell in (Member(encoder, decoder, 0) for decoder in decoders):
            paths += [layout.model_folder(here, cell), layout.result_folder(here, cell)]
    return paths


@given(st.sets(LABELS, min_size=1), st.sets(WORDS, min_size=1))
def test_any_labels_make_legal_paths_that_differ(encoders, decoders):
    with on_windows():
        paths = paths_of(encoders, decoders)
    assert all(map(is_legal, paths))
    assert len({str(path).lower() for path in paths}) == len(paths)


def test_a_label_that_the_system_can_hold_is_its_own_path():
    labels = ["resnet50.IMAGENET1K_V2", "Big", "console", "hf/org/Model.v2"]
    with on_windows():
        assert list(map(label_paths.as_path, labels)) == labels
        assert label_paths.as_path("hf:org/x") == "hf/org/x"
    with patch.object(label_paths, "ON_WINDOWS", False):
        assert label_paths.as_path("hf:org/aux") == "hf:org/aux"


@pytest.mark.parametrize("name", study_names(ROOT / "studies"))
def test_every_study_can_run_on_windows(name):
    values = plan_parameters(read_study(ROOT / "studies", name), read_yaml(ROOT / "params.yaml"))
    with on_windows():
        params = parse_params(values)
        assert all(map(is_legal, paths_of(params.encoders, params.decoders)))


def test_dvc_on_windows_is_told_another_spelling_of_the_same_encoder():
    pytest.importorskip("transformers", reason="needs the extra `hf`")
    with on_windows():
        with pytest.raises(UserError, match="this system cannot hold") as error:
            label_paths.check_for_dvc(["hf:org/x"])
        (label,) = re.findall(r"Write it as (\S+),", str(error.value))
        label_paths.check_for_dvc([label])
        for name, remedy in (("aux", "another name"), ("hf/org/nul", "encoder: 'hf:org/nul'")):
            with pytest.raises(UserError, match=remedy):
                label_paths.check_for_dvc([name])
    rows = parse_params({**GRID, "encoder": "hf:org/x", "compare": [label]}).encoders
    assert rows[label] == rows["hf:org/x"]


def test_labels_that_differ_only_by_case_are_refused_where_the_disk_ignores_it():
    variants = {name: {"decoder": "nic"} for name in ("big", "Big")}
    values = {**GRID, "decoders": list(variants), "variants": variants}
    with patch.object(label_paths, "IGNORING_CASE", False):
        assert list(parse_params(values).decoders) == ["big", "Big"]
    with on_windows(), pytest.raises(UserError, match="'big' and 'Big' would have their outputs"):
        parse_params(values)
