"""The comparison: one row per encoder and decoder, with the mean over seeds."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from captionbench.core.storage import as_cell
from captionbench.reporting.rows import FINE_TUNED, ROW, Row, is_judges_own, row_of
from captionbench.scoring.registry import measure_among, metrics_among
from captionbench.scoring.results import DECIMALS, CellResult

ONLY_WHERE_USED = ("self_critical", "members", "outside", "judges_own", "leaked_photos")
ON_INT8 = (
    "Some or all of the features were made in int8, whose rounding costs some encoders more than "
    "others. Repeat a close comparison without it."
)


class Cell(NamedTuple):
    """One run of a row, by the names that are stored.

    An ensemble has the first seed, and an outside row's files are numbered from 0.
    """

    encoder: str
    decoder: str
    seed: int

    def row(self, result: CellResult) -> Row:
        return row_of(self.encoder, self.decoder, result.model)


def cells_by_row(results: Mapping[Cell, CellResult]) -> dict[Row, list[Cell]]:
    cells: dict[Row, list[Cell]] = {}
    for cell, result in results.items():
        cells.setdefault(cell.row(result), []).append(cell)
    return cells


def as_stored(results: Mapping[Cell, CellResult]) -> list[dict[str, Any]]:
    """The cells of provenance.json."""
    return [{**cell._asdict(), **asdict(result)} for cell, result in results.items()]


def members_of(result: CellResult) -> list[dict[str, Any]]:
    """Each one's encoder, decoder, seed and weight. Empty unless it is an ensemble's result."""
    return result.model.get("members", [])


def trained(comparison: pd.DataFrame) -> pd.DataFrame:
    return comparison[[row.is_trained for row in comparison[ROW]]]


def build_comparison(results: Mapping[Cell, CellResult]) -> pd.DataFrame:
    """The columns of comparison.csv that need no resampling, and each one's `Row`."""
    runs = {row: [results[cell] for cell in own] for row, own in cells_by_row(results).items()}
    rows, unalike = [], any(differences(results.items()))
    keys = score_columns({key for result in results.values() for key in result.scores})
    for row, seeds in runs.items():
        first = seeds[0]
        means = pd.DataFrame((run.scores for run in seeds), columns=keys).mean(skipna=False)
        parts = [Row(one["encoder"], one["decoder"]) for one in members_of(first)]
        seeing = [runs[part][0] for part in parts if part in runs] or [first]
        rows.append(
            {
                ROW: row,
                "encoder": row.encoder,
                "weights": first.features["weights"],
                "decoder": row.decoder,
                "encoder_params": first.features["parameters"],
                "decoder_params": first.decoder_params,
                "top5_error": first.features["top5_error"],
                "seeds": len(seeds),
                **{key: round(means[key], DECIMALS) for key in keys},
                "split": first.split,
                "tokenizer": first.scorer["tokenizer"],
                "self_critical": "self_critical" in first.training,
                "members": len(members_of(first)),
                "outside": not row.is_ours,
                "judges_own": any(is_judges_own(one.features, first.scores) for one in seeing),
                **(_precisions(seeds) if unalike else {}),
            }
        )
    # Imported features may come with no count, which would turn the others into floats.
    return pd.DataFrame(rows).astype({"encoder_params": "Int64"})


def read_comparison(path: Path) -> pd.DataFrame:
    """Left to itself, pandas takes the name NA for a gap, and the name true for a truth value."""
    names = dict.fromkeys(("encoder", "weights", "decoder", "tokenizer"), str)
    return pd.read_csv(path, dtype=names, keep_default_na=False, na_values=[""])


def as_csv(table: pd.DataFrame) -> str:
    unused = [name for name in ONLY_WHERE_USED if name in table and not table[name].any()]
    table = table.drop(columns=[ROW, *unused], errors="ignore")
    texts = table.select_dtypes(exclude="number")
    safe = texts.map(lambda value: as_cell(value) if isinstance(value, str) else value)
    return table.assign(**dict(safe.items())).to_csv(index=False, lineterminator="\n")


def best_first(comparison: pd.DataFrame) -> pd.DataFrame:
    """By validation. Rows that have no such score come last."""
    key = "val_cider" if "val_cider" in comparison else measure_among(comparison)
    return comparison.sort_values(key, ascending=False, kind="stable")


def score_columns(comparison: Collection[str]) -> list[str]:
    return metrics_among(comparison) + (["val_cider"] if "val_cider" in comparison else [])


def scores_of(comparison: pd.DataFrame, encoder: str, best: Row) -> dict[str, dict[str, Any]]:
    """`{decoder: {metric: value}}`, in which the encoder's name is no part of a key.

    Ensembles and outside rows follow under their own names, and then `best` as the recommended one.
    """
    keys = score_columns(comparison)
    if comparison["leaked_photos"].any():
        keys += [key for key in ("leaked_photos", "unleaked_cider") if key in comparison]
    own = comparison[comparison["encoder"] == encoder].set_index("decoder")
    rows = pd.concat([own, comparison.drop(trained(comparison).index).set_index("encoder")])
    scores = {name: row.dropna().to_dict() for name, row in rows[keys].iterrows()}
    free = "recommended"
    while free in scores:
        free += "_"
    figures = comparison.set_index(["encoder", "decoder"])[keys].loc[tuple(best)]
    return {**scores, free: {"name": best.name, **figures.dropna().to_dict()}}


def differences(results: Iterable[tuple[Cell, CellResult]]) -> list[str]:
    """A sentence on each way in which single models differ that is neither encoder nor decoder.

    int8 gets one even if all have it, since it does not treat them alike. Where `auto` chose it, it
    was as close to fp32 as any other precision must be, and counts for nothing.
    """
    found: dict[str, dict[str, dict[str, None]]] = {}  # by subject and value, the rows
    for cell, result in results:
        if not (row := cell.row(result)).is_trained:
            continue
        precision = result.features.get("precision")
        is_close = precision == "int8" and "auto_tried" in result.features
        facts = {
            "the precision of their features": None if is_close else precision,
            "the precision of their training": result.training.get("precision"),
        }
        weights = result.features["weights"].removesuffix(FINE_TUNED)
        if on_hub := re.fullmatch(r"(\S+)@(\w+)", weights):
            facts[f"the revision of {on_hub[1]}"] = on_hub[2]
        for subject, value in facts.items():
            if value:
                found.setdefault(subject, {}).setdefault(value, {})[row.name] = None
    in_int8 = any("int8" in value for value in found.get("the precision of their features", ()))
    return ([ON_INT8] if in_int8 else []) + [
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
