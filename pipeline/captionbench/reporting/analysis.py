"""The comparison with its uncertainty: the choice, the verdict, and all that bears on them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pandas as pd

from captionbench.core.storage import StoredFormat
from captionbench.decoders.registry import LORA
from captionbench.reporting.comparison import (
    Cell,
    build_comparison,
    cells_by_row,
    score_columns,
    trained,
)
from captionbench.reporting.gains import Gain, gain_of_tuning, gains_of
from captionbench.reporting.rows import ROW, Row
from captionbench.reporting.slices import Slice, score_slices
from captionbench.scoring.correlation import RankCorrelation, rank_correlation
from captionbench.scoring.lines import Estimates, Lines, beats_the_constant, without_tests
from captionbench.scoring.results import DECIMALS, CellResult, Statistics, commonest
from captionbench.scoring.significance import Gap, Resampled, resample_metrics, units_of
from captionbench.scoring.verdict import Verdict, verdict_on

ANALYSIS = StoredFormat("analysis", 1)
PREDICTORS = {"encoder_params": "parameters", "top5_error": "ImageNet error"}


@dataclass(frozen=True)
class Rival:
    """Another encoder under the best's decoder. The gaps are the best's lead in CIDEr."""

    encoder: str
    on_validation: Gap
    p: float
    on_test: Gap | None


@dataclass(frozen=True)
class Choice:
    """The best row, and the `smallest` encoder that is not measurably worse, which may be its own.

    `rival` is that smallest one if it is another, and else the runner-up. The `level` lists hold
    the other encoders, and the best encoder's other decoders, that cannot be told from the best.
    """

    row: Row
    smallest: str
    share_first: float
    rival: Rival | None
    level_encoders: list[str]
    level_decoders: list[str]


@dataclass(frozen=True)
class Nearest:
    """The chosen row's lead over copying from the nearest training photo, as `encoder` sees it."""

    encoder: str
    lead: Gap
    p: float


@dataclass(frozen=True)
class Analysis:
    """`table` is the comparison, with the further columns that docs/formats.md lists.

    `correlations` are of CIDEr, by decoder and predictor. `units` counts what is resampled. There
    is no `verdict` in a table of one row, or if the test split was not scored. `findings` are by
    metric and row. `untuned` is the encoder that the reference line before tuning is of.
    """

    table: pd.DataFrame
    choice: Choice
    correlations: dict[str, dict[str, RankCorrelation]]
    lines: dict[str, Estimates]
    constant_caption: str
    images: int
    units: int
    gains: list[Gain] = field(default_factory=list)
    val_images: int = 0
    val_units: int = 0
    verdict: Verdict[Row] | None = None
    nearest: Nearest | None = None
    untuned: str | None = None
    slices: dict[str, list[Slice]] = field(default_factory=dict)
    findings: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    resampled: Mapping[str, Resampled[Row]] = field(default_factory=dict)

    @property
    def rows(self) -> list[Row]:
        return list(self.table[ROW])

    @property
    def beats_the_constant(self) -> bool:
        """Where any were trained, one of those must."""
        ours = [row for row in self.rows if row.is_ours] or self.rows
        return beats_the_constant((self.figures(row)["cider"] for row in ours), self.lines)

    @property
    def leader(self) -> Row:
        """On the scored split, whatever validation chose."""
        return _leader(self.resampled["cider"], self.choice.row)

    @property
    def split(self) -> str:
        """The one that was scored, in a word to read."""
        return "validation" if self.table["split"].iloc[0] == "val" else "test"

    def figures(self, row: Row) -> pd.Series:
        return self.table.iloc[self.rows.index(row)]

    def beyond_the_table(self) -> dict[str, Any]:
        content = asdict(replace(self, resampled={}), dict_factory=_as_stored)
        del content["table"], content["resampled"]
        return _rounded({**content, "lines": without_tests(self.lines)})


