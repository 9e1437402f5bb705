"""Two scores to judge a model's by: of not looking at the photo, and of a person."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from captionbench.core.storage import StoredFormat
from captionbench.datasets.languages import detect_tokenizer
from captionbench.datasets.words import split_words
from captionbench.scoring.cider import CiderD
from captionbench.scoring.ngrams import in_parts
from captionbench.scoring.registry import measure_among, metrics_among
from captionbench.scoring.results import DECIMALS, Statistics, read_statistics, write_statistics
from captionbench.scoring.significance import ScoreInterval, resample_metrics

if TYPE_CHECKING:
    from captionbench.scoring.scorer import Scorer

References = Mapping[str, Sequence[str]]
Estimates = dict[str, ScoreInterval]  # by metric
CANDIDATES, IMAGES_TO_CHOOSE_ON = 40, 500
IMAGES_AT_ONCE = 4  # each with all the candidates, which may be paragraphs
LINES = StoredFormat("lines", 1)


def constant_caption(references: References) -> str:
    """The reference that fits the most images, by CIDEr, of those with the commonest phrases."""
    by_image = list(references.values())[:: max(1, len(references) // IMAGES_TO_CHOOSE_ON)]
    captions = [text for texts in by_image for text in texts]
    tokenizer = detect_tokenizer(captions)
    words = {text: split_words(text, tokenizer=tokenizer) for text in captions}
    pairs = Counter(pair for text in captions for pair in set(pairwise(words[text])))

    def commonness(text: str) -> float:
        return fmean([pairs[pair] ** 0.5 for pair in pairwise(words[text])] or [0])

    cider = CiderD([[words[text] for text in texts] for texts in by_image])
    candidates = sorted(words, key=commonness, reverse=True)[:CANDIDATES]
    parts, tried = in_parts(len(by_image), IMAGES_AT_ONCE), [words[text] for text in candidates]
    totals = sum(cider.scores(part, [tried] * len(part)).sum(axis=0) for part in parts)
    # Rounded, so that the commoner of two equal ones wins in whatever order their sums were made.
    return candidates[np.round(totals, 9).argmax()]


def one_against_the_others(references: References) -> tuple[References, dict[str, str]]:
    """References and results, for the images that have several captions.

    The caption that is taken changes from image to image, since files may sort them.
    """
    others, taken = {}, {}
    for number, (image, texts) in enumerate(references.items()):
        if len(texts) > 1:
            place = number % len(texts)
            taken[image], others[image] = texts[place], [*texts[:place], *texts[place + 1 :]]
    return others, taken


@dataclass(frozen=True)
class Lines:
    """`statistics` has `constant`, and `human` where images have several captions."""

    constant_caption: str
    statistics: dict[str, Statistics]

    def estimates(self, groups: Mapping[str, str]) -> dict[str, Estimates]:
        """Neither line is tested."""
        found = {}
        for name, own in self.statistics.items():
            resampled = resample_metrics(metrics_among(own.rows), {name: [own]}, groups)
            found[name] = {key: one.estimates([name])[name] for key, one in resampled.items()}
        return found


def without_tests(lines: Mapping[str, Estimates]) -> dict[str, dict[str, dict[str, float]]]:
    """As the JSON outputs have them."""
    return {
        name: {key: {"score": e.score, "low": e.low, "high": e.high} for key, e in line.items()}
        for name, line in lines.items()
    }


def beats_the_constant(ciders: Iterable[float], lines: Mapping[str, Estimates]) -> bool:
    """As tables round them, so that the constant caption never beats itself."""
    constant = lines["constant"][measure_among(lines["constant"])]
    return round(float(max(ciders)), DECIMALS) > round(constant.score, DECIMALS)


def score_lines(
    scorer: "Scorer",
    train: References,
    references: References,
    photos: Mapping[str, Path] | None = None,
) -> Lines:
    """The constant caption comes from `train`, like all else that a model knows."""
    constant = constant_caption(train)
    lines = {"constant": (references, dict.fromkeys(references, constant))}
    others, taken = one_against_the_others(references)
    if len(taken) > 1:
        lines["human"] = (others, taken)
    statistics = {}
    for name, (texts, results) in lines.items():
        rows = scorer.score(texts, results, statistics=True, photos=photos).statistics
        statistics[name] = Statistics(list(texts), rows)
    return Lines(constant, statistics)


def write_lines(
    folder: Path,
    scorer: "Scorer",
    train: References,
    references: References,
    photos: Mapping[str, Path] | None = None,
) -> None:
    lines = score_lines(scorer, train, references, photos)
    for name, statistics in lines.statistics.items():
        write_statistics(folder / f"{name}.safetensors", statistics)
    content = {"constant_caption": lines.constant_caption, "lines": list(lines.statistics)}
    LINES.write_json(folder / "lines.json", content)


def read_lines(folder: Path) -> Lines:
    content = LINES.read_json(folder / "lines.json")
    found = {name: read_statistics(folder / f"{name}.safetensors") for name in content["lines"]}
    return Lines(content["constant_caption"], found)
