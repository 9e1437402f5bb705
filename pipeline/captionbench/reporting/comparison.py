"""The comparison: one row per encoder and decoder, with the mean over seeds."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from captionbench.results import CellResult
from captionbench.scoring.keys import METRIC_KEYS

SCORE_KEYS = (*METRIC_KEYS, "val_cider")
DECIMALS = 3


class Cell(NamedTuple):
    encoder: str
    decoder: str
    seed: int


class Row(NamedTuple):
    encoder: str
    decoder: str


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
            }
        )
    # Imported features may come with no count, which would turn the others into floats.
    return pd.DataFrame(rows).astype({"encoder_params": "Int64"})


def score_columns(comparison: pd.DataFrame) -> list[str]:
    return [key for key in SCORE_KEYS if key in comparison]


def scores_of(comparison: pd.DataFrame, encoder: str) -> dict[str, dict[str, float]]:
    """`{decoder: {metric: value}}`, in which the encoder's name is no part of a key."""
    rows = comparison[comparison["encoder"] == encoder].set_index("decoder")
    return {name: row.dropna().to_dict() for name, row in rows[score_columns(rows)].iterrows()}
