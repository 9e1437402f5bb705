"""The comparison as tables to read, in a terminal as well as rendered."""

import re
from collections.abc import Sequence

import pandas as pd

from captionbench.reporting.comparison import score_columns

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
    return f"{encoder} (random weights)" if weights == "random" else encoder


def _table(rows: pd.DataFrame) -> str:
    labels = map(encoder_label, rows["encoder"], rows["weights"])
    columns = {
        "Encoder": [as_text(label) for label in labels],
        "Params (M)": [f"{count / 1e6:.1f}" for count in rows["encoder_params"]],
        **{TITLES[key]: _best_in_bold(rows[key]) for key in score_columns(rows)},
    }
    padded = []
    for title, cells in columns.items():
        width = max(map(len, [title, *cells]))
        if title == "Encoder":
            padded.append([text.ljust(width) for text in (title, "-" * width, *cells)])
        else:
            padded.append([text.rjust(width) for text in (title, ":".rjust(width, "-"), *cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded, strict=True))


def _best_in_bold(values: pd.Series) -> list[str]:
    best = f"{values.max():.1f}"
    shown = ["" if pd.isna(value) else f"{value:.1f}" for value in values]
    return [f"**{text}**" if text == best else text for text in shown]
