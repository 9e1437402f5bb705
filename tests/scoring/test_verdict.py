"""Tests over photos and seeds, on simulated scores."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from benchmarks.verdicts import rates, simulated_pool
from captionbench.scoring import verdict
from captionbench.scoring.further_seeds import runs_wanted
from captionbench.scoring.significance import estimate, resample
from captionbench.scoring.totals import mean_statistics
from captionbench.scoring.uncertainty import holm
from captionbench.scoring.verdict import verdict_on


def table(**systems):
    runs = {name: list(map(mean_statistics, np.atleast_2d(own))) for name, own in systems.items()}
    return resample("cider", runs, resamples=200)


@pytest.mark.parametrize(
    ("photos", "copies", "has_folds"),
    [(10, 2, False), (50, 5, False), (300, 2, False), (300, 5, False), (300, 2, True)],
)
def test_copies_of_one_configuration_seldom_get_a_winner_and_a_better_one_does(
    photos, copies, has_folds
):
    pool = simulated_pool(seed_sd=3, gap=40, runs=200, photos=2000)
    found = rates(pool, photos, copies, 200, has_folds)
    assert found.in_table <= 0.07
    assert found.covered >= 0.9
    assert photos < 300 or found.found > 0.9


def test_a_true_winner_among_ten_is_found_on_fifty_photos():
    assert rates(simulated_pool(seed_sd=2, gap=20, runs=200), 50, 10, 80).found >= 0.6


@pytest.mark.parametrize("has_folds", [False, True])
def test_luck_in_training_that_dwarfs_that_of_the_photos_makes_no_winner(has_folds):
    pool = simulated_pool(seed_sd=15, gap=0, runs=200, photos=2000)
    assert rates(pool, 500, 2, 300, has_folds).alarms <= 0.06


def test_seeds_go_to_the_rows_that_are_still_in_the_race():
    random = np.random.default_rng(0)
    scores = {"best": 0.6, "second": 0.59, "near": 0.58, "far": 0.2}
    pool = {name: random.normal(score, 0.3, (4, 200)) for name, score in scores.items()}

    def spent(*names):
        runs = dict.fromkeys(names, 1)
        while True:
            rows = {name: list(map(mean_statistics, pool[name][: runs[name]])) for name in runs}
            if not (wanted := runs_wanted(resample("cider", rows, None, 1, 0, runs), runs)):
                return list(runs.values())
            runs |= wanted

    assert spent(*scores) == [4, 4, 4, 1]
    assert spent("best", "far") == [2, 4]
    assert spent("best") == [1]


def test_the_highest_of_two_gets_the_two_sided_p_and_a_pick_of_other_photos_less():
    a, b = np.random.default_rng(0).random((2, 200))
    scored, two_sided = table(a=a + 0.05, b=b), stats.ttest_rel(a + 0.05, b).pvalue
    assert verdict.tested_for(scored, "a", "these photos").p("a", "b") == pytest.approx(two_sided)
    assert verdict.tested_for(scored, "a", "other photos").p("a", "b") == pytest.approx(
        two_sided / 1.6
    )
    assert verdict.tested_for(scored, "b", "other photos").p("a", "b") == pytest.approx(
        two_sided / 0.4
    )


def test_the_interval_of_a_share_ends_at_100():
    rows = {"a": [mean_statistics(np.arange(30) > 0)]}
    assert resample("made_up", rows).interval("a")[1] == 100
    assert resample("cider", rows).interval("a")[1] > 100


@pytest.mark.parametrize("photos", [2, 5, 10])
def test_two_equal_models_on_a_handful_of_photos(photos):
    random = np.random.default_rng(0)
    values = random.gamma(1.5, 0.4, (600, 1, photos)) * random.gamma(3, 1 / 3, (600, 2, photos))
    assert np.mean([table(a=a, b=b).p("a", "b") < 0.05 for a, b in values]) <= 0.05


def test_with_few_differing_photos_p_is_that_of_swapping_them_in_every_way():
    gains = np.array([0.5, 0.52, 0.49, 0.51, 0.5, 0.48, -0.1])
    sums = [abs(np.dot(signs, gains)) for signs in product([1, -1], repeat=7)]
    exact = np.mean(np.array(sums) >= gains.sum() - 1e-12)
    better = np.concatenate([1 + gains, np.ones(5)])
    assert table(a=better, b=np.ones(12)).p("a", "b") == pytest.approx(exact) == 4 / 128


def test_with_one_seed_and_many_photos_p_is_the_paired_t_tests():
    a, b = np.random.default_rng(0).random((2, 200))
    assert table(a=a + 0.05, b=b).p("a", "b") == pytest.approx(stats.ttest_rel(a + 0.05, b).pvalue)


def test_holms_correction():
    assert holm(np.array([0.03, 0.01, 0.5, 0.011])) == pytest.approx([0.06, 0.04, 0.5, 0.04])


def test_a_lucky_seed_wins_as_a_model_but_not_as_a_configuration():
    random = np.random.default_rng(0)
    runs = random.random(500) + random.normal(0, 0.05, (6, 500))
    runs += np.array([0.06, 0, 0.01, -0.03, 0.03, -0.01])[:, None]
    assert table(a=runs[0], b=runs[3]).p("a", "b") < 0.001
    seeds = table(a=runs[:3], b=runs[3:])
    assert seeds.p("a", "b") > 0.2
    widths = [np.ptp(one.interval("a")) for one in (seeds, table(a=runs[:3].mean(axis=0)))]
    assert widths[0] > 1.5 * widths[1]


def test_one_image_or_one_group_gives_no_verdict():
    rows = {"a": mean_statistics([0.9, 0.8]), "b": mean_statistics([0.1, 0.2])}
    assert [found.p for found in estimate("cider", rows, ["same"] * 2).values()] == [1, 1]
    needs = verdict_on(table(a=[0.9, 0.8, 0.7], b=[0.1, 0.2, 0.1]), "a").needs
    assert (needs.smallest_gap, needs.units) == (None, 6)


def test_the_photos_said_to_be_needed_show_the_gap_four_times_in_five():
    random = np.random.default_rng(0)
    noise = random.normal(size=50)
    needs = verdict_on(table(a=0.04 + 0.3 * stats.zscore(noise), b=np.zeros(50)), "a").needs
    assert needs.seeds is None

    def share_shown(gap, photos):
        draws = random.normal(gap, 0.3, (300, photos))
        return np.mean([table(a=a, b=0 * a).beats("a", "b") for a in draws])

    assert share_shown(0.04, needs.units) == pytest.approx(0.8, abs=0.07)
    assert share_shown(needs.smallest_gap / 100, 50) == pytest.approx(0.8, abs=0.07)


def test_a_gap_that_only_the_correction_hides_needs_more_photos_than_there_are():
    noise = np.random.default_rng(0).normal(0, 0.3, (20, 100))
    rows = {str(n): own - own.mean() + (0.11 if n == 1 else 0) for n, own in enumerate(noise)}
    found = verdict_on(verdict.tested_for(table(**rows), "0", "other photos"), "0")
    assert (found.rival, found.better) == ("1", [])
    assert found.needs.units > 150


def test_where_seeds_are_the_doubt_more_photos_do_not_help():
    runs = np.random.default_rng(0).normal(0, 0.02, (2, 3, 500)) + np.array([[0], [0.03], [0.06]])
    needs = verdict_on(table(a=runs[0] + 0.03, b=runs[1]), "a").needs
    assert needs.units is None
    assert 15 <= needs.seeds <= 19  # A t-test needs 17 for a gap of one standard deviation.
