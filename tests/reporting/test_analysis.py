import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from captionbench.reporting.analysis import analyse
from captionbench.reporting.comparison import Cell
from captionbench.reporting.page.diversity import Diversity, diversity_of
from captionbench.reporting.page.gallery import agreement
from captionbench.reporting.plots import PARAMETERS, SPEED, pareto_front
from captionbench.reporting.wording import answer
from captionbench.scoring.correlation import rank_correlation
from captionbench.scoring.lines import Lines
from captionbench.scoring.results import CellResult, Statistics
from captionbench.scoring.totals import mean_statistics
from reports import write_toy_report

# One process makes their slow fixtures.
pytestmark = pytest.mark.xdist_group("analysis")

# On test, `huge` is far ahead, which must not sway the choice.
ENCODERS = {
    "tiny": (1, 30, 30),
    "small": (5, 49.7, 48),
    "a_b": (25, 50, 50),
    "huge": (90, 40, 60),
    "vast": (200, 41, 59.8),
}


@pytest.fixture(scope="module")
def metrics(tmp_path_factory):
    return write_toy_report(
        tmp_path_factory.mktemp("report"), ENCODERS, seeds=(0, 2), text="50% {dog}"
    )


def analysed(values, sizes=None, groups=None):
    """From each encoder's CIDEr by image."""
    results, statistics = {}, {}
    for encoder, own in values.items():
        cell, ids = Cell(encoder, "nic", 0), list(map(str, range(len(own))))
        scores = dict.fromkeys(["cider", "val_cider"], 100 * own.mean())
        record = {"weights": "v1", "parameters": (sizes or {}).get(encoder), "top5_error": None}
        results[cell] = CellResult(scores, 1, "test", record, {}, {}, {}, {"tokenizer": "ptb"})
        statistics[cell] = Statistics(ids, dict.fromkeys(scores, mean_statistics(own)), ids)
    return analyse(results, statistics, Lines("", {"constant": statistics[cell]}), groups or {})


def test_the_answer_is_chosen_on_validation(metrics):
    choice = json.loads((metrics / "analysis.json").read_text())["choice"]
    assert (choice["encoder"], choice["decoder"], choice["smallest"]) == (
        "a_b",
        "attention",
        "small",
    )
    assert (choice["level_encoders"], choice["level_decoders"]) == (["small"], [])
    assert choice["rival"]["on_validation"]["points"] == 0.3
    assert choice["rival"]["on_test"]["points"] == 2
    assert 0.5 < choice["share_first"] < 0.9
    assert (
        (metrics / "comparison.md")
        .read_text()
        .splitlines()[2]
        .startswith(
            "a_b with attention is best on validation (CIDEr 56.0), and the smallest encoder "
            "that is not measurably worse is small, 0.3 points behind (p = "
        )
    )


@pytest.mark.parametrize(
    ("behind", "sizes", "words"),
    [
        (0.2, {"a": 9, "b": 1}, "every other encoder is measurably worse: the nearest, b, is 20.0"),
        (
            0.001,
            {"a": 1, "b": 9},
            "smallest of the leading encoders; the runner-up, b, is 0.1 points",
        ),
        (0.001, {"b": 9}, "(CIDEr 65.0); the runner-up, b"),
    ],
)
def test_the_answer_when_no_smaller_encoder_will_do(behind, sizes, words):
    best = np.linspace(0.3, 1, 100)
    assert words in answer(analysed({"a": best, "b": best[::-1] - behind}, sizes))


def test_the_csv_has_intervals_tests_and_the_spread_over_seeds(metrics):
    table = pd.read_csv(metrics / "comparison.csv").set_index(["decoder", "encoder"])
    nic = table.loc["nic"]
    # Of a difficulty that the seeds share, and noise that they halve; each has variance 75.
    margin = 1.96 * ((75 + 75 / 2) / 200) ** 0.5
    assert (nic["cider_high"] - nic["cider_low"]).mean() == pytest.approx(2 * margin, rel=0.1)
    assert list(nic.index[nic["cider_p"] >= 0.05]) == ["huge", "vast"]
    assert (nic["cider_p_decoders"] < 0.001).all()
    assert set(nic["cider_sd"]) == {1.414}
    assert list(json.loads((metrics / "scores.json").read_text())["nic"]) == [
        "rouge_l",
        "cider",
        "val_cider",
    ]


