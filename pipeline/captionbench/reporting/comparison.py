"""The comparison: one row per encoder and decoder, with the mean over seeds."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from captionbench.scoring.registry import METRICS
from captionbench.scoring.results import DECIMALS, CellResult

FINE_TUNED = ", fine-tuned"


class Row(NamedTuple):
    encoder: str
    decoder: str

    @property
    def name(self) -> str:
        return f"{self.encoder} with {self.decoder}"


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
    runs: dict[Row, list[CellResult]] = {}
    for cell, result in results.items():
        runs.setdefault(cell.row, []).append(result)
    rows, unalike = [], any(differences(results.items()))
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
                **{key: round(means[key], DECIMALS) for key in score_columns(means)},
                "split": first.split,
                "tokenizer": first.scorer["tokenizer"],
                "self_critical": "self_critical" in first.training,
                "members": len(members_of(first)),
                **(_precisions(seeds) if unalike else {}),
            }
        )
    # Imported features may come with no count, which would turn the others into floats.
    return pd.DataFrame(rows).astype({"encoder_params": "Int64"})


def score_columns(comparison: pd.DataFrame) -> list[str]:
    return [key for key in (*METRICS, "val_cider") if key in comparison]


def scores_of(comparison: pd.DataFrame, encoder: str, best: Row) -> dict[str, dict[str, Any]]:
    """`{decoder: {metric: value}}`, in which the encoder's name is no part of a key.

    Each ensemble follows, under its own name, and then `best` as the recommended model.
    """
    keys = score_columns(comparison)
    own = comparison[comparison["encoder"] == encoder].set_index("decoder")
    rows = pd.concat([own, comparison[comparison["members"] > 0].set_index("encoder")])
    scores = {name: row.dropna().to_dict() for name, row in rows[keys].iterrows()}
    free = "recommended"
    while free in scores:
        free += "_"
    figures = comparison.set_index(["encoder", "decoder"])[keys].loc[tuple(best)]
    return {**scores, free: {"name": best.name, **figures.dropna().to_dict()}}


def differences(results: Iterable[tuple[Cell, CellResult]]) -> list[str]:
    """A sentence on each way in which single models differ that is neither encoder nor decoder."""
    found: dict[str, dict[str, dict[str, None]]] = {}  # by subject and value, the rows
    for cell, result in results:
        if members_of(result):
            continue
        facts = {
            "the precision of their features": result.features.get("precision"),
            "the precision of their training": result.training.get("precision"),
        }
        weights = result.features["weights"].removesuffix(FINE_TUNED)
        if on_hub := re.fullmatch(r"(\S+)@(\w+)", weights):
            facts[f"the revision of {on_hub[1]}"] = on_hub[2]
        for subject, value in facts.items():
            if value:
                found.setdefault(subject, {}).setdefault(value, {})[cell.row.name] = None
    return [
        f"The rows differ in {subject}, which can move their scores: "
        + "; ".join(f"{value} for {', '.join(rows)}" for value, rows in by_value.items())
        + "."
        for subject, by_value in found.items()
        if len(by_value) > 1
    ]


def _precisions(seeds: list[CellResult]) -> dict[str, str]:
    records = {
        "extract_precision": [run.features for run in seeds],
        "train_precision": [run.training for run in seeds],
    }
    return {
        column: "+".join(sorted({record.get("precision") or "" for record in own} - {""}))
        for column, own in records.items()
    }
