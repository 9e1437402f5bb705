import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from captionbench.choosing import predictability
from captionbench.choosing.predictability import (
    FOLDS,
    kernel_of,
    ridge_fit,
    summary_of,
    word_targets,
)
from captionbench.core.errors import UserError


def photos(seed, count, noises):
    """Targets, and the regions of encoders that see their causes through so much noise."""
    random = np.random.default_rng(seed)
    causes = random.normal(size=(count, 5))
    fixed = np.random.default_rng(0)
    targets = causes @ fixed.normal(size=(5, 30)) + 2 * random.normal(size=(count, 30))
    seen = (causes @ fixed.normal(size=(5, 24)))[:, None]
    return targets, [seen + noise * random.normal(size=(count, 4, 24)) for noise in noises]


def fit_of(regions, targets):
    return ridge_fit(kernel_of(summary_of(regions)), targets)


def by_refitting(kernel, targets, penalty):
    errors = np.zeros(2)
    for photo in range(len(targets)):
        others = np.arange(len(targets)) != photo
        ones = np.ones((others.sum(), 1))
        inner = kernel[np.ix_(others, others)] + penalty * np.eye(others.sum())
        wanted = np.vstack([targets[others], np.zeros(targets.shape[1])])
        weights = np.linalg.solve(np.block([[inner, ones], [ones.T, np.zeros((1, 1))]]), wanted)
        guesses = np.append(kernel[photo, others], 1) @ weights, targets[others].mean(axis=0)
        errors += [((targets[photo] - guess) ** 2).sum() for guess in guesses]
    return 100 * (1 - errors[0] / errors[1])


@pytest.mark.parametrize("count", [12, 45])
def test_the_closed_form_is_what_fitting_without_each_photo_gives(count, monkeypatch):
    monkeypatch.setattr(predictability, "PENALTIES", [0.3])
    targets, (regions,) = photos(1, count, [2])
    kernel = kernel_of(summary_of(regions))
    fit = ridge_fit(kernel, targets)
    assert fit.score == pytest.approx(by_refitting(kernel, targets, 0.3))
    kept = np.arange(count) % FOLDS != 3
    assert fit.without[3] == pytest.approx(
        by_refitting(kernel[np.ix_(kept, kept)], targets[kept], 0.3)
    )


def test_intervals_cover_and_equal_encoders_are_seldom_told_apart():
    samples = (photos(seed, 80, [3, 3, 14]) for seed in range(100))
    fits = [[fit_of(regions, targets) for regions in each] for targets, each in samples]
    mean = np.mean([first.score for first, _, _ in fits])
    assert sum(abs(first.score - mean) <= first.margin for first, _, _ in fits) >= 88
    assert sum(a.beats(b) or b.beats(a) for a, b, _ in fits) <= 10
    assert sum(a.beats(noisy) for a, _, noisy in fits) >= 90


@pytest.mark.parametrize("features", [np.zeros, np.random.default_rng(0).random])
def test_features_that_know_nothing_score_about_nothing(features):
    fit = fit_of(features((100, 4, 24)), photos(2, 100, [])[0])
    assert fit.score == pytest.approx(0, abs=1)
    assert not fit.beats(fit)


def test_a_regions_own_scale_and_offset_count_for_nothing():
    targets, (regions,) = photos(0, 60, [2])
    scale, offset = np.random.default_rng(1).uniform(0.1, 30, (2, 60, 4, 1))
    moved = fit_of(scale * regions + offset, targets)
    assert moved.score == pytest.approx(fit_of(regions, targets).score, abs=1e-2)
    assert moved.score > 20


@given(st.integers(0, 1000), st.floats(0.01, 100))
def test_the_score_depends_on_no_order_of_photos_and_no_scale_of_features(seed, scale):
    targets, (regions,) = photos(seed, 30, [2])
    order = np.random.default_rng(seed).permutation(30)
    moved = fit_of(scale * regions[order], targets[order])
    assert moved.score == pytest.approx(fit_of(regions, targets).score, abs=1e-2)


def test_targets_leave_out_rare_words_and_those_of_every_photo():
    words = [["a", "犬", "犬"], ["a", "犬", "cat"], ["a", "犬", "cat", "rare"], ["a", "cat"]]
    half = 0.5**0.5
    np.testing.assert_allclose(word_targets(words), [[0, 1], [half, half], [half, half], [1, 0]])
    with pytest.raises(UserError, match="nothing to predict"):
        word_targets([["a", str(number)] for number in range(20)])
