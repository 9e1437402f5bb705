"""How varied each model's captions are."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from operator import contains
from statistics import fmean

from captionbench.reporting.comparison import Cell
from captionbench.reporting.evidence import Evidence
from captionbench.reporting.markdown import LINE_LABELS
from captionbench.reporting.page.tables import Entry, Table, number, table_of
from captionbench.scoring.lines import References

Words = tuple[str, ...]


@dataclass(frozen=True)
class Diversity:
    """`distinct` and `copied` are shares of the captions; `words` counts different ones."""

    distinct: float
    copied: float
    words: int
    mean_length: float


def diversity_of(captions: Collection[Words], training: Sequence[Collection[Words]]) -> Diversity:
    """`training` has, for each caption, those that its model was trained on."""
    return Diversity(
        len(set(captions)) / len(captions),
        fmean(map(contains, training, captions)),
        len({word for caption in captions for word in caption}),
        fmean(map(len, captions)),
    )


def diversity_table(captions: Mapping[Cell, Mapping[str, str]], evidence: Evidence) -> Table:
    split, trained_on = evidence.vocabulary.split, dict[str, set[Words]]()
    for train, scored in evidence.folds or [(evidence.train, evidence.references)]:
        known = {tuple(split(text)) for texts in train.values() for text in texts}
        trained_on |= dict.fromkeys(scored, known)

    def columns(texts: Mapping[str, str]) -> dict[str, Entry | str]:
        words = [tuple(split(text)) for text in texts.values()]
        found = diversity_of(words, [trained_on[image] for image in texts])
        return {
            "Distinct captions": number(found.distinct, ".0%"),
            "Copied from training": number(found.copied, ".0%"),
            "Words used": number(found.words, ",.0f"),
            "Mean length": number(found.mean_length),
        }

    body = [{"Model": cell.row.name, **columns(own)} for cell, own in captions.items()]
    human = {"Model": LINE_LABELS["human"], **columns(_one_each(evidence.references))}
    return table_of(body, [human])


def _one_each(references: References) -> dict[str, str]:
    return {i: texts[place % len(texts)] for place, (i, texts) in enumerate(references.items())}
