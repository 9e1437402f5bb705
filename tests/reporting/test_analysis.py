import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from captionbench.reporting.charts import IMAGENET_ERROR, PARAMETERS, SPEED, score_chart
from captionbench.reporting.page.gallery import agreement
from captionbench.reporting.rows import Row
from captionbench.reporting.wording import doubts, finding, limits, slice_sentence
from captionbench.scoring.correlation import rank_correlation
from reports import analysed, near, table_rows, write_toy_report

# One process makes their slow fixtures.
pytestmark = [pytest.mark.xdist_group("analysis"), pytest.mark.renders_plots]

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


def test_the_answer_is_chosen_on_validation(metrics):
    choice = json.loads((metrics / "analysis.json").read_text())["choice"]
    assert choice == {"encoder": "a_b", "decoder": "attention"}
    headline, _, settled = (metrics / "comparison.md").read_text().splitlines()[2:5]
    assert headline == "The model to use is a_b with attention, but it is no clear winner."
    assert settled.startswith("On the test photos huge with attention did clearly better")


def test_the_figures_behind_the_answer_and_its_limits():
    analysis = analysed({"a": near(60, 0)[:50], "b": near(58, 1)[:50]})
    assert finding(analysis).startswith("a with nic was chosen for its 58.7 CIDEr on 50 validation")
    assert "which can be chance (p = " in finding(analysis)
    assert "the verdict is about these trained models" in limits(analysis)
    assert re.search(
        r"can reliably show is [\d.]+ points\..* take about [\d,]+ test", limits(analysis)
    )
    assert "rests on only 50 validation photos" in doubts(analysis)[-1]
    few = analysed({"a": near(90, 0)[:4], "b": near(30, 1)[:4]})
    assert few.verdict.level
    assert "4 photos are too few to show any gap" in limits(few)


def test_slices_tell_where_the_winner_changes():
    kinds = {str(n): "sea" if n < 30 else "rare" if n < 32 else "land" for n in range(100)}
    values = {"a": near(60, 0), "b": near(40, 1) + 0.5 * (np.arange(100) < 30)}
    halves = {str(n): str(n % 2) for n in range(100)}
    slices = analysed(values, labels={"kind": kinds, "half": halves}).slices
    land, sea, rare = slices["kind"]
    assert (land.images, land.p, land.scores[0].row.encoder, rare.scores) == (68, None, "a", [])
    assert sea.scores[0].low < 100 * values["b"][:30].mean() == pytest.approx(sea.scores[0].score)
    chosen = Row("a", "nic")
    assert slice_sentence("kind", slices["kind"], chosen) == (
        "The winner changes with kind: b with nic is better on sea (p < 0.001)."
    )
    assert "is better" not in slice_sentence("half", slices["half"], chosen)


def test_a_row_that_wins_every_slice_is_no_change_though_validation_passed_it_over():
    labels = {"half": {str(n): str(n % 2) for n in range(100)}}
    values = {"a": near(60, 0), "b": near(40, 1)}
    analysis = analysed(values, on_test={"b": near(95, 1)}, labels=labels)
    assert slice_sentence("half", analysis.slices["half"], analysis.leader) == (
        "b with nic leads on every value of half."
    )


def test_an_outside_row_does_not_vouch_for_the_trained_ones(tmp_path, capsys):
    write_toy_report(tmp_path, {"a": (1, 9, 9)}, ["nic"], constant=10, outside={"theirs": 90})
    assert "No trained model beats one constant caption" in capsys.readouterr().err


def test_the_pages_front_steps_up_only_for_a_clear_gain():
    scores = {"a": 40, "b": 41, "c": 60, "d": 59, "e": 30}
    values = {row: near(own, own) for row, own in scores.items()} | {"f": near(90, 0)}
    sizes = {row: size for size, row in enumerate(values, 1)}
    analysis = analysed(values, sizes, on_test={"f": near(61, 0)})
    (series,) = score_chart(analysis.table, PARAMETERS, "val_cider", "", analysis.beats).series
    assert [point.encoder for point in series.front] == ["a", "c"]
    assert [point.encoder for point in series.points if point.is_beaten] == ["e"]


