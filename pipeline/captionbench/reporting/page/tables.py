"""The page's tables of results: the leaders, each decoder's, slices, wording and the ranking."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from statistics import fmean
from typing import Any

import pandas as pd

from captionbench.reporting.analysis import Analysis
from captionbench.reporting.comparison import best_first, trained
from captionbench.reporting.evidence import Evidence
from captionbench.reporting.page.charts import MOST_NAMED_POINTS
from captionbench.reporting.phrases import findings_sentence
from captionbench.reporting.ranking import Ranking, ranking_table
from captionbench.reporting.rows import ROW, Row
from captionbench.reporting.scores import (
    LINE_LABELS,
    NAME,
    SEED_SD,
    line_rows,
    score_entry,
    score_table,
)
from captionbench.reporting.slices import Slice
from captionbench.reporting.table import BEST, PARAMS, Entries, Entry, Table, estimate, number
from captionbench.scoring.registry import metrics_among

MOST_ROWS, MOST_BY_SLICE = 10, 4


def cider_titles(analysis: Analysis) -> dict[str, str]:
    """The columns of the measure that decides, which say which photos they are of."""
    validation = f"Validation {analysis.title}"
    if analysis.split == "validation":
        return {analysis.measure: validation}
    return {"val_cider": validation, analysis.measure: f"Test {analysis.title}"}


def overview_table(analysis: Analysis) -> Table:
    """The best on validation, and any other row that a reader would look for."""
    chosen, ciders, body = analysis.choice, cider_titles(analysis), []
    sought = chosen, analysis.leader if analysis.tested else chosen
    has_seeds = analysis.table["seeds"].max() > 1

    def against_the_chosen(row: Row) -> Entries:
        if row == chosen:
            return {"Against the chosen": "chosen"}
        said = "worse" if analysis.beats(chosen, row) else "too close to call"
        said = "better" if analysis.beats(row, chosen) else said
        p = analysis.tested[analysis.measure].p(chosen, row)
        return {"Against the chosen": said, "p": _p_entry(p)}

    for place, figures in enumerate(best_first(analysis.table).to_dict("records")):
        if (row := figures[ROW]) in sought or place < MOST_ROWS or not row.is_ours:
            body.append(
                {
                    NAME: Entry(row.name, mark=BEST if row == chosen else ""),
                    **{key: score_entry(figures, key) for key in ciders},
                    "Without leaked photos": number(figures.get("unleaked_cider")),
                    "Seeds": number(figures["seeds"] if has_seeds else None, ".0f"),
                    **(against_the_chosen(row) if analysis.verdict else {}),
                }
            )
    return Table(body, line_rows(analysis.lines), {NAME: "Model", **ciders})


def decoder_table(rows: pd.DataFrame, analysis: Analysis) -> Table:
    """`rows` have each encoder's `speed`."""
    key, ciders = analysis.measure, cider_titles(analysis)
    table = score_table(rows, analysis.lines, "p" if len(rows) > 1 else None).beside(
        {
            "No.": number(place if len(rows) > MOST_NAMED_POINTS else None, ".0f"),
            "cider_p": _p_entry(row.get(f"{key}_p") if row[key] < rows[key].max() else None),
            "Top-5 error (%)": number(row["top5_error"]),
            "Images/s": number(row["speed"], ",.1f" if row["speed"] >= 1 else ".2f"),
        }
        for place, row in enumerate(rows.to_dict("records"), 1)
    )
    scores = *ciders, "cider_p", SEED_SD, *metrics_among(rows)
    table = table.only(NAME, "No.", *scores, PARAMS, "Top-5 error (%)", "Images/s")
    return table.titled({"cider_p": "p", **ciders})


