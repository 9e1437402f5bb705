"""The files of a report, as they are written."""

import json

import pandas as pd
import pytest
from PIL import Image

from captionbench import Metric, UserError, register_metric
from captionbench.core.plugins import plugins_loaded
from captionbench.reporting.plots import set_apart
from reports import table_rows, write_toy_report

pytestmark = pytest.mark.renders_plots
ODD_NAME = "cnnl_rnn | <b>\n_x_ [a](b) $*"


@pytest.fixture(scope="module")
def metrics(tmp_path_factory):
    scorer = {"tokenizer": "words", "left_out": "METEOR and SPICE are left out: why."}
    data = {"captions": {"train": 200, "test": 9}, "captions_cut": 5, "max_caption_words": 60}
    return write_toy_report(
        tmp_path_factory.mktemp("metrics"),
        {"007": (25, 49, 50), "untrained": (1.2, 19, 20), "1e5": (None, 9, 10)},
        ["nic"],
        seeds=(0, 1),
        name=ODD_NAME,
        records={"007": {"weights": "=1+1.pth", "top5_error": 5.4, "precision": "fp32"}},
        changes={("007", "nic", 0): {"scorer": scorer}},
        data=data | {"left_out": {"missing or unreadable": 3}},
    )


def test_scores_json_is_the_mean_over_seeds_for_the_encoder_under_test(metrics):
    scores = json.loads((metrics / "scores.json").read_text())
    means = {"rouge_l": 45, "cider": 50.5, "val_cider": 49.5}
    assert scores == {"nic": means, "recommended": {"name": "007 with nic", **means}}


def test_a_decoder_may_have_a_name_that_the_report_uses(tmp_path):
    decoders = ["recommended", "outside", "ensemble"]
    variants = {("a", name, 0): {"model": {"decoder": "nic"}} for name in decoders}
    metrics = write_toy_report(tmp_path, {"a": (1, 20, 20)}, decoders, changes=variants)
    scores = json.loads((metrics / "scores.json").read_text())
    assert [own["cider"] for own in scores.values()] == [20, 25, 30, 30]
    assert list(scores) == [*decoders, "recommended_"]
    assert scores["recommended_"]["name"] == "a with ensemble"
    assert "All scores with outside" in (metrics / "report.html").read_text()


def test_ensembles_and_outside_rows_have_tables_of_their_own(tmp_path):
    encoders = {"a": (1, 20, 20), "b": (2, 30, 30)}
    metrics = write_toy_report(tmp_path, encoders, ["nic"], outside={"theirs": 70}, ensemble=True)
    text, latex = ((metrics / name).read_text() for name in ("comparison.md", "paper/tables.tex"))
    names = [row[0] for row in table_rows(text)]
    assert names[:7] == ["Encoder", "a", "**b**", "Captioner", "theirs", "Ensemble", "both"]
    assert "Val CIDEr" not in table_rows(text)[3]
    assert text.splitlines()[4].startswith(
        "On the test photos theirs did clearly better, but it had no"
    )
    assert "the ensemble both scores +20.0 CIDEr against its best member" in text
    for subject in (r"The decoder \texttt{nic}", "Other captioners", "Ensembles"):
        assert rf"\caption{{{subject} on 200 test images" in latex
    assert latex.count("The ensemble both is 50") == 1


def test_rows_that_differ_in_precision_or_revision_are_named(tmp_path):
    records = {
        "a": {"weights": "org/m@abc", "precision": "fp32"},
        "b": {"weights": "org/m@def, fine-tuned", "precision": "fp16"},
        "c": {"weights": "org/other@123"},
    }
    trained_in = {("a", "nic", 0): "fp32", ("a", "nic", 1): "bf16", ("b", "nic", 0): "fp32"}
    changes = {cell: {"training": {"precision": own}} for cell, own in trained_in.items()}
    encoders = dict.fromkeys(records, (1, 20, 20))
    metrics = write_toy_report(
        tmp_path, encoders, ["nic"], (0, 1), records=records, changes=changes
    )
    sentence = "- The rows differ in the {}, which can move their scores: {}.".format
    lines = (metrics / "comparison.md").read_text().splitlines()
    assert [line for line in lines if "differ in" in line] == [
        sentence("precision of their features", "fp32 for a with nic; fp16 for b with nic"),
        sentence(
            "precision of their training", "fp32 for a with nic, b with nic; bf16 for a with nic"
        ),
        sentence("revision of org/m", "abc for a with nic; def for b with nic"),
    ]
    table = pd.read_csv(metrics / "comparison.csv")[["extract_precision", "train_precision"]]
    assert table[:2].to_numpy().tolist() == [["fp32", "bf16+fp32"], ["fp16", "fp32"]]


def test_an_unknown_precision_is_no_difference(metrics):
    assert "differ in" not in (metrics / "comparison.md").read_text()
    assert "precision" not in (metrics / "comparison.csv").read_text()