def test_the_csv_has_intervals_tests_and_the_spread_over_seeds(metrics):
    table = pd.read_csv(metrics / "comparison.csv").set_index(["decoder", "encoder"])
    nic = table.loc["nic"]
    # Of a difficulty that the seeds share, and noise that they halve; each has variance 75.
    photos = (75 + 75 / 2) / 200
    # The seeds' scores have variance 2, some of it that noise. Ten rows give 5 degrees of freedom.
    variance = photos + (2 - 75 / 200) / 2
    margin = stats.t.ppf(0.975, variance**2 * 5) * variance**0.5
    assert (nic["cider_high"] - nic["cider_low"]).mean() == pytest.approx(2 * margin, rel=0.1)
    assert list(nic.index[nic["cider_p"] >= 0.05]) == ["huge", "vast"]
    assert nic["cider_p_decoders"].between(0.05, 0.5).all()  # 5 points, on two unsteady seeds
    assert (nic["cider_p_all"] < 0.05).sum() == 3
    assert set(nic["cider_sd"]) == {1.414}
    assert list(json.loads((metrics / "scores.json").read_text())["nic"]) == [
        "rouge_l",
        "cider",
        "val_cider",
    ]


def test_the_tables_mark_what_cannot_be_told_from_the_best(metrics):
    text = (metrics / "comparison.md").read_text()
    rows = table_rows(text)
    assert [row[3] for row in rows[1:6]] == ["31.0", "49.0", "51.0", "**61.0**", "†60.8"]
    assert "Rank correlation of CIDEr with parameters, over 5 encoders: 0.90" in text
    assert "with ImageNet error, over 5 encoders: -0.90" in text
    assert rows[-1][:3] == ["One constant caption", "20.0", "5.0"]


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
    values = {row: near(score, 0) for row, score in zip("abcde", [50, 10, 40, 60, 90], strict=True)}
    table = analysed(values, {"a": 3, "b": 1, "c": 2, "d": 2}).table.assign(speed=[9, 1, 2, 3, 1])
    by_size, by_speed = (score_chart(table, one, "cider", "") for one in (PARAMETERS, SPEED))
    assert [point.encoder for point in by_size.series[0].front] == ["b", "d"]
    assert [point.encoder for point in by_speed.series[0].front] == ["a", "d", "e"]
    assert (by_size.absent, by_speed.absent) == (["e"], [])


def test_imagenet_error_is_no_cost_and_so_has_no_front():
    values = {row: near(score, 0) for row, score in zip("abc", [10, 50, 30], strict=True)}
    table = analysed(values).table.assign(top5_error=[3, 6, 9])
    (series,) = score_chart(table, IMAGENET_ERROR, "cider", "").series
    assert (series.front, [point.is_beaten for point in series.points]) == ([], [False] * 3)


def test_agreement_is_the_mean_share_of_words_in_common():
    captions = [("a", "dog"), ("a", "dog"), ("a", "red", "cat")]
    assert agreement(captions) == pytest.approx((1 + 1 / 4 + 1 / 4) / 3)


def test_the_files_for_papers(metrics):
    names = {file.name for file in (metrics / "paper").iterdir()}
    plots = {
        f"{n}.{kind}" for n in ("parameters", "imagenet_error", "speed") for kind in ("pdf", "svg")
    }
    assert names == {"tables.tex", *plots}
    assert b"/Type3" not in (metrics / "paper/speed.pdf").read_bytes()
    assert "<image" not in (metrics / "paper/speed.svg").read_text()
    tables = (metrics / "paper/tables.tex").read_text()
    assert r"a\_b & 25.0 & \textbf{45.0} & 51.0\,{\scriptsize$\pm$2." in tables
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
