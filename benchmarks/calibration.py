"""How often the 95% intervals hold the truth, and how often equal systems are called different.

Test sets are drawn from a pool of scored captions, whose own score is then the truth.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from captionbench.core.errors import exit_on_user_error
from captionbench.scoring.coco_files import read_references
from captionbench.scoring.scorer import Scorer
from captionbench.scoring.significance import estimate
from captionbench.scoring.totals import score_of


def simulate(
    key: str, pool: np.ndarray, images: int, systems: int, trials: int, resamples: int = 1000
) -> tuple[float, float]:
    """The coverage, and the share of trials in which any system is called worse than the best.

    `pool` is (images, captions, statistics). Every system picks one of an image's captions by
    chance, so they are equal, and find the same images hard.
    """
    random = np.random.default_rng(0)
    truth = float(score_of(key, pool.sum(axis=(0, 1))))
    covered = different = 0.0
    for trial in range(trials):
        drawn = random.integers(len(pool), size=images)
        picks = random.integers(pool.shape[1], size=(systems, images))
        rows = {str(system): pool[drawn, pick] for system, pick in enumerate(picks)}
        found = estimate(key, rows, resamples=resamples, seed=trial).values()
        covered += sum(one.low <= truth <= one.high for one in found) / systems
        different += any(one.is_worse for one in found)
    return covered / trials, different / trials


def human_pools(references: Mapping[str, list[str]]) -> dict[str, np.ndarray]:
    """Two of each image's captions, both scored against its others."""
    usable = {image: texts for image, texts in references.items() if len(texts) > 2}
    others = {image: texts[2:] for image, texts in usable.items()}
    with Scorer(spice="none") as scorer:
        both = [
            scorer.score(others, {i: texts[n] for i, texts in usable.items()}, True).statistics
            for n in range(2)
        ]
    return {key: np.stack([rows[key] for rows in both], axis=1) for key in both[0]}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("references", type=Path, help="with three or more captions an image")
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    pools = human_pools(read_references(options.references).captions)
    print("| Metric | Images | Systems | Covered | Called different |\n|---|---:|---:|---:|---:|")
    settings = [("cider", 30, 2), ("cider", 100, 2), ("cider", 1000, 2), ("cider", 1000, 27)]
    for key, images, systems in [*settings, ("bleu4", 1000, 2), ("meteor", 1000, 2)]:
        if key in pools:
            covered, different = simulate(key, pools[key], images, systems, options.trials)
            print(
                f"| {key} | {images:,} | {systems} | {covered:.1%} | {different:.1%} |", flush=True
            )


if __name__ == "__main__":
    with exit_on_user_error():
        main()
