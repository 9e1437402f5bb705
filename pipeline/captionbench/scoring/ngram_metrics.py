"""BLEU, ROUGE-L and CIDEr, by pycocoevalcap's own classes, on tokenized text."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from captionbench.scoring.keys import BLEU_KEYS

References = Sequence[Sequence[str]]


class Metric(NamedTuple):
    """One metric's values, on pycocoevalcap's scale (not yet ×100)."""

    corpus: float
    per_image: Sequence[float]

    @classmethod
    def mean_of(cls, per_image: Sequence[float]) -> "Metric":
        return cls(fmean(per_image), per_image)


def bleu(references: References, candidates: Sequence[str]) -> dict[str, Metric]:
    corpus, per_image = Bleu(4).compute_score(*_by_position(references, candidates), verbose=0)
    return dict(zip(BLEU_KEYS, map(Metric, corpus, per_image), strict=True))


def rouge_l(references: References, candidates: Sequence[str]) -> Metric:
    rouge = Rouge()
    # The stock class gives an empty caption full marks against an empty reference.
    return Metric.mean_of(
        [
            rouge.calc_score([candidate], texts) if candidate else 0.0
            for texts, candidate in zip(references, candidates, strict=True)
        ]
    )


def cider(references: References, candidates: Sequence[str]) -> Metric:
    return Metric(*Cider().compute_score(*_by_position(references, candidates)))


def _by_position(
    references: References, candidates: Sequence[str]
) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    return dict(enumerate(map(list, references))), dict(enumerate([c] for c in candidates))
