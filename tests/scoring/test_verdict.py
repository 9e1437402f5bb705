"""Tests over photos and seeds, on simulated scores."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from benchmarks.verdicts import rates, simulated_pool
from captionbench.scoring.significance import estimate, resample
from captionbench.scoring.totals import mean_statistics
from captionbench.scoring.uncertainty import holm
from captionbench.scoring.verdict import verdict_on


def table(**systems):
    runs = {name: list(map(mean_statistics, np.atleast_2d(own))) for name, own in systems.items()}
    return resample("cider", runs, resamples=200)


@pytest.mark.parametrize(("photos", "copies"), [(10, 2), (50, 5), (300, 2), (300, 5)])
def test_copies_of_one_configuration_seldom_get_a_winner_and_a_better_one_does(photos, copies):
    found = rates(simulated_pool(seed_sd=3, gap=40, runs=200, photos=2000), photos, copies, 200)
    assert found.alarms <= 0.07
    assert found.covered >= 0.9
    assert photos < 300 or found.found > 0.9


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


def test_where_seeds_are_the_doubt_more_photos_do_not_help():
    runs = np.random.default_rng(0).normal(0, 0.02, (2, 3, 500)) + np.array([[0], [0.03], [0.06]])
    needs = verdict_on(table(a=runs[0] + 0.03, b=runs[1]), "a").needs
    assert needs.units is None
    assert 15 <= needs.seeds <= 19  # A t-test needs 17 for a gap of one standard deviation.
