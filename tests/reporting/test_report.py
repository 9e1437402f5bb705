import json

import pandas as pd
import pytest
from PIL import Image

from captionbench import Metric, UserError, register_metric
from captionbench.core.plugins import plugins_loaded
from captionbench.reporting.comparison import Cell, Row, build_comparison, differences, scores_of
from captionbench.reporting.markdown import as_text, markdown_table
from captionbench.reporting.notes import notes_on
from captionbench.reporting.plots import positions_on_axis
from captionbench.reporting.report import as_csv, write_report
from captionbench.scoring.results import CellResult
from captionbench.training.curves import Epoch, write_curve
from reports import write_toy_report

FEATURES = {
    "big": {"weights": "big.v1", "parameters": 25_557_032, "top5_error": 5.4},
    "small": {"weights": "random", "parameters": 1_200_000, "top5_error": None},
}


def result_of(cider=1, weights="v1", extract="fp32", train="fp32"):
    features = {**FEATURES["big"], "weights": weights, "precision": extract}
    return CellResult(
        {"cider": cider}, 1, "test", features, {}, {"precision": train}, {}, {"tokenizer": "ptb"}
    )


@pytest.fixture(scope="module")
def metrics(tmp_path_factory):
    folder = tmp_path_factory.mktemp("metrics")
    ciders = {("big", 0): 50.0, ("big", 1): 53.0, ("small", 0): 20.0, ("small", 1): 21.0}
    results = {
        Cell(encoder, "nic", seed): CellResult(
            scores={"val_cider": cider - 1, "cider": cider, "bleu4": 80 - cider},
            decoder_params=4000,
            split="test",
            features=FEATURES[encoder],
            model={},
            training={},
            search={"beam": 3},
            scorer={"tokenizer": "ptb"},
        )
        for (encoder, seed), cider in ciders.items()
    }
    write_curve(folder / "curve.csv", [Epoch(1, 10, 3.0, 2.5, 12.0)])
    data = {"dir": "my $x_$ *photos*", "images": {"test": 1000}}
    write_report(folder, results, dict.fromkeys(results, folder / "curve.csv"), "big", data)
    return folder


def test_scores_json_is_the_mean_over_seeds_for_the_encoder_under_test(metrics):
    scores = json.loads((metrics / "scores.json").read_text())
    means = {"bleu4": 28.5, "cider": 51.5, "val_cider": 50.5}
    assert scores == {"nic": means, "recommended": {"name": "big with nic", **means}}


def test_a_row_called_recommended_keeps_its_key():
    table = build_comparison(
        {Cell("a", "recommended", 0): result_of(), Cell("b", "nic", 0): result_of(9)}
    )
    assert list(scores_of(table, "a", Row("b", "nic")).items()) == [
        ("recommended", {"cider": 1}),
        ("recommended_", {"name": "b with nic", "cider": 9}),
    ]


def test_rows_that_differ_in_precision_or_revision_are_named():
    results = {
        Cell("a", "nic", 0): result_of(weights="org/m@abc"),
        Cell("a", "nic", 1): result_of(weights="org/m@abc", train="bf16"),
        Cell("b", "nic", 0): result_of(weights="org/m@def, fine-tuned", extract="fp16"),
    }
    sentence = "The rows differ in the {}, which can move their scores: {}.".format
    assert differences(results.items()) == [
        sentence("precision of their features", "fp32 for a with nic; fp16 for b with nic"),
        sentence(
            "precision of their training", "fp32 for a with nic, b with nic; bf16 for a with nic"
        ),
        sentence("revision of org/m", "abc for a with nic; def for b with nic"),
    ]
    table = build_comparison(results)[["extract_precision", "train_precision"]]
    assert table.to_numpy().tolist() == [["fp32", "bf16+fp32"], ["fp16", "fp32"]]