def test_the_tables_mark_what_cannot_be_told_from_the_best(metrics):
    text = (metrics / "comparison.md").read_text()
    rows = [line.replace(" ", "").split("|") for line in text.splitlines() if line[:1] == "|"]
    assert [row[4] for row in rows[2:7]] == ["31.0", "49.0", "51.0", "**61.0**", "†60.8"]
    assert "Rank correlation of CIDEr with parameters, over 5 encoders: 0.90" in text
    assert "with ImageNet error, over 5 encoders: -0.90" in text
    assert rows[-1][1:4] == ["Oneconstantcaption", "20.0", "5.0"]


def test_grouped_images_are_drawn_together():
    values = {"a": np.repeat(np.linspace(0, 1, 50), 4)}
    apart, together = (
        analysed(values),
        analysed(values, groups={str(n): str(n // 4) for n in range(200)}),
    )
    widths = [(one.table["cider_high"] - one.table["cider_low"])[0] for one in (apart, together)]
    assert widths[1] / widths[0] == pytest.approx(2, rel=0.07)
    assert (together.images, together.units) == (200, 50)


def test_few_encoders_get_no_correlation_and_a_lost_cause_a_warning(tmp_path, capsys):
    metrics = write_toy_report(tmp_path, {"a": (1, 9, 9), "b": (None, 8, 8)}, ["nic"], constant=10)
    assert "No model beats one constant caption" in capsys.readouterr().err
    assert "No model beats" in (metrics / "comparison.md").read_text()
    assert json.loads((metrics / "analysis.json").read_text())["correlations"] == {}
    assert "cider_sd" not in (metrics / "comparison.csv").read_text()


def test_rank_correlation_is_spearmans():
    first, second = [1, 2, 2, 4, 7, 9], [3, 1, 5, 5, 8, 6]
    expected = pd.Series(first).rank().corr(pd.Series(second).rank())
    assert rank_correlation(first, second).rho == pytest.approx(expected)
    perfect = rank_correlation(range(5), range(5))
    assert (perfect.rho, perfect.high, perfect.p) == pytest.approx((1, 1, 2 / 120))
    assert perfect.low < 0.5
    assert rank_correlation(range(4), range(4)) is None
    assert rank_correlation(range(6), [1] * 6) is None


@pytest.mark.parametrize(("points", "pearson"), [(6, 0), (27, 0), (27, 0.7)])
def test_a_correlations_interval_holds_the_truth_about_95_times_in_100(
    points, pearson, monkeypatch
):
    monkeypatch.setattr("captionbench.scoring.correlation.RANDOM_ORDERS", 1)
    random, truth = np.random.default_rng(0), 6 / np.pi * np.arcsin(pearson / 2)
    samples = random.multivariate_normal([0, 0], [[1, pearson], [pearson, 1]], (1000, points))
    found = [rank_correlation(*sample.T) for sample in samples]
    assert 0.93 <= np.mean([one.low <= truth <= one.high for one in found]) <= 0.98


def test_the_pareto_front():
    rows = pd.DataFrame({"encoder_params": [3, 1, 2, 2, None], "cider": [5, 1, 4, 6, 9]})
    assert list(pareto_front(rows, PARAMETERS).index) == [1, 3]
    assert list(pareto_front(rows.assign(speed=[9, 1, 2, 3, 1]), SPEED).index) == [0, 3, 4]


def test_diversity_and_agreement():
    captions = [("a", "dog"), ("a", "dog"), ("a", "red", "cat"), ("hen",)]
    assert diversity_of(captions, {("hen",), ("fox",)}) == Diversity(0.75, 0.25, 5, 2)
    assert agreement(captions[:3]) == pytest.approx((1 + 1 / 4 + 1 / 4) / 3)


def test_the_files_for_papers(metrics):
    names = {file.name for file in (metrics / "paper").iterdir()}
    plots = {
        f"{n}.{kind}" for n in ("parameters", "imagenet_error", "speed") for kind in ("pdf", "svg")
    }
    assert names == {"tables.tex", *plots}
    assert b"/Type3" not in (metrics / "paper/speed.pdf").read_bytes()
    assert "<image" not in (metrics / "paper/speed.svg").read_text()
    tables = (metrics / "paper/tables.tex").read_text()
    assert r"a\_b & 25.0 & \textbf{45.0} & 51.0\,{\scriptsize$\pm$1." in tables
    assert r"\underline{60.8}" in tables


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with booktabs")
def test_latex_sets_the_tables(metrics):
    document = r"\documentclass{article}\usepackage{booktabs}"
    document += r"\begin{document}\input{paper/tables}\end{document}"
    (metrics / "trial.tex").write_text(document)
    subprocess.run(
        ["pdflatex", "-halt-on-error", "trial"], cwd=metrics, check=True, capture_output=True
    )
    assert "Overfull" not in (metrics / "trial.log").read_text()
