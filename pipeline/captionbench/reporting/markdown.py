"""The comparison as tables to read, in a terminal as well as rendered."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from captionbench.reporting.comparison import score_columns

FINE_TUNED = ", fine-tuned"
TITLES = {
    "bleu1": "B-1",
    "bleu2": "B-2",
    "bleu3": "B-3",
    "bleu4": "B-4",
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "spice": "SPICE",
    "spice_spacy": "SPICE (spaCy)",
    "val_cider": "Val CIDEr",
}


def comparison_markdown(comparison: pd.DataFrame, notes: Sequence[str]) -> str:
    parts = ["# Comparison", "\n".join(f"- {note}" for note in notes)]
    for decoder, rows in comparison.groupby("decoder", sort=False):
        by_size = rows.sort_values(["encoder_params", "encoder"])
        parts += [f"## {as_text(str(decoder))}", _table(by_size)]
    return "\n\n".join(parts) + "\n"


def as_text(text: str) -> str:
    """Escape what Markdown would take for mark-up. An underscore inside a word is not."""
    marks = r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(marks, r"\\\g<0>", " ".join(text.split()))


def encoder_label(encoder: str, weights: str) -> str:
    base, tuned, _ = weights.partition(FINE_TUNED)
    marks = ["random weights"] * (base == "random") + ["fine-tuned"] * bool(tuned)
    return f"{encoder} ({', '.join(marks)})" if marks else encoder


def millions(count: float) -> str:
    return "" if pd.isna(count) else f"{count / 1e6:.1f}"


def _table(rows: pd.DataFrame) -> str:
    labels = map(encoder_label, rows["encoder"], rows["weights"])
    columns = {
        "Encoder": [as_text(label) for label in labels],
        "Params (M)": list(map(millions, rows["encoder_params"])),
        **{TITLES[key]: best_in_bold(rows[key]) for key in score_columns(rows)},
    }
    return markdown_table(columns)


def markdown_table(columns: Mapping[str, Sequence[str]], text_columns: int = 1) -> str:
    """Those after the first `text_columns` hold numbers, and are set to the right."""
    padded = []
    for place, (title, cells) in enumerate(columns.items()):
        width = max(3, *map(len, [title, *cells]))
        if place < text_columns:
            padded.append([text.ljust(width) for text in (title, "-" * width, *cells)])
        else:
            padded.append([text.rjust(width) for text in (title, ":".rjust(width, "-"), *cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded, strict=True))


def best_in_bold(values: pd.Series) -> list[str]:
    best = f"{values.max():.1f}"
    shown = ["" if pd.isna(value) else f"{value:.1f}" for value in values]
    return [f"**{text}**" if text == best else text for text in shown]
