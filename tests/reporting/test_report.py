import json

import pandas as pd
import pytest
from PIL import Image

from captionbench.reporting.comparison import Cell
from captionbench.reporting.markdown import as_text
from captionbench.reporting.notes import notes_on
from captionbench.reporting.plots import positions_on_axis
from captionbench.reporting.report import as_csv, write_report
from captionbench.scoring.results import CellResult
from captionbench.training.curves import Epoch, write_curve

FEATURES = {
    "big": {"weights": "big.v1", "parameters": 25_557_032, "top5_error": 5.4},
    "small": {"weights": "random", "parameters": 1_200_000, "top5_error": None},
}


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
    assert scores == {"nic": {"bleu4": 28.5, "cider": 51.5, "val_cider": 50.5}}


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