def slice_table(analysis: Analysis, column: str, slices: Sequence[Slice]) -> Table:
    """Of the chosen row, those that lead on some slice, and the next best on validation."""
    leaders = (one.scores[0].row for one in slices if one.scores)
    wanted = [analysis.choice, *leaders, *best_first(analysis.table)[ROW]]
    shown, body = list(dict.fromkeys(wanted))[:MOST_BY_SLICE], list[Entries]()
    for one in slices:
        scores = {
            own.row: estimate(own.score, own.low, own.high, "" if place else BEST)
            for place, own in enumerate(one.scores)
        }
        body.append(
            {
                f"By {column}": one.value,
                "Photos": number(one.images, ",.0f"),
                **{row.name: scores.get(row, "") for row in shown},
                "Another leads": "" if one.p is None else one.scores[0].row.name,
                "p": _p_entry(one.p),
            }
        )
    return Table(body)


def made_up_table(analysis: Analysis) -> Table:
    return Table(
        [
            {
                "Model": figures[ROW].name,
                "Captions (%)": score_entry(figures, "made_up"),
                "Commonest": findings_sentence(analysis.findings["made_up"][figures[ROW].name]),
            }
            for figures in best_first(analysis.table).to_dict("records")
        ]
    )


def diversity_table(captions: Mapping[Row, Mapping[str, str]], evidence: Evidence) -> Table:
    split, trained_on = evidence.vocabulary.split, dict[str, set[tuple[str, ...]]]()
    for train, scored in evidence.folds or [(evidence.train, evidence.references)]:
        known = {tuple(split(text)) for texts in train.values() for text in texts}
        trained_on |= dict.fromkeys(scored, known)

    def entries(name: str, texts: Mapping[str, str]) -> Entries:
        words = {image: tuple(split(text)) for image, text in texts.items()}
        copied = fmean(own in trained_on[image] for image, own in words.items())
        return {
            "Model": name,
            "Distinct captions": number(len(set(words.values())) / len(words), ".0%"),
            "Copied from training": number(copied, ".0%"),
            "Words used": number(len({word for own in words.values() for word in own}), ",.0f"),
            "Mean length": number(fmean(map(len, words.values()))),
        }

    references = enumerate(evidence.references.items())
    human = entries(LINE_LABELS["human"], {i: own[n % len(own)] for n, (i, own) in references})
    return Table([entries(row.name, own) for row, own in captions.items()], [human])


def ranking_section(ranking: Ranking, comparison: pd.DataFrame) -> dict[str, Any]:
    """The ranking beside the trained scores, of rows that had the weights that were ranked."""
    ranked = {(row.encoder, row.weights) for row in ranking.scored}
    ciders: dict[str, dict[str, float]] = {}  # by decoder and encoder
    for row in trained(comparison).to_dict("records"):
        if (row["encoder"], row["weights"]) in ranked:
            ciders.setdefault(row["decoder"], {})[row["encoder"]] = row["val_cider"]
    columns = {f"Validation CIDEr, {decoder}": own for decoder, own in ciders.items()}
    table = (
        ranking_table(ranking)
        .beside(
            {title: number(own.get(row.encoder)) for title, own in columns.items()}
            for row in ranking.scored
        )
        .only(
            "Encoder", "Place", "Score", *columns, "Photos", PARAMS, "Photos/s", "Full extraction"
        )
    )
    remarks = ranking.cautions
    for decoder, scores in ciders.items():
        in_order = [scores[row.encoder] for row in ranking.scored if row.encoder in scores]
        if gaps := [first - second for first, second in combinations(in_order, 2)]:
            equal = f", and {gaps.count(0)} score the same" if 0 in gaps else ""
            remarks.append(
                f"Trained with {decoder}, {sum(gap > 0 for gap in gaps)} of {len(gaps)} pair(s) of "
                f"encoders come in the ranking's order on validation{equal}."
            )
    return {"table": table.titled({"Photos/s": "Images/s"}), "remarks": remarks + ranking.failures}


def _p_entry(p: float | None) -> Entry:
    entry = number(p, ".3f")
    return replace(entry, text="<0.001") if p is not None and p < 0.001 else entry
