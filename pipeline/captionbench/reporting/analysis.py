"""The comparison with its uncertainty: the choice, the verdict, and all that bears on them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pandas as pd

from captionbench.core.storage import StoredFormat
from captionbench.decoders.registry import LORA
from captionbench.reporting.choice import ranked_rows
from captionbench.reporting.comparison import (
    Cell,
    as_stored,
    build_comparison,
    cells_by_row,
    score_columns,
    trained,
)
from captionbench.reporting.gains import Gain, gain_of_tuning, gains_of
from captionbench.reporting.judging import Judge, Lead
from captionbench.reporting.rows import ROW, Row
from captionbench.reporting.slices import Slice, score_slices
from captionbench.scoring.correlation import RankCorrelation, rank_correlation
from captionbench.scoring.lines import Estimates, Lines, beats_the_constant, without_tests
from captionbench.scoring.registry import measure_among, metric_class
from captionbench.scoring.results import DECIMALS, CellResult, Statistics, commonest
from captionbench.scoring.significance import Resampled, resample_metrics, units_of
from captionbench.scoring.verdict import Verdict, verdict_on

ANALYSIS = StoredFormat("analysis", 2)
PREDICTORS = {"encoder_params": "parameters", "top5_error": "ImageNet error"}


@dataclass(frozen=True)
class Analysis:
    """`table` is the comparison, with the further columns that docs/formats.md lists.

    Its scores are of all `images`. Whatever is tested leaves out the `leaked` ones, and rests on
    `units`; if too few are left, `tested` is empty. There is then no `verdict`, and neither in a
    table of one row, or if the test split was not scored.

    `constant`, `nearest` and `before_tuning` are the choice's leads over those reference lines.
    `correlations` are by decoder and predictor, and `findings` by metric and row.
    """

    table: pd.DataFrame
    choice: Row
    measure: str
    correlations: dict[str, dict[str, RankCorrelation]]
    lines: dict[str, Estimates]
    constant_caption: str
    images: int
    leaked: int
    units: int
    val_images: int
    val_units: int
    folds: int
    untuned: str | None
    findings: dict[str, dict[str, dict[str, int]]]
    tested: Mapping[str, Resampled[Row]]
    verdict: Verdict[Row] | None = None
    constant: Lead | None = None
    nearest: Lead | None = None
    before_tuning: Lead | None = None
    gains: list[Gain] = field(default_factory=list)
    slices: dict[str, list[Slice]] = field(default_factory=dict)

    @property
    def rows(self) -> list[Row]:
        return list(self.table[ROW])

    @property
    def title(self) -> str:
        """Of the measure."""
        return metric_class(self.measure).title

    @property
    def beats_the_constant(self) -> bool:
        """Where any were trained, one of those must."""
        ours = [row for row in self.rows if row.is_ours] or self.rows
        return beats_the_constant((self.figures(row)[self.measure] for row in ours), self.lines)

    @property
    def is_useless(self) -> bool:
        """Whether the choice scores no higher than something that takes no training."""
        return any(round(own.lead.points, DECIMALS) <= 0 for own in self._floors)

    @property
    def is_fit(self) -> bool:
        return all(own.is_shown for own in self._floors)

    @property
    def _floors(self) -> list[Lead]:
        return list(filter(None, (self.constant, self.nearest, self.before_tuning)))

    @property
    def leader(self) -> Row:
        """On the scored split, whatever validation chose."""
        return self.tested[self.measure].ranked([self.choice, *self.rows])[0]

    @property
    def split(self) -> str:
        """The one that was scored, in a word to read."""
        return "validation" if self.table["split"].iloc[0] == "val" else "test"

    @property
    def lacks_seeds(self) -> bool:
        """Whether there are trained rows, and nothing to tell their luck by."""
        seeds = {self.figures(row)["seeds"] for row in self.rows if row.is_ours}
        return seeds == {1} and not self.folds

    def was_candidate(self, row: Row) -> bool:
        return pd.notna(self.figures(row).get("val_cider"))

    def beats(self, first: Row, second: Row) -> bool:
        return bool(self.tested) and self.tested[self.measure].beats(first, second)

    def figures(self, row: Row) -> pd.Series:
        return self.table.iloc[self.rows.index(row)]

    def beyond_the_table(self) -> dict[str, Any]:
        content = asdict(replace(self, tested={}), dict_factory=_with_rows_spelt_out)
        del content["table"], content["tested"]
        content |= {"choice": self.choice._asdict(), "lines": without_tests(self.lines)}
        return _rounded(content)


def analyse(
    results: Mapping[Cell, CellResult],
    statistics: Mapping[Cell, Statistics],
    lines: Lines,
    judge: Judge,
    nearest: Mapping[str, Statistics] | None = None,
    labels: Mapping[str, Mapping[str, str]] | None = None,
    untuned: Mapping[str, Statistics] | None = None,
) -> Analysis:
    """`nearest` and `untuned` are reference lines by encoder. `labels` are by column and image."""
    table, cells, nearest = build_comparison(results), cells_by_row(results), nearest or {}
    runs = {row: [statistics[cell] for cell in own] for row, own in cells.items()}
    choice, *_ = ranked = ranked_rows(as_stored(results))
    keys, first = score_columns(table), runs[choice][0]
    ours, measure = [row for row in runs if row.is_ours], measure_among(keys)
    whole = resample_metrics(keys, runs, judge.groups, ours, judge.folds)
    tested = judge.tested(whole, runs, choice) if judge.has_enough(first) else {}
    table = _with_uncertainty(table, whole, tested, results)
    table["recommended"] = [row == choice for row in runs]
    table["leaked_photos"] = leaked = len(judge.leaked.intersection(first.images))
    if leaked and tested:
        table["unleaked_cider"] = [round(tested[measure].scores[row], DECIMALS) for row in runs]

    copying = next((row.encoder for row in ranked if row.encoder in nearest), None)
    before = {
        row: untuned[row.encoder]
        for row, own in ranked.items()
        if untuned and row.encoder in untuned and own[0]["model"].get("decoder") == LORA
    }
    tuned = next(iter(before), None)
    floors = {"constant": lines.statistics["constant"]}
    floors |= {"nearest": nearest[copying]} if copying else {}
    floors |= {"untuned": before[tuned]} if tuned else {}
    analysis = Analysis(
        table,
        choice,
        measure,
        _correlations(trained(table), measure),
        replace(lines, statistics=floors | lines.statistics).estimates(judge.groups),
        lines.constant_caption,
        len(first.images),
        leaked,
        judge.units(first.images),
        len(first.val_images),
        len(set(units_of(first.val_images, judge.groups))),
        len(set(judge.folds.values())),
        tuned.encoder if tuned else None,
        {
            key: {row.name: commonest(own[0].findings[key]) for row, own in runs.items()}
            for key in first.findings
        },
        tested,
    )
    if not tested:
        return analysis
    split, fair = table["split"].iloc[0], judge.unleaked(runs)
    tunings = [
        gain_of_tuning(row, judge.lead(runs[row], own, row.encoder), split)
        for row, own in before.items()
    ]
    return replace(
        analysis,
        verdict=verdict_on(tested[measure], choice) if split == "test" else None,
        constant=judge.lead(runs[choice], floors["constant"]),
        nearest=judge.lead(runs[choice], floors["nearest"], copying) if copying else None,
        before_tuning=judge.lead(runs[choice], before[tuned], tuned.encoder) if tuned else None,
        gains=[*tunings, *gains_of(results, tested[measure], list(ranked))],
        slices=score_slices(labels or {}, fair, judge.groups, analysis.leader),
    )


def _with_uncertainty(
    table: pd.DataFrame,
    whole: Mapping[str, Resampled[Row]],
    tested: Mapping[str, Resampled[Row]],
    results: Mapping[Cell, CellResult],
) -> pd.DataFrame:
    cells, columns = cells_by_row(results), dict[str, pd.Series]()
    for key, resampled in whole.items():
        figures = [_interval(key, resampled, row) | _tests(key, tested, row) for row in cells]
        columns |= dict(pd.DataFrame(figures, dtype=float).round(4).items())
        by_seed = ([results[cell].scores.get(key) for cell in own] for own in cells.values())
        spread = [pd.Series(scores, dtype=float).std() for scores in by_seed]
        columns[f"{key}_sd"] = pd.Series(spread).round(DECIMALS)
    return pd.concat([table, pd.DataFrame(columns).dropna(axis=1, how="all")], axis=1)


def _interval(key: str, resampled: Resampled[Row], row: Row) -> dict[str, float]:
    if row not in resampled.scores:
        return {}
    low, high = resampled.interval(row)
    return {f"{key}_low": round(low, DECIMALS), f"{key}_high": round(high, DECIMALS)}


def _tests(key: str, tested: Mapping[str, Resampled[Row]], row: Row) -> dict[str, float]:
    """Against the best of the rows with the same decoder, with the same encoder, and of all."""
    if key not in tested or row not in (own := tested[key]).scores:
        return {}
    families: dict[str, Sequence[Row]] = {
        "p": [other for other in own.scores if other.decoder == row.decoder],
        "p_decoders": [other for other in own.scores if other.encoder == row.encoder],
        "p_all": list(own.scores) if key == measure_among(tested) else [],
    }
    return {
        f"{key}_{name}": own.p(own.ranked(family)[0], row)
        for name, family in families.items()
        if len(family) > 1
    }


def _correlations(table: pd.DataFrame, measure: str) -> dict[str, dict[str, RankCorrelation]]:
    found: dict[str, dict[str, RankCorrelation]] = {}
    for decoder, rows in table.groupby("decoder", sort=False):
        for predictor in PREDICTORS:
            known = rows.dropna(subset=predictor)
            if correlation := rank_correlation(list(known[predictor]), list(known[measure])):
                found.setdefault(decoder, {})[predictor] = correlation
    return found


def _with_rows_spelt_out(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """A field `row` is stored as its encoder and its decoder."""
    stored: dict[str, Any] = {}
    for name, value in fields:
        stored |= value._asdict() if name == "row" else {name: value}
    return stored


def _rounded(value: Any) -> Any:
    """So that the last bits of another machine's arithmetic do not show in git, even as -0.0."""
    if isinstance(value, dict):
        return {key: _rounded(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return round(value, 4) + 0.0 if isinstance(value, float) else value
