"""How often the headline names a false winner, and how often it finds a true one.

Each trial fills a table from a pool of runs, and then does what a run does by default: it adds
seeds, picks on validation photos and judges on test photos. The pool is simulated, or trained on a
project's cached features.
"""

import argparse
from dataclasses import dataclass
from itertools import combinations, islice
from pathlib import Path

import numpy as np

from captionbench.core.errors import exit_on_user_error
from captionbench.scoring.further_seeds import RUNS_TO_SETTLE, runs_wanted
from captionbench.scoring.significance import LEVEL, Resampled, resample
from captionbench.scoring.totals import mean_statistics
from captionbench.scoring.verdict import tested_for

PHOTOS, ROWS, FOLDS = (10, 50, 1000), (2, 5, 10), 5
RUNS, BETTER_RUNS = 50, 12
TRAINED_ON, BETTER_TRAINED_ON, EPOCH_CHOSEN_ON = 300, 1200, 50


@dataclass(frozen=True)
class Pool:
    """Each is (validation and test, runs, photos) of CIDEr. `copies` are of one configuration."""

    copies: np.ndarray
    better: np.ndarray

    def __str__(self) -> str:
        scores = 100 * self.copies[1].mean(axis=1)
        return (
            f"The copies score {scores.mean():.1f}, with a seed SD of {scores.std(ddof=1):.1f}. "
            f"The better configuration scores {100 * self.better[1].mean():.1f}."
        )


@dataclass(frozen=True)
class Rates:
    """`alarms` counts any claim that the pick and a copy differ, and `in_table` that any two do.

    `found` counts a true win over every other row. `runs` is the mean for a row of copies.
    """

    alarms: float
    in_table: float
    found: float
    covered: float
    runs: float


def simulated_pool(seed_sd: float, gap: float, runs: int = 600, photos: int = 3000) -> Pool:
    """Like CIDEr: a mean of 60, a long tail, and photos that all runs find hard."""
    random = np.random.default_rng(0)
    ease = random.gamma(1.5, 0.4, (2, 1, photos))

    def configuration(score: float) -> np.ndarray:
        own = score + seed_sd * random.normal(size=(runs, 1))
        return ease * own / 60 * random.gamma(3, 1 / 3, (2, runs, photos))

    return Pool(configuration(60), configuration(60 + gap))


def trained_pool(prepared: Path, features: Path) -> Pool:
    """Small `nic` models. The better ones see four times the photos."""
    from captionbench.datasets.prepared import read_captions
    from captionbench.datasets.subset import shuffled
    from captionbench.datasets.vocabulary import build_vocabulary
    from captionbench.decoders.settings import CaptionSettings, ModelSettings
    from captionbench.features.cache import FeatureCache
    from captionbench.scoring.scorer import Scorer
    from captionbench.training.loop import TrainingData, train_decoder
    from captionbench.training.settings import TrainSettings

    train, *held_out = (read_captions(prepared / f"{s}.json") for s in ("train", "val", "test"))
    cache, order = FeatureCache(features), shuffled(train)

    def runs(count: int, photos: int, scorer: Scorer) -> np.ndarray:
        pairs = ((image, train[image]) for image in order)
        val, own = dict(islice(pairs, EPOCH_CHOSEN_ON)), dict(islice(pairs, photos))
        vocabulary = build_vocabulary(text for texts in own.values() for text in texts)
        data, found = TrainingData(cache, vocabulary, own, val), []
        for seed in range(count):
            settings = ModelSettings(hidden_size=64), TrainSettings(epochs=6, batch_images=16)
            model, _ = train_decoder("nic", data, *settings, seed)
            for references in held_out:
                inputs = model.read_features(cache, list(references))
                texts = dict(
                    zip(references, model.caption(inputs, CaptionSettings(1)), strict=True)
                )
                scores = scorer.score(references, texts, statistics=True)
                found.append(scores.statistics["cider"][:, 0])
        shortest = min(map(len, found))
        return np.array([own[:shortest] for own in found]).reshape(count, 2, -1).swapaxes(0, 1)

    with Scorer(metrics="cider") as scorer:
        return Pool(runs(RUNS, TRAINED_ON, scorer), runs(BETTER_RUNS, BETTER_TRAINED_ON, scorer))


