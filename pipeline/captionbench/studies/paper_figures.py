"""A paper's published scores, set beside ours."""

from pathlib import Path

import pandas as pd

from captionbench.errors import UserError
from captionbench.scoring.keys import METRIC_KEYS

ROW_KEYS = ("encoder", "decoder")


def read_figures(path: Path) -> pd.DataFrame:
    """The metrics' columns get the prefix `paper_`."""
    try:
        figures = pd.read_csv(path, dtype=dict.fromkeys(ROW_KEYS, str))
        keys = [key for key in ROW_KEYS if key in figures]
        if not keys or not set(figures) <= {*ROW_KEYS, *METRIC_KEYS}:
            raise ValueError(f"its columns are {', '.join(figures)}")
        if figures.duplicated(keys).any():
            raise ValueError("a row is given twice")
        return figures.set_index(keys).astype(float).add_prefix("paper_").reset_index()
    except ValueError as error:
        raise UserError(
            f"{path} cannot be read as a paper's figures: {error}. Give it commas, and columns "
            f"from: {', '.join([*ROW_KEYS, *METRIC_KEYS])}."
        ) from error


def beside(comparison: pd.DataFrame, figures: pd.DataFrame) -> pd.DataFrame:
    """An encoder matches by its network, whatever its weight tag."""
    keys = [key for key in ROW_KEYS if key in figures]
    networks = comparison[keys].assign(encoder=comparison["encoder"].str.partition(".")[0])
    matched = networks.merge(figures, how="left", on=keys).filter(like="paper_")
    return comparison.join(matched.set_axis(comparison.index))
