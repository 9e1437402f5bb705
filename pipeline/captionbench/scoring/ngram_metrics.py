"""BLEU, ROUGE-L and CIDEr. Each equals pycocoevalcap's, which has no CIDEr-long."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, count

import numpy as np
from rapidfuzz.distance import LCSseq

from captionbench.scoring.cider import CiderD
from captionbench.scoring.metrics import Captions, Metric
from captionbench.scoring.ngrams import LONGEST_NGRAM, distinct, in_parts, ngrams_of

WEIGHT_OF_RECALL = 1.2**2  # in ROUGE-L


class Bleu1(Metric):
    title, order = "B-1", 1

    def statistics(self, captions: Captions) -> np.ndarray:
        return _bleu_counts(captions)

    @classmethod
    def aggregate(cls, totals: np.ndarray) -> np.ndarray:
        def ratio(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return (a + 1e-15) / (b + 1e-9)  # pycocoevalcap's guards against zero

        precisions = ratio(totals[..., 6 : 6 + cls.order], totals[..., 2 : 2 + cls.order])
        brevity = np.exp(np.minimum(0, 1 - 1 / ratio(totals[..., 0], totals[..., 1])))
        return brevity * precisions.prod(axis=-1) ** (1 / cls.order)


class Bleu2(Bleu1):
    title, order = "B-2", 2


class Bleu3(Bleu1):
    title, order = "B-3", 3


class Bleu4(Bleu1):
    title, order = "B-4", 4


class RougeL(Metric):
    title = "ROUGE-L"

    def statistics(self, captions: Captions) -> list[float]:
        pairs = zip(captions.tokenized_references, captions.tokenized_candidates, strict=True)
        # pycocoevalcap gives an empty caption full marks against an empty reference.
        return [_rouge_l(text, texts) if text else 0.0 for texts, text in pairs]


class Cider(Metric):
    title, is_standard = "CIDEr", True

    def statistics(self, captions: Captions) -> np.ndarray:
        references = [list(map(str.split, texts)) for texts in captions.tokenized_references]
        cider = CiderD(references, self.is_standard)
        return cider.by_image(list(map(str.split, captions.tokenized_candidates)))


class LongCider(Cider):
    """Its tolerance of length grows with the references'. On short ones it would be CIDEr."""

    title, is_standard = "CIDEr-long", False


def _rouge_l(candidate: str, references: Sequence[str]) -> float:
    """pycocoevalcap's own fills a table in Python, which takes minutes on paragraphs."""
    own, others = candidate.split(" "), [text.split(" ") for text in references]
    shared = [LCSseq.similarity(own, other) for other in others]
    precision = max(shared) / len(own)
    recall = max(words / len(other) for words, other in zip(shared, others, strict=True))
    below = recall + WEIGHT_OF_RECALL * precision
    return (1 + WEIGHT_OF_RECALL) * precision * recall / below if below else 0.0


@lru_cache(maxsize=1)  # The four orders share them.
def _bleu_counts(captions: Captions) -> np.ndarray:
    """The length, the nearest reference's, then the counts of n-grams and of matched ones."""
    numbers: dict[str, int] = defaultdict(count(1).__next__)
    pairs = zip(captions.tokenized_candidates, captions.tokenized_references, strict=True)
    images = [(candidate, *references) for candidate, references in pairs]
    rows = []
    for part in in_parts(len(images)):
        words = [[[numbers[word] for word in text.split()] for text in images[n]] for n in part]
        lengths = np.array([_lengths(*map(len, own)) for own in words])
        guessed = (lengths[:, :1] - np.arange(LONGEST_NGRAM)).clip(0)
        rows.append(np.hstack([lengths, guessed, _matched(words)]))
    return np.concatenate(rows)


def _lengths(candidate: int, *references: int) -> tuple[int, int]:
    return candidate, min(references, key=lambda length: (abs(length - candidate), length))


def _matched(images: Sequence[Sequence[list[int]]]) -> np.ndarray:
    """(images, orders). An n-gram of the first caption counts as often as one other has it."""
    places = np.array([(n, place > 0) for n, own in enumerate(images) for place in range(len(own))])
    ngrams = ngrams_of([*chain(*images)])
    image, is_reference = places[ngrams.caption].T
    first, column = distinct(image, ngrams.key)
    most, matched = np.zeros((2, len(first)), int), np.zeros((len(images), LONGEST_NGRAM), int)
    np.maximum.at(most, (is_reference, column), ngrams.times)
    np.add.at(matched, (image[first], ngrams.order[first]), most.min(axis=0))
    return matched