def analyse(
    results: Mapping[Cell, CellResult],
    statistics: Mapping[Cell, Statistics],
    lines: Lines,
    groups: Mapping[str, str],
    nearest: Mapping[str, Statistics] | None = None,
    labels: Mapping[str, Mapping[str, str]] | None = None,
    untuned: Mapping[str, Statistics] | None = None,
) -> Analysis:
    """`nearest` and `untuned` are reference lines by encoder. `labels` are by column and image."""
    table = build_comparison(results)
    seeds = cells_by_row(results)
    runs = {row: [statistics[cell] for cell in own] for row, own in seeds.items()}
    resampled = resample_metrics(score_columns(table), runs, groups)
    columns: dict[str, pd.Series] = {}
    for key in resampled:
        columns |= _uncertainty(key, resampled[key], list(runs))
        by_seed = ([results[cell].scores.get(key) for cell in own] for own in seeds.values())
        spread = [pd.Series(scores, dtype=float).std() for scores in by_seed]
        columns[f"{key}_sd"] = pd.Series(spread).round(DECIMALS)
    table = pd.concat([table, pd.DataFrame(columns).dropna(axis=1, how="all")], axis=1)
    scored, val = resampled["cider"], resampled.get("val_cider", resampled["cider"])
    on_test = scored if table["split"].iloc[0] == "test" else None
    choice = _choose(table, val, on_test)
    chosen, copying, nearest = runs[choice.row], None, nearest or {}
    floors = {"constant": lines.statistics["constant"]}
    if encoders := [row.encoder for row in val.ranked(val.scores) if row.encoder in nearest]:
        copied = nearest[encoders[0]]
        copying = _against_copying(encoders[0], chosen, copied, groups)
        floors["nearest"] = copied
    before = {
        row: untuned[row.encoder]
        for row in val.ranked(val.scores)
        if untuned
        and row.encoder in untuned
        and results[seeds[row][0]].model.get("decoder") == LORA
    }
    if best_tuned := next(iter(before), None):
        floors["untuned"] = before[best_tuned]
    lines = replace(lines, statistics=floors | lines.statistics)
    split = table["split"].iloc[0]
    tunings = [gain_of_tuning(row, runs[row], own, groups, split) for row, own in before.items()]
    return Analysis(
        table,
        choice,
        _correlations(trained(table)),
        lines.estimates(groups),
        lines.constant_caption,
        len(chosen[0].images),
        scored.units,
        [*tunings, *gains_of(results, scored, val)],
        len(chosen[0].val_images),
        len(set(units_of(chosen[0].val_images, groups))),
        verdict_on(on_test, choice.row) if on_test else None,
        copying,
        best_tuned.encoder if best_tuned else None,
        score_slices(labels or {}, runs, groups, _leader(scored, choice.row)),
        {
            key: {row.name: commonest(own[0].findings[key]) for row, own in runs.items()}
            for key in chosen[0].findings
        },
        resampled,
    )


def _choose(table: pd.DataFrame, val: Resampled[Row], test: Resampled[Row] | None) -> Choice:
    """Among the single models, by validation alone. What is claimed of it is the verdict's."""
    ranked = val.ranked(row for row in table[ROW] if row.is_single and row in val.scores)
    best = ranked[0]
    encoders = val.estimates(row for row in ranked if row.decoder == best.decoder)
    decoders = val.estimates(row for row in ranked if row.encoder == best.encoder)
    level = [row for row, found in encoders.items() if not found.is_worse]
    sizes = table.dropna(subset="encoder_params").groupby("encoder")["encoder_params"].first()
    sized = [row for row in level if row.encoder in sizes]
    # Nothing is known to be smaller than features that came with no count.
    smallest = min(sized, key=lambda row: sizes[row.encoder]) if best in sized else best
    rival = None
    if len(encoders) > 1:
        other = list(encoders)[1] if smallest == best else smallest
        on_test = test.gap(best, other) if test else None
        rival = Rival(other.encoder, val.gap(best, other), encoders[other].p, on_test)
    return Choice(
        best,
        smallest.encoder,
        val.share_first(best, encoders),
        rival,
        [row.encoder for row in level[1:]],
        [row.decoder for row, found in decoders.items() if not found.is_worse][1:],
    )


def _leader(cider: Resampled[Row], chosen: Row) -> Row:
    return cider.ranked([chosen, *cider.scores])[0]


def _uncertainty(key: str, resampled: Resampled[Row], rows: Sequence[Row]) -> dict[str, pd.Series]:
    having = [row for row in rows if row in resampled.scores]

    def against_the_best(row: Row, alike: str) -> float | None:
        """Of the rows that have the same `alike`. A row that is alone is not tested."""
        family = [own for own in having if not alike or getattr(own, alike) == getattr(row, alike)]
        return resampled.p(resampled.ranked(family)[0], row) if len(family) > 1 else None

    families = {"p": "decoder", "p_decoders": "encoder"} | ({"p_all": ""} if key == "cider" else {})
    figures = {
        row: {
            f"{key}_low": round(resampled.interval(row)[0], DECIMALS),
            f"{key}_high": round(resampled.interval(row)[1], DECIMALS),
            **{f"{key}_{name}": against_the_best(row, alike) for name, alike in families.items()},
        }
        for row in having
    }
    return dict(pd.DataFrame([figures.get(row, {}) for row in rows], dtype=float).round(4).items())


def _against_copying(
    encoder: str, chosen: Sequence[Statistics], copied: Statistics, groups: Mapping[str, str]
) -> Nearest:
    pair = resample_metrics(["cider"], {"chosen": chosen, "copied": [copied]}, groups)["cider"]
    return Nearest(encoder, pair.gap("chosen", "copied"), pair.p("chosen", "copied"))


def _correlations(table: pd.DataFrame) -> dict[str, dict[str, RankCorrelation]]:
    found: dict[str, dict[str, RankCorrelation]] = {}
    for decoder, rows in table.groupby("decoder", sort=False):
        for predictor in PREDICTORS:
            known = rows.dropna(subset=predictor)
            if correlation := rank_correlation(list(known[predictor]), list(known["cider"])):
                found.setdefault(decoder, {})[predictor] = correlation
    return found


def _as_stored(fields: list[tuple[str, Any]]) -> dict[str, Any]:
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