def by_seeds(table: np.ndarray) -> tuple[Resampled[int], int]:
    """The test photos' figures, and the pick. `table` is (splits, rows, seeds, photos)."""
    runs = dict.fromkeys(range(table.shape[1]), 1)

    def scored(split: int, resamples: int) -> Resampled[int]:
        rows = {n: list(map(mean_statistics, table[split, n, : runs[n]])) for n in runs}
        return resample("cider", rows, resamples=resamples, trained=runs)

    while wanted := runs_wanted(validation := scored(0, 1), runs):
        runs |= wanted
    pick = validation.ranked(runs)[0]
    return tested_for(scored(1, 400), pick, "other photos"), pick


def by_folds(table: np.ndarray) -> tuple[Resampled[int], int]:
    """Each seed is a fold. The pick is made on half of the very same scores, as a worst case."""
    photos = np.arange(table.shape[3])
    scores = table[1][:, photos % FOLDS, photos]
    rows = {n: [mean_statistics(own)] for n, own in enumerate(scores)}
    scored = resample("cider", rows, resamples=400, trained=rows, folds=list(photos % FOLDS))
    pick = int(scores[:, : len(photos) // 2].mean(axis=1).argmax())
    return tested_for(scored, pick, "some of these photos"), pick


def rates(pool: Pool, photos: int, rows: int, trials: int, has_folds: bool = False) -> Rates:
    random, truth = np.random.default_rng(1), 100 * pool.copies[1].mean()
    judged, seeds = (by_folds, FOLDS) if has_folds else (by_seeds, RUNS_TO_SETTLE)
    outcomes = []
    for _ in range(trials):
        drawn = random.integers(pool.copies.shape[2], size=photos)
        runs = random.permutation(pool.copies.shape[1])[: rows * seeds]
        table = pool.copies[:, runs[:, None], drawn].reshape(2, rows, seeds, photos)
        copies, pick = judged(table)
        claims = [pair for pair in combinations(range(rows), 2) if copies.p(*pair) < LEVEL]
        table[:, 0] = pool.better[:, random.permutation(pool.better.shape[1])[:seeds, None], drawn]
        with_a_winner, winner = judged(table)
        outcomes.append(
            [
                any(pick in pair for pair in claims),
                bool(claims),
                winner == 0 and all(with_a_winner.beats(0, n) for n in range(1, rows)),
                np.mean([low <= truth <= high for low, high in map(copies.interval, range(rows))]),
                np.mean([len(own) for own in copies.shares.values()]),
            ]
        )
    return Rates(*np.array(outcomes).mean(axis=0).tolist())


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.verdicts", description=__doc__)
    parser.add_argument("--trained", nargs=2, type=Path, metavar=("PREPARED", "FEATURES"))
    parser.add_argument("--seed-sd", type=float, default=2, help="of the simulated runs")
    parser.add_argument("--gap", type=float, default=20, help="of the better simulated runs")
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    pool = (
        trained_pool(*options.trained)
        if options.trained
        else simulated_pool(options.seed_sd, options.gap)
    )
    print(
        f"{pool}\n\n| Photos | Rows | False headline | False in the table | Winner found ", end=""
    )
    print("| Intervals that hold | Runs a row |\n" + "|---:" * 7 + "|")
    for photos, has_folds in [*((count, False) for count in PHOTOS), (50, True), (400, True)]:
        for rows in ROWS:
            own = rates(pool, photos, rows, options.trials, has_folds)
            shares = f"{own.alarms:.1%} | {own.in_table:.1%} | {own.found:.0%} | {own.covered:.0%}"
            kind = " in folds" if has_folds else ""
            print(f"| {photos:,}{kind} | {rows} | {shares} | {own.runs:.1f} |", flush=True)


if __name__ == "__main__":
    with exit_on_user_error():
        main()
