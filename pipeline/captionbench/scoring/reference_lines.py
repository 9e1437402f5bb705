"""Two scores to judge a model's by: of not looking at the photo, and of a person."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean

from captionbench.datasets.languages import detect_tokenizer
from captionbench.datasets.words import split_words
from captionbench.training.cider import CiderD

References = Mapping[str, Sequence[str]]
CANDIDATES, IMAGES_TO_CHOOSE_ON = 40, 500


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
    return max(candidates, key=lambda text: cider.score([words[text]] * len(by_image)))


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
