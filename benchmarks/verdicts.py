"""How often the headline names a false winner, and how often it finds a true one.

Each trial fills a table from a pool of runs, picks on validation photos and judges on test photos,
as a report does. The pool is simulated, or trained on a project's cached features.
"""

import argparse
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from captionbench.core.errors import exit_on_user_error
from captionbench.scoring.significance import resample
from captionbench.scoring.totals import mean_statistics
from captionbench.scoring.verdict import verdict_on

PHOTOS, COPIES, SEEDS = (10, 50, 1000), (2, 5, 10), 3
RUNS, BETTER_RUNS = 45, 12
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
    """`alarms` counts any claim that two copies differ, and `found` a win over every other row."""

    alarms: float
    found: float
    covered: float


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


def rates(pool: Pool, photos: int, copies: int, trials: int, seeds: int = SEEDS) -> Rates:
    random, truth = np.random.default_rng(0), 100 * pool.copies[1].mean()
    alarms = found = covered = 0.0
    for _ in range(trials):
        drawn = random.integers(pool.copies.shape[2], size=photos)
        runs = random.permutation(pool.copies.shape[1])[: copies * seeds]
        table = pool.copies[:, runs[:, None], drawn].reshape(2, copies, seeds, photos)
        for is_fair in (True, False):
            if not is_fair:
                runs = random.permutation(pool.better.shape[1])[:seeds]
                table[:, 0] = pool.better[:, runs[:, None], drawn]
            rows = {n: list(map(mean_statistics, own)) for n, own in enumerate(table[1])}
            scored = resample("cider", rows, resamples=400 if is_fair else 1)
            verdict = verdict_on(scored, int(table[0].mean(axis=(1, 2)).argmax()))
            assert verdict
            if is_fair:
                alarms += bool(verdict.better or verdict.worse)
                covered += np.mean(
                    [e.low <= truth <= e.high for e in scored.estimates(rows).values()]
                )
            else:
                found += verdict.pick == 0 and not (verdict.better or verdict.level)
    return Rates(alarms / trials, found / trials, covered / trials)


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
    print(f"{pool}\n\n| Photos | Rows | False alarms | True winner found | Intervals that hold |")
    print("|---:|---:|---:|---:|---:|")
    for photos in PHOTOS:
        for copies in COPIES:
            own = rates(pool, photos, copies, options.trials)
            shares = f"{own.alarms:.1%} | {own.found:.0%} | {own.covered:.0%}"
            print(f"| {photos:,} | {copies} | {shares} |", flush=True)


if __name__ == "__main__":
    with exit_on_user_error():
        main()
