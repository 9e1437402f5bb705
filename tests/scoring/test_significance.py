import numpy as np
import pytest

from captionbench.scoring.lines import constant_caption, one_against_the_others
from captionbench.scoring.significance import estimate
from captionbench.scoring.totals import mean_statistics


def skewed(random, *shape):
    """Like CIDEr: never below zero, with a long tail."""
    return random.gamma(1.5, 0.4, shape)


@pytest.mark.parametrize("systems", [2, 8])
def test_intervals_cover_95_percent_and_equal_systems_differ_in_5(systems):
    random = np.random.default_rng(0)
    values = skewed(random, 3000, 1) * skewed(random, 3000, 6) ** 0.5
    covered = different = 0
    for trial in range(600):  # Each system picks one of an image's six captions by chance.
        drawn, picks = random.integers(3000, size=250), random.integers(6, size=(systems, 250))
        rows = {str(n): mean_statistics(values[drawn, own]) for n, own in enumerate(picks)}
        found = estimate("cider", rows, resamples=400, seed=trial).values()
        covered += np.mean([one.low <= 100 * values.mean() <= one.high for one in found]) / 600
        different += any(one.is_worse for one in found) / 600
    assert 0.93 <= covered <= 0.97
    assert 0.025 <= different <= 0.075


def test_pairing_finds_a_small_steady_gain_inside_overlapping_intervals():
    random = np.random.default_rng(0)
    base = skewed(random, 500)
    systems = {"old": base, "new": base + random.normal(0.02, 0.05, 500), "copy": base}
    found = estimate("cider", {name: mean_statistics(v) for name, v in systems.items()})
    assert found["new"].low < found["old"].score
    assert [one.is_worse for one in found.values()] == [True, False, True]
    assert found["new"].p == 1
    same = estimate("cider", {"a": mean_statistics(base), "b": mean_statistics(base)})
    assert [one.p for one in same.values()] == [1, 1]


def test_copies_in_a_group_are_no_more_evidence_than_one_image():
    once = mean_statistics(skewed(np.random.default_rng(0), 100))
    nine_times, groups = np.repeat(once, 9, axis=0), np.repeat(np.arange(100), 9).tolist()
    alone, grouped = (
        estimate("cider", {"a": once})["a"],
        estimate("cider", {"a": nine_times}, groups)["a"],
    )
    assert (grouped.low, grouped.high) == pytest.approx((alone.low, alone.high))
    apart = estimate("cider", {"a": nine_times})["a"]
    assert apart.high - apart.low == pytest.approx((alone.high - alone.low) / 3, rel=0.1)


def test_the_reference_lines():
    dogs = {f"dog{n}": ["a dog runs on the grass", f"pet{n} number{n}"] for n in range(4)}
    references = {**dogs, **{f"other{n}": [f"thing{n} lies there{n}"] for n in range(6)}}
    assert constant_caption(references) == "a dog runs on the grass"
    others, taken = one_against_the_others(references)
    assert {image: {taken[image], *others[image]} for image in taken} == {
        i: set(t) for i, t in dogs.items()
    }
    assert all(taken[image] not in texts for image, texts in others.items())
