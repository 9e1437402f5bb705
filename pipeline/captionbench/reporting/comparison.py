"""The comparison: one row per encoder and decoder, with the mean over seeds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from captionbench.scoring.keys import METRIC_KEYS
from captionbench.scoring.results import CellResult

SCORE_KEYS = (*METRIC_KEYS, "val_cider")
DECIMALS = 3


class Row(NamedTuple):
    encoder: str
    decoder: str


class Cell(NamedTuple):
    """An ensemble has its name in the place of the encoder, and the first seed."""

    encoder: str
    decoder: str
    seed: int

    @property
    def row(self) -> Row:
        return Row(self.encoder, self.decoder)


def members_of(result: CellResult) -> list[dict[str, Any]]:
    """Each one's encoder, decoder, seed and weight. Empty unless it is an ensemble's result."""
    return result.model.get("members", [])


def build_comparison(results: Mapping[Cell, CellResult]) -> pd.DataFrame:
    runs: dict[tuple[str, str], list[CellResult]] = {}
    for cell, result in results.items():
        runs.setdefault((cell.encoder, cell.decoder), []).append(result)
    rows = []
    for (encoder, decoder), seeds in runs.items():
        first = seeds[0]
        means = pd.DataFrame(run.scores for run in seeds).mean(skipna=False).dropna()
        rows.append(
            {
                "encoder": encoder,
                "weights": first.features["weights"],
                "decoder": decoder,
                "encoder_params": first.features["parameters"],
                "decoder_params": first.decoder_params,
                "top5_error": first.features["top5_error"],
                "seeds": len(seeds),
                **{key: round(means[key], DECIMALS) for key in SCORE_KEYS if key in means},
                "split": first.split,
                "tokenizer": first.scorer["tokenizer"],
                "self_critical": "self_critical" in first.training,
                "members": len(members_of(first)),
            }
        )
    # Imported features may come with no count, which would turn the others into floats.
    return pd.DataFrame(rows).astype({"encoder_params": "Int64"})


def score_columns(comparison: pd.DataFrame) -> list[str]:
    return [key for key in SCORE_KEYS if key in comparison]


def scores_of(comparison: pd.DataFrame, encoder: str) -> dict[str, dict[str, float]]:
    """`{decoder: {metric: value}}`, in which the encoder's name is no part of a key.

    Each ensemble follows, under its own name.
    """
    own = comparison[comparison["encoder"] == encoder].set_index("decoder")
    rows = pd.concat([own, comparison[comparison["members"] > 0].set_index("encoder")])
    return {name: row.dropna().to_dict() for name, row in rows[score_columns(rows)].iterrows()}
