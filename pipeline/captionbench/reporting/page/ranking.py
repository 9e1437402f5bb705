"""The page's section that sets a ranking beside the trained scores."""

from itertools import combinations
from typing import Any

import pandas as pd

from captionbench.core.progress import duration
from captionbench.reporting.comparison import trained as trained_rows
from captionbench.reporting.markdown import encoder_label
from captionbench.reporting.page.tables import Entry, number, table_of
from captionbench.reporting.ranking import Ranking


def ranking_section(ranking: Ranking, comparison: pd.DataFrame) -> dict[str, Any]:
    """A trained row counts only if it had the weights that were ranked."""
    singles = trained_rows(comparison).to_dict("records")
    ranked = {(row.encoder, row.weights) for row in ranking.scored}
    trained: dict[str, dict[str, float]] = {}
    for row in (row for row in singles if (row["encoder"], row["weights"]) in ranked):
        trained.setdefault(row["decoder"], {})[row["encoder"]] = row["val_cider"]
    rows: list[dict[str, Entry | str]] = [
        {
            "Encoder": encoder_label(row.encoder, row.weights),
            "Place": Entry(row.places, place),
            "Score": Entry(f"{row.score:z.1f}", row.score, f"{row.low:z.1f} to {row.high:z.1f}"),
            **{
                f"Validation CIDEr, {name}": number(own.get(row.encoder))
                for name, own in trained.items()
            },
            "Photos": number(row.photos, ",.0f"),
            "Params (M)": number(row.parameters, unit=1e6),
            "Images/s": number(row.photos_per_second, ",.1f"),
            "Full extraction": Entry(duration(row.extraction_seconds), row.extraction_seconds),
        }
        for place, row in enumerate(ranking.scored)
    ]
    remarks = ranking.cautions
    for decoder, scores in trained.items():
        in_order = [scores[row.encoder] for row in ranking.scored if row.encoder in scores]
        if gaps := [first - second for first, second in combinations(in_order, 2)]:
            equal = f", and {gaps.count(0)} score the same" * (0 in gaps)
            remarks.append(
                f"Trained with {decoder}, {sum(gap > 0 for gap in gaps)} of {len(gaps)} pair(s) of "
                f"encoders come in the ranking's order on validation{equal}."
            )
    remarks += [f"{r.encoder} is not ranked: {r.error}" for r in ranking.encoders if r.error]
    return {"table": table_of(rows), "notes": ranking.notes, "remarks": remarks}
