"""A paper's published scores, set beside ours."""

import csv
import io
from pathlib import Path
from typing import Any

import pandas as pd

from captionbench.core.errors import UserError
from captionbench.datasets.text_files import read_text
from captionbench.scoring.registry import METRIC_KEYS

ROW_KEYS = ("encoder", "decoder")


def read_figures(path: Path) -> pd.DataFrame:
    """The metrics' columns get the prefix `paper_`."""
    try:
        figures = _read_table(path)
        keys = [key for key in ROW_KEYS if key in figures]
        if not keys or not set(figures) <= {*ROW_KEYS, *METRIC_KEYS}:
            raise ValueError(f"its columns are {', '.join(figures)}")
        if figures.duplicated(keys).any():
            raise ValueError("a row is given twice")
        return figures.set_index(keys).astype(float).add_prefix("paper_").reset_index()
    except (ValueError, csv.Error) as error:
        raise UserError(
            f"{path} cannot be read as a paper's figures: {error}. Give it numbers, under columns "
            f"from: {', '.join([*ROW_KEYS, *METRIC_KEYS])}."
        ) from error


def _read_table(path: Path) -> pd.DataFrame:
    """With any separator, and without the empty rows and columns that spreadsheets leave."""

    def read(**options: Any) -> pd.DataFrame:
        text = io.StringIO(read_text(path))
        table = pd.read_csv(text, sep=None, engine="python", dtype=str, **options)
        return table.rename(columns=lambda name: name.strip().lower())

    # NA is a missing figure, but it may be a variant's name.
    names = read(keep_default_na=False, na_values=[""]).filter(ROW_KEYS)
    table = read().assign(**names).dropna(how="all").dropna(how="all", axis="columns")
    return table.map(str.strip, na_action="ignore")


def beside(comparison: pd.DataFrame, figures: pd.DataFrame) -> pd.DataFrame:
    """An encoder matches by its network, whatever its weight tag."""
    keys = [key for key in ROW_KEYS if key in figures]
    networks = comparison[keys].assign(encoder=comparison["encoder"].str.partition(".")[0])
    matched = networks.merge(figures, how="left", on=keys).filter(like="paper_")
    return comparison.join(matched.set_axis(comparison.index))
