"""The pairs of decoders that a study set out to compare, each with its paired test."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import product

import numpy as np
import pandas as pd

from captionbench.reporting.comparison import Cell, Row
from captionbench.reporting.markdown import as_text, markdown_table
from captionbench.reporting.phrases import p_value
from captionbench.scoring.results import Statistics
from captionbench.scoring.significance import holm, resample_metrics

NOTE = (
    "These pairs were named beforehand, so p is corrected for them alone. Each interval is that of "
    "one difference."
)


def contrasts_of(
    pairs: Sequence[tuple[str, ...]],
    statistics: Mapping[Cell, Statistics],
    groups: Mapping[str, str],
) -> pd.DataFrame:
    """The lead in CIDEr of each pair's first decoder, on each encoder that has both."""
    runs: dict[Row, list[Statistics]] = {}
    for cell, own in statistics.items():
        runs.setdefault(cell.row, []).append(own)
    cider = resample_metrics(["cider"], runs, groups)["cider"]
    rows = []
    for encoder, (decoder, over) in product(dict.fromkeys(row.encoder for row in runs), pairs):
        if {*(pair := (Row(encoder, decoder), Row(encoder, over)))} <= runs.keys():
            names = {"encoder": encoder, "decoder": decoder, "over": over}
            rows.append({**names, **asdict(cider.gap(*pair)), "p": cider.p_alone(*pair)})
    table = pd.DataFrame(rows)
    return table.assign(p=holm(np.array(table["p"]))).round(4) if rows else table


def contrasts_markdown(table: pd.DataFrame) -> str:
    rows = list(table.itertuples())
    columns = {
        "Encoder": [as_text(row.encoder) for row in rows],
        "Decoder": [as_text(row.decoder) for row in rows],
        "Against": [as_text(row.over) for row in rows],
        "Lead in CIDEr": [f"{row.points:z.1f}" for row in rows],
        "95% interval": [f"{row.low:z.1f} to {row.high:z.1f}" for row in rows],
        "Test": [p_value(row.p) for row in rows],
    }
    return f"## Contrasts\n\n{markdown_table(columns, text_columns=3)}\n\n{NOTE}\n"