def test_a_plug_in_metric_and_a_difference_reach_every_output(tmp_path):
    class Errors(Metric):
        title, lower_is_better, statistics = "<b>50% |", True, len

    class Namesake(Metric):
        title, statistics = "CIDEr", len

    encoders = {"a": (1, 20, 30), "b": (2, 50, 30.2), "c": (3, 40, 60)}
    records = {"a": {"precision": "bf16"}, "b": {"precision": "fp32"}}
    with plugins_loaded():
        register_metric("errors")(Errors)
        register_metric("own")(Namesake)
        metrics = write_toy_report(
            tmp_path, encoders, ["nic"], plugins=["errors", "own"], records=records
        )
    table = pd.read_csv(metrics / "comparison.csv")
    assert list(table["errors_p"] >= 0.05) == [True, True, False]
    assert list(table["own_p"] >= 0.05) == [False, False, True]
    assert (
        (table["errors_low"] < table["errors"]) & (table["errors"] < table["errors_high"])
    ).all()
    assert list(table["extract_precision"].fillna("")) == ["bf16", "fp32", ""]
    for column in set(table) - {"rouge_l", "cider", "errors", "own"}:
        with pytest.raises(UserError):
            register_metric(column)
    assert list(json.loads((metrics / "scores.json").read_text()).items())[-1] == (
        "recommended",
        {
            "name": "b with nic",
            "rouge_l": 45,
            "cider": 30.2,
            "errors": 30.2,
            "own": 30.2,
            "val_cider": 50,
        },
    )
    text, page, latex = (
        (metrics / name).read_text()
        for name in ("comparison.md", "report.html", "paper/tables.tex")
    )
    assert r"| \<b\>50% \| ↓ | CIDEr (own) |" in text
    assert [row[5] for row in table_rows(text)[1:4]] == ["**30.0**", "†30.2", "60.0"]
    assert "<span>&lt;b&gt;50%</span>" in page
    assert r"\textless{}b\textgreater{}50\% \textbar{} $\downarrow$ & CIDEr (own)" in latex
    assert r"& \textbf{30.0} & 30.0 \\" in latex
    for output in (text, page):
        assert "bf16 for a with nic; fp32 for b with nic." in output
        assert "Under ↓, lower is better." in output


def test_the_csv_has_plain_counts_no_formula_and_no_metric_that_was_not_computed(metrics):
    titles, first, _, unsized = (metrics / "comparison.csv").read_text().splitlines()
    assert titles.startswith(
        "encoder,weights,decoder,encoder_params,decoder_params,top5_error,seeds,"
        "rouge_l,cider,val_cider,split,tokenizer,rouge_l_low,"
    )
    assert first.startswith("007,'=1+1.pth,nic,25000000,4000,5.4,2,45.0,50.5,49.5,test,words,")
    assert unsized.startswith("1e5,1e5.v1,nic,,4000,,2,45.0,10.5,9.5,test,ptb,")


def test_the_tables_are_sorted_by_size_with_the_best_in_bold(metrics):
    text = (metrics / "comparison.md").read_text()
    assert [[*row[:2], row[3], row[6]] for row in table_rows(text)[:4]] == [
        ["Encoder", "Params (M)", "CIDEr", "Val CIDEr"],
        ["untrained (random weights)", "1.2", "20.5", "19.5"],
        ["**007**", "25.0", "**50.5**", "**49.5**"],
        ["1e5", "", "10.5", "9.5"],
    ]
    assert "| -------------------------- | ---------: |" in text


def test_the_notes_keep_text_as_text_and_tell_what_was_skipped_cut_and_left_out(metrics):
    figures = (metrics / "comparison.md").read_text().partition("## The figures")[2]
    notes = [line for line in figures.splitlines() if line[:1] == "-"]
    assert notes[0] == r"- Data: cnnl_rnn \| \<b\> \_x\_ \[a\](b) \$\*, test split, 200 images."
    assert notes[2:6] == [
        "- Beam 3; mean over seeds 0, 1; tokenizer: words.",
        "- METEOR and SPICE are left out: why.",
        "- Images skipped as missing or unreadable: 3.",
        "- Training captions cut at 60 words: 5 (2.5%).",
    ]


def test_the_plot_and_the_curves_hold_every_run(metrics):
    with Image.open(metrics / "parameters.png") as plot:
        assert plot.width > plot.height > 400
    curves = (metrics / "curves.csv").read_text().splitlines()
    assert curves[0] == "epoch,step,train_loss,val_loss,val_cider,run"
    assert curves[-2] == "3,3,1.3333,2.1,30.0,1e5 nic seed 1"
    assert len(curves) == 1 + 6 * 4


def test_the_plot_sets_only_encoders_of_equal_size_apart():
    positions = set_apart({"a": 10, "b": 25, "c": 10})
    assert positions == pytest.approx({"a": 9.806, "b": 25, "c": 10.198}, abs=1e-3)
