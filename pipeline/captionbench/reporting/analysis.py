"""The comparison with its uncertainty: intervals, tests, correlations and reference lines."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

from captionbench.core.storage import StoredFormat
from captionbench.reporting.choice import Choice, choose
from captionbench.reporting.comparison import Cell, Row, build_comparison, score_columns
from captionbench.reporting.gains import Gain, gains_of
from captionbench.scoring.correlation import RankCorrelation, rank_correlation
from captionbench.scoring.lines import Estimates, Lines, beats_the_constant, without_tests
from captionbench.scoring.results import DECIMALS, CellResult, Statistics
from captionbench.scoring.significance import Estimate, Resampled, resample_metrics, units_of

ANALYSIS = StoredFormat("analysis", 1)
PREDICTORS = {"encoder_params": "parameters", "top5_error": "ImageNet error"}


@dataclass(frozen=True)
class Analysis:
    """`table` is the comparison, with the further columns that docs/formats.md lists.

    `correlations` are of CIDEr, by decoder and predictor. `units` counts what is resampled.
    """

    table: pd.DataFrame
    choice: Choice
    correlations: dict[str, dict[str, RankCorrelation]]
    lines: dict[str, Estimates]
    constant_caption: str
    images: int
    units: int
    gains: list[Gain] = field(default_factory=list)

    @property
    def beats_the_constant(self) -> bool:
        return beats_the_constant(self.table["cider"], self.lines)

    def beyond_the_table(self) -> dict[str, Any]:
        content = {name: value for name, value in asdict(self).items() if name != "table"}
        return _rounded({**content, "lines": without_tests(self.lines)})


def analyse(
    results: Mapping[Cell, CellResult],
    statistics: Mapping[Cell, Statistics],
    lines: Lines,
    groups: Mapping[str, str],
) -> Analysis:
    table = build_comparison(results)
    seeds: dict[Row, list[Cell]] = {}
    for cell in results:
        seeds.setdefault(cell.row, []).append(cell)
    first = next(iter(statistics.values()))
    runs = {row: [statistics[cell] for cell in own] for row, own in seeds.items()}
    resampled, columns = (
        resample_metrics(score_columns(table), runs, groups),
        dict[str, pd.Series](),
    )
    for key in resampled:
        columns |= _uncertainty(key, resampled[key])
        spread = [pd.Series(results[c].scores[key] for c in own).std() for own in seeds.values()]
        columns[f"{key}_sd"] = pd.Series(spread).round(DECIMALS)
    table = pd.concat([table, pd.DataFrame(columns).dropna(axis=1, how="all")], axis=1)
    on_test = resampled["cider"] if table["split"].iloc[0] == "test" else None
    single_models = table[table["members"] == 0]
    return Analysis(
        table,
        choose(single_models, resampled["val_cider"], on_test),
        _correlations(single_models),
        lines.estimates(groups),
        lines.constant_caption,
        len(first.images),
        len(set(units_of(first.images, groups))),
        gains_of(results, resampled["cider"], resampled["val_cider"]),
    )


def _uncertainty(key: str, resampled: Resampled[Row]) -> dict[str, pd.Series]:
    rows = list(resampled.scores)

    def tested(alike: str) -> list[Estimate | None]:
        """Among the rows that have the same `alike`. A row that is alone is not tested."""
        found: dict[Row, Estimate] = {}
        for name in {getattr(row, alike) for row in rows}:
            family = [row for row in rows if getattr(row, alike) == name]
            found |= resampled.estimates(family) if len(family) > 1 else {}
        return [found.get(row) for row in rows]

    alone = [resampled.estimates([row])[row] for row in rows]
    return {
        f"{key}_low": pd.Series([found.low for found in alone]).round(DECIMALS),
        f"{key}_high": pd.Series([found.high for found in alone]).round(DECIMALS),
        **{
            f"{key}_{suffix}": pd.Series([e and e.p for e in tested(alike)], dtype=float).round(4)
            for suffix, alike in (("p", "decoder"), ("p_decoders", "encoder"))
        },
    }


def _correlations(table: pd.DataFrame) -> dict[str, dict[str, RankCorrelation]]:
    found: dict[str, dict[str, RankCorrelation]] = {}
    for decoder, rows in table.groupby("decoder", sort=False):
        for predictor in PREDICTORS:
            known = rows.dropna(subset=predictor)
            if correlation := rank_correlation(list(known[predictor]), list(known["cider"])):
                found.setdefault(decoder, {})[predictor] = correlation
    return found


def _rounded(value: Any) -> Any:
    """So that the last bits of another machine's arithmetic do not show in git, even as -0.0."""
    if isinstance(value, dict):
        return {key: _rounded(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return round(value, 4) + 0.0 if isinstance(value, float) else value
