"""Which encoder and decoder to use, by validation alone. What is claimed of it is the verdict's."""

from dataclasses import dataclass

import pandas as pd

from captionbench.reporting.comparison import Row
from captionbench.scoring.significance import Gap, Resampled


@dataclass(frozen=True)
class Rival:
    """Another encoder under the best's decoder. The gaps are the best's lead in CIDEr."""

    encoder: str
    on_validation: Gap
    p: float
    on_test: Gap | None


@dataclass(frozen=True)
class Choice:
    """The best row, and the `smallest` encoder that is not measurably worse, which may be its own.

    `rival` is that smallest one if it is another, and else the runner-up. The `level` lists hold
    the other encoders, and the best encoder's other decoders, that cannot be told from the best.
    """

    encoder: str
    decoder: str
    smallest: str
    share_first: float
    rival: Rival | None
    level_encoders: list[str]
    level_decoders: list[str]

    @property
    def row(self) -> Row:
        return Row(self.encoder, self.decoder)


def choose(table: pd.DataFrame, val: Resampled[Row], test: Resampled[Row] | None) -> Choice:
    """Among the rows of `table` that `val` has."""
    ranked = val.ranked(r for r in map(Row, table["encoder"], table["decoder"]) if r in val.scores)
    best = ranked[0]
    encoders = val.estimates(row for row in ranked if row.decoder == best.decoder)
    decoders = val.estimates(row for row in ranked if row.encoder == best.encoder)
    level = [row for row, found in encoders.items() if not found.is_worse]
    sizes = table.dropna(subset="encoder_params").groupby("encoder")["encoder_params"].first()
    sized = [row for row in level if row.encoder in sizes]
    # Nothing is known to be smaller than features that came with no count.
    smallest = min(sized, key=lambda row: sizes[row.encoder]) if best in sized else best
    rival = None
    if len(encoders) > 1:
        other = list(encoders)[1] if smallest == best else smallest
        on_test = test.gap(best, other) if test else None
        rival = Rival(other.encoder, val.gap(best, other), encoders[other].p, on_test)
    return Choice(
        *best,
        smallest.encoder,
        val.share_first(best, encoders),
        rival,
        [row.encoder for row in level[1:]],
        [row.decoder for row, found in decoders.items() if not found.is_worse][1:],
    )
