"""How varied each model's captions are."""

from collections.abc import Mapping
from statistics import fmean

from captionbench.reporting.evidence import Evidence
from captionbench.reporting.rows import Row
from captionbench.reporting.scores import LINE_LABELS
from captionbench.reporting.table import Entries, Table, number
from captionbench.scoring.lines import References


def diversity_table(captions: Mapping[Row, Mapping[str, str]], evidence: Evidence) -> Table:
    split, trained_on = evidence.vocabulary.split, dict[str, set[tuple[str, ...]]]()
    for train, scored in evidence.folds or [(evidence.train, evidence.references)]:
        known = {tuple(split(text)) for texts in train.values() for text in texts}
        trained_on |= dict.fromkeys(scored, known)

    def entries(name: str, texts: Mapping[str, str]) -> Entries:
        words = {image: tuple(split(text)) for image, text in texts.items()}
        copied = fmean(own in trained_on[image] for image, own in words.items())
        return {
            "Model": name,
            "Distinct captions": number(len(set(words.values())) / len(words), ".0%"),
            "Copied from training": number(copied, ".0%"),
            "Words used": number(len({word for own in words.values() for word in own}), ",.0f"),
            "Mean length": number(fmean(map(len, words.values()))),
        }

    human = entries(LINE_LABELS["human"], _one_each(evidence.references))
    return Table([entries(row.name, own) for row, own in captions.items()], [human])


def _one_each(references: References) -> dict[str, str]:
    return {i: texts[place % len(texts)] for place, (i, texts) in enumerate(references.items())}
