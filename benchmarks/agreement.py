"""How well each metric agrees with people's ratings of captions for Flickr8k's test photos.

The ratings are Hodosh, Young and Hockenmaier's (2013), and the protocol is Hessel et al.'s (2021).
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import kendalltau

from captionbench.core.errors import exit_on_user_error
from captionbench.datasets.folder import scan_folder
from captionbench.datasets.text_files import read_text
from captionbench.scoring.scorer import Scorer


class Rated(NamedTuple):
    photo: str
    caption: str
    references: list[str]
    ratings: list[float]


def rated_pairs(
    file: Path, captions: Mapping[str, str], ratings: int, with_own: bool
) -> Iterator[Rated]:
    """`captions` is by id. A photo's own caption is either not rated, or not a reference."""
    lines = [line.split() for line in read_text(file).splitlines()]
    rated = {(photo, captions[caption_id]) for photo, caption_id, *_ in lines if with_own}
    for photo, caption_id, *numbers in lines:
        own = (captions[f"{photo}#{number}"] for number in range(5))
        references = [text for text in own if (photo, text) not in rated]
        if captions[caption_id] not in references:
            yield Rated(photo, captions[caption_id], references, [*map(float, numbers[:ratings])])


def agreement(
    scorer: Scorer, pairs: Sequence[Rated], photos: Mapping[str, Path], variant: str
) -> dict[str, float]:
    """Kendall's tau × 100 by metric, with each rating as a row."""
    scores = scorer.score(
        {number: pair.references for number, pair in enumerate(pairs)},
        {number: pair.caption for number, pair in enumerate(pairs)},
        statistics=True,
        photos={number: photos[pair.photo] for number, pair in enumerate(pairs)},
    )
    ratings, taus = np.array([pair.ratings for pair in pairs]), {}
    for key in scores.corpus:
        values = np.repeat([own[key] for own in scores.per_image.values()], ratings.shape[1])
        taus[key] = 100 * float(kendalltau(values, ratings.ravel(), variant=variant).statistic)
    return taus


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.agreement", description=__doc__)
    parser.add_argument("data", type=Path, help="Flickr8k's photos and Flickr8k.token.txt")
    parser.add_argument("ratings", type=Path, help="the folder with ExpertAnnotations.txt")
    parser.add_argument("metrics", nargs="*", default=["auto"], help="as score.metrics")
    options = parser.parse_args()
    lines = read_text(next(options.data.rglob("Flickr8k.token.txt"))).splitlines()
    captions = {name: text for name, _, text in (line.partition("\t") for line in lines)}
    photos = {Path(path).name: options.data / path for path in scan_folder(options.data).images}
    with Scorer(metrics=options.metrics) as scorer:
        pairs = rated_pairs(options.ratings / "ExpertAnnotations.txt", captions, 3, with_own=False)
        expert = agreement(scorer, list(pairs), photos, "c")
        pairs = rated_pairs(options.ratings / "CrowdFlowerAnnotations.txt", captions, 1, True)
        crowd = agreement(scorer, list(pairs), photos, "b")
    print("| Metric | Expert, tau-c | CrowdFlower, tau-b |\n|---|---:|---:|")
    for key in expert:
        print(f"| `{key}` | {expert[key]:.1f} | {crowd[key]:.1f} |")


if __name__ == "__main__":
    with exit_on_user_error():
        main()
