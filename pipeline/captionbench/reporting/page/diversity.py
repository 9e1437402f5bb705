"""How varied each model's captions are."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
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


def diversity_of(captions: Collection[Words], training: Collection[Words]) -> Diversity:
    return Diversity(
        len(set(captions)) / len(captions),
        fmean(caption in training for caption in captions),
        len({word for caption in captions for word in caption}),
        fmean(map(len, captions)),
    )


def diversity_table(captions: Mapping[Cell, Mapping[str, str]], evidence: Evidence) -> Table:
    split = evidence.vocabulary.split
    training = {tuple(split(text)) for texts in evidence.train.values() for text in texts}

    def columns(texts: Collection[str]) -> dict[str, Entry | str]:
        found = diversity_of([tuple(split(text)) for text in texts], training)
        return {
            "Distinct captions": number(found.distinct, ".0%"),
            "Copied from training": number(found.copied, ".0%"),
            "Words used": number(found.words, ",.0f"),
            "Mean length": number(found.mean_length),
        }

    body = [
        {"Encoder": cell.encoder, "Decoder": cell.decoder, **columns(own.values())}
        for cell, own in captions.items()
    ]
    return table_of(
        body, [{"Encoder": LINE_LABELS["human"], **columns(_one_each(evidence.references))}]
    )


def _one_each(references: References) -> list[str]:
    return [texts[place % len(texts)] for place, texts in enumerate(references.values())]
