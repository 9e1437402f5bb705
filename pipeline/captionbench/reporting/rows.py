"""The kinds of row that a comparison has, and how each is named and marked."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from captionbench.captioning.outside import OUTSIDE
from captionbench.encoders.origins import has_random_weights, saw_web_pairs
from captionbench.scoring.registry import checkpoints_of

ROW = "the row"  # the comparison's column of `Row`s. No metric can have this name.
FINE_TUNED = ", fine-tuned"
WEB_MARK = "web-trained"


class _Names(NamedTuple):
    """As the stored columns have them. A row is equal to this pair, and is stored as it."""

    encoder: str
    decoder: str


class Row(_Names):
    """An encoder with a decoder, trained in this run. The rows of one `decoder` share a table."""

    column_title = "Encoder"
    table_title = "All scores with {decoder}"
    plural = ""  # what its table's rows are, if they are not one decoder's
    is_single = True  # One model, so it can be recommended.
    is_ours = True  # It learnt from the training captions, so it has their style and a seed's luck.

    @property
    def is_trained(self) -> bool:
        return self.is_single and self.is_ours

    @property
    def name(self) -> str:
        return f"{self.encoder} with {self.decoder}"

    def start_name(self, start: "Row", seeds: int) -> str:
        """For the row that its gain is measured from."""
        return f"its first phase, {start.decoder}"


class EnsembleRow(Row):
    """Its own name stands in the encoder's place."""

    column_title = "Ensemble"
    table_title = "All scores of the ensembles"
    plural = "Ensembles"
    is_single = False

    @property
    def name(self) -> str:
        return f"the ensemble {self.encoder}"

    def start_name(self, start: Row, seeds: int) -> str:
        mean = f", as the mean of its {seeds} seeds" if seeds > 1 else ""
        return f"its best member on validation, {start.name}{mean}"


class OutsideRow(Row):
    """A file of captions or a ready-made captioner. Its own name stands in the encoder's place."""

    column_title = "Captioner"
    table_title = "All scores of other captioners"
    plural = "Other captioners"
    is_ours = False

    @property
    def name(self) -> str:
        return self.encoder


def row_of(encoder: str, decoder: str, model: Mapping[str, Any]) -> Row:
    """By the `model` that its result records, since a user's decoder may have any name."""
    if model.get("members"):
        return EnsembleRow(encoder, decoder)
    return (OutsideRow if model.get("decoder") == OUTSIDE else Row)(encoder, decoder)


def short_names(rows: Sequence[Row]) -> dict[Row, str]:
    """Without an encoder's publisher and its weights' tag, unless two would then be alike."""
    short = {row.encoder: re.sub(r"^hf:.*/|^\w+:|\.[a-z]\w*$", "", row.encoder) for row in rows}
    counts = Counter(short.values())
    return {
        row: row._replace(encoder=short[row.encoder]).name
        if row.is_trained and counts[short[row.encoder]] == 1
        else row.name
        for row in rows
    }


def encoder_label(
    encoder: str, weights: str, self_critical: bool = False, judges_own: bool = False
) -> str:
    """A name, marked for how its model was trained."""
    marks = {
        "random weights": has_random_weights(weights),
        "fine-tuned": FINE_TUNED in weights,
        WEB_MARK: saw_web_pairs(encoder, weights),
        "self-critical": self_critical,
        "judge's own": judges_own,
    }
    own = [mark for mark, applies in marks.items() if applies]
    return f"{encoder} ({', '.join(own)})" if own else encoder


def is_judges_own(features: Mapping[str, Any], scores: Mapping[str, float]) -> bool:
    """Whether a metric that sees the photo judges with this encoder, and so may favour it.

    It goes by the parts of their names, since timm and the hub spell one checkpoint differently.
    """
    own = _parts(f"{features.get('encoder')} {features['weights']}")
    judges = (_parts(PurePath(name).name) for key in scores for name in checkpoints_of(key)[:1])
    return any(judge <= own for judge in judges)


def _parts(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower().replace("siglip2", "siglip v2")))
