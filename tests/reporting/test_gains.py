"""Self-critical rows and ensembles in the analysis."""

from dataclasses import replace

import numpy as np
import pytest

from captionbench.reporting.analysis import analyse
from captionbench.reporting.answer import settled
from captionbench.reporting.comparison import Cell
from captionbench.reporting.judging import Judge
from captionbench.reporting.latex import comparison_latex
from captionbench.reporting.wording import finding, gain_sentences
from captionbench.scoring.lines import Lines
from captionbench.scoring.results import CellResult, Statistics
from captionbench.scoring.totals import mean_statistics

MEMBERS = [{"encoder": e, "decoder": "nic", "seed": 0, "weight": 0.5} for e in ("a", "b")]
# Each row's validation and test CIDEr, model and training. On test, `a` is the better member.
ROWS = {
    ("a", "short"): (30, 30, {}, {"epochs": 2}),
    ("a", "nic"): (40, 52, {}, {"epochs": 6}),
    ("a", "tuned"): (55, 58, {}, {"epochs": 6, "self_critical": {}}),
    ("b", "nic"): (50, 50, {}, {"epochs": 6}),
    ("b", "lone"): (51, 51, {}, {"epochs": 9, "self_critical": {}}),
    ("both", "ensemble"): (60, 50.2, {"members": MEMBERS, "fitted": True}, {}),
}


@pytest.fixture(scope="module")
def analysis():
    random, ids = np.random.default_rng(0), list(map(str, range(400)))
    results, statistics = {}, {}
    for row, (val, test, model, training) in ROWS.items():
        noise, scores = random.uniform(-0.2, 0.2, 400), {"val_cider": val, "cider": test}
        record = {"weights": "v1", "parameters": 1000, "top5_error": None}
        cell, scorer = Cell(*row, 0), {"tokenizer": "ptb"}
        results[cell] = CellResult(scores, 1, "test", record, model, training, {}, scorer)
        rows = {key: mean_statistics(noise - noise.mean() + s / 100) for key, s in scores.items()}
        statistics[cell] = Statistics(ids, rows, ids)
    return analyse(results, statistics, Lines("", {"constant": statistics[cell]}), Judge())


def test_a_gain_is_over_the_rows_own_first_phase_or_its_best_member_on_validation(analysis):
    tuned, both = analysis.gains
    assert (tuned.decoder, tuned.over_encoder, tuned.over_decoder) == ("tuned", "a", "nic")
    assert (tuned.points, both.points) == pytest.approx((6, 0.2))
    assert tuned.low > 0 > both.low
    assert tuned.p < 0.001 < 0.5 < both.p
    assert gain_sentences([both], analysis.rows, "CIDEr")[0].startswith(
        "On the test split, the ensemble both scores +0.2 CIDEr against its best member on "
        "validation, b with nic"
    )


def test_a_gain_of_nearly_nothing_has_no_minus_sign(analysis):
    gain = replace(analysis.gains[0], points=-0.01, low=-0.04, high=0.3)
    assert (
        "+0.0 CIDEr against its first phase, nic (95% interval 0.0 to 0.3"
        in gain_sentences([gain], analysis.rows, "CIDEr")[0]
    )


def test_the_answer_is_a_single_model_and_says_that_it_is_tuned_to_the_metric(analysis):
    assert analysis.choice == ("a", "tuned")
    assert settled(replace(analysis, folds=5), {}).startswith(
        "It clearly beats every other single model"
    )
    assert "55.0 CIDEr, the measure that it was tuned for" in finding(analysis)
    latex = comparison_latex(analysis, [], [])
    assert latex.count("a (self-critical) &") == 1
    assert latex.count("trained on CIDEr itself") == 2