def test_unknown_precisions_and_other_models_are_no_difference():
    results = {
        Cell("a", "nic", 0): result_of(weights="org/m@abc"),
        Cell("b", "nic", 0): result_of(weights="org/other@def"),
        Cell("c", "nic", 0): result_of(weights="imported from x.h5", extract=None),
    }
    assert differences(results.items()) == []
    assert "train_precision" not in build_comparison(results)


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
    rows = [line.replace(" ", "").split("|") for line in text.splitlines() if line[:1] == "|"]
    assert [row[6] for row in rows[2:5]] == ["**30.0**", "†30.2", "60.0"]
    assert "<span>&lt;b&gt;50%</span>" in page
    assert r"\textless{}b\textgreater{}50\% \textbar{} $\downarrow$ & CIDEr (own)" in latex
    assert r"& \textbf{30.0} & 30.0 \\" in latex
    for output in (text, page):
        assert "bf16 for a with nic; fp32 for b with nic." in output
        assert "Under ↓, lower is better." in output


def test_a_markdown_table_leaves_what_looks_like_a_number_as_it_is():
    assert markdown_table({"Name": ["007", "1e5"], "B-1": ["1.10", ""]}).splitlines() == [
        "| Name |  B-1 |",
        "| ---- | ---: |",
        "| 007  | 1.10 |",
        "| 1e5  |      |",
    ]


def test_the_csv_has_plain_counts_and_no_metric_that_was_not_computed(metrics):
    assert (metrics / "comparison.csv").read_text().splitlines() == [
        "encoder,weights,decoder,encoder_params,decoder_params,top5_error,seeds,"
        "bleu4,cider,val_cider,split,tokenizer",
        "big,big.v1,nic,25557032,4000,5.4,2,28.5,51.5,50.5,test,ptb",
        "small,random,nic,1200000,4000,,2,59.5,20.5,19.5,test,ptb",
    ]


def test_the_tables_are_sorted_by_size_with_the_best_in_bold(metrics):
    text = (metrics / "comparison.md").read_text()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()[-2:]]
    assert rows == [
        ["small (random weights)", "1.2", "**59.5**", "20.5", "19.5"],
        ["big", "25.6", "28.5", "**51.5**", "**50.5**"],
    ]
    assert r"Data: my \$x\_\$ \*photos\*, test split, 1,000 images" in text
    assert "mean over seeds 0, 1" in text


def test_the_plot_and_the_curves_hold_every_run(metrics):
    with Image.open(metrics / "parameters.png") as plot:
        assert plot.width > plot.height > 400
    curves = (metrics / "curves.csv").read_text().splitlines()
    assert curves[0] == "epoch,step,train_loss,val_loss,val_cider,run"
    assert curves[-1] == "1,10,3.0,2.5,12.0,small nic seed 1"
    assert len(curves) == 5


def test_text_stays_text():
    assert as_text("cnnl_rnn | <b>\n_x_ [a](b)") == r"cnnl_rnn \| \<b\> \_x\_ \[a\](b)"


def test_the_plot_sets_only_encoders_of_equal_size_apart():
    positions = positions_on_axis(pd.Series([10e6, 25e6, 10e6]))
    assert positions.tolist() == pytest.approx([9.806, 25, 10.198], abs=1e-3)


def test_the_notes_tell_what_was_skipped_cut_and_left_out():
    scorer = {"tokenizer": "words", "left_out": "METEOR and SPICE are left out: why."}
    result = CellResult({}, 0, "test", FEATURES["big"], {}, {}, {"beam": 3}, scorer)
    data = {"dir": "photos", "images": {"test": 9}, "captions": {"train": 200}, "captions_cut": 5}
    data |= {"left_out": {"missing or unreadable": 3}, "max_caption_words": 60}
    assert notes_on([(Cell("big", "nic", 0), result)], data)[2:6] == [
        "Beam 3; seed 0; tokenizer: words.",
        "METEOR and SPICE are left out: why.",
        "Images skipped as missing or unreadable: 3.",
        "Training captions cut at 60 words: 5 (2.5%).",
    ]


def test_a_file_name_in_a_csv_is_no_formula():
    table = pd.DataFrame({"weights": ["=1+1.pth", "a.pth"], "change": [-1.5, None]})
    assert as_csv(table) == "weights,change\n'=1+1.pth,-1.5\na.pth,\n"
