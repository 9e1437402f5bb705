"""Whether length or wording, and not content, explains a low n-gram score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from statistics import fmean

import numpy as np

from captionbench.datasets.subset import shuffled
from captionbench.scoring.significance import Name, Resampled
from captionbench.scoring.uncertainty import LEVEL

LINE_UP = 100  # photos among which a caption must pick out its own
USUAL_LENGTHS = (0.67, 1.5)
MORE_NEW_PAIRS, NEARLY_AS_OFTEN = 0.15, 0.95


@dataclass(frozen=True)
class Style:
    """`length` is a multiple of the references'. `new_pairs` is the share of its pairs of words
    that no reference has. `finds_photo` is the share of captions whose words, in any order and at
    any length, fit their own photo's references best.
    """

    length: float
    new_pairs: float
    finds_photo: float
    photos: int

    def finds_fewer_than(self, other: "Style") -> bool:
        """By more than chance explains."""
        from scipy.stats import fisher_exact  # It takes a second to import.

        found = [round(style.finds_photo * style.photos) for style in (self, other)]
        table = [[count, self.photos - count] for count in found]
        return bool(fisher_exact(table, alternative="less").pvalue < LEVEL)


def styles_of(
    references: Mapping[str, Sequence[str]],
    systems: Mapping[Name, Mapping[str, str]],
    split: Callable[[str], list[str]],
) -> dict[Name, Style]:
    known = {image: list(map(split, texts)) for image, texts in references.items()}
    pairs = {pair for words in chain(*known.values()) for pair in pairwise(words)}
    length = max(1.0, fmean(map(len, chain(*known.values()))))
    images = np.array(shuffled(known), object)
    line_ups = [_LineUp(some, known) for some in np.array_split(images, -(-len(images) // LINE_UP))]
    styles = {}
    for name, captions in systems.items():
        words = {image: split(captions[image]) for image in known}
        own = [pair for caption in words.values() for pair in pairwise(caption)]
        styles[name] = Style(
            fmean(map(len, words.values())) / length,
            fmean([pair not in pairs for pair in own] or [0]),
            sum(line_up.found(words) for line_up in line_ups) / len(known),
            len(known),
        )
    return styles


def style_remarks(
    styles: Mapping[Name, Style], cider: Resampled[Name], label: Callable[[Name], str]
) -> dict[Name, str]:
    """For the systems whose way of writing costs them CIDEr."""
    top, remarks = cider.ranked(styles)[0], {}
    for name, style in styles.items():
        is_unusual = not USUAL_LENGTHS[0] <= style.length <= USUAL_LENGTHS[1]
        if is_unusual:
            sign = f"its captions are {style.length:.1f} times as long as the references"
        elif style.new_pairs >= styles[top].new_pairs + MORE_NEW_PAIRS:
            sign = f"{style.new_pairs:.0%} of its pairs of words are in no reference"
        else:
            continue
        ours, theirs = style.finds_photo, styles[top].finds_photo
        shares = f"({ours:.0%} of the time, against {theirs:.0%} for {label(top)})"
        if cider.beats(top, name) and ours >= NEARLY_AS_OFTEN * theirs:
            remarks[name] = (
                f"{'Length' if is_unusual else 'Style'}, and not content, explains the low CIDEr "
                f"and BLEU of {label(name)}: {sign}, yet its words pick out the right photo as "
                f"often {shares}."
            )
        elif is_unusual:
            remarks[name] = f"Length lowers the CIDEr and BLEU of {label(name)}: {sign}."
            if style.finds_fewer_than(styles[top]):
                remarks[name] += (
                    " Its content is weaker too, as its words less often pick out the photo "
                    f"{shares}."
                )
    return remarks


class _LineUp:
    """Some photos, each as its references' words, weighed by their rarity among these photos."""

    def __init__(self, images: np.ndarray, known: Mapping[str, list[list[str]]]) -> None:
        self._images = list(images)
        words = dict.fromkeys(word for image in images for word in chain(*known[image]))
        self._places = {word: place for place, word in enumerate(words)}
        counts = np.array([sum(map(self._vector, known[image])) for image in images])
        rarity = np.log((1 + len(images)) / (counts > 0).sum(axis=0))
        lengths = np.linalg.norm(counts * rarity, axis=1, keepdims=True)
        self._weights = counts * rarity**2 / lengths.clip(min=1e-12)

    def found(self, captions: Mapping[str, list[str]]) -> float:
        """How many pick out their own photo. Photos that tie share the pick."""
        fits = np.array([self._vector(captions[i]) for i in self._images]) @ self._weights.T
        is_top = fits >= fits.max(axis=1, keepdims=True) - 1e-9
        return float((is_top.diagonal() / is_top.sum(axis=1)).sum())

    def _vector(self, words: list[str]) -> np.ndarray:
        vector = np.zeros(len(self._places))
        vector[[self._places[word] for word in words if word in self._places]] = 1
        return vector
