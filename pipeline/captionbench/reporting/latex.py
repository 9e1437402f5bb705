"""The comparison as booktabs tables, one a decoder, to `\\input` into a paper."""

import re
from collections.abc import Sequence

import pandas as pd

from captionbench.reporting.analysis import Analysis
from captionbench.reporting.notes import ON_LONG_CAPTIONS, ON_MADE_UP
from captionbench.reporting.phrases import and_list
from captionbench.reporting.rows import ROW
from captionbench.reporting.scores import NAME, by_size, on_arrows, score_table
from captionbench.reporting.table import BEST, LEVEL_WITH_BEST, LOWER_MARK, PARAMS, Entry, Table
from captionbench.scoring.registry import CIDERS, metrics_among

_SPELT_OUT = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    LOWER_MARK: r"$\downarrow$",
}
LONGEST_UNBROKEN = 18
_SHORT_TITLES = {PARAMS: "Params", "meteor": "M", "rouge_l": "R-L", "spice_spacy": "SPICE$^*$"}
_STYLES = {BEST: r"\textbf{%s}", LEVEL_WITH_BEST: r"\underline{%s}", "": "%s"}


def comparison_latex(
    analysis: Analysis, on_ensembles: Sequence[str], on_leaks: Sequence[str]
) -> str:
    tables = []
    for decoder, rows in analysis.table.groupby("decoder", sort=False):
        rows, keys = by_size(rows), metrics_among(rows)
        notes = [
            *on_leaks,
            *on_arrows(keys),
            *([] if rows[ROW].iloc[0].is_single else on_ensembles),
        ]
        caption = " ".join([*_caption(rows, analysis), *map(as_latex, notes)])
        table = score_table(rows, analysis.lines).only(NAME, PARAMS, *keys)
        tables.append(_latex_table(table, caption, f"tab:captionbench-{decoder}"))
    return "\n\n".join([r"% Needs \usepackage{booktabs}.", *tables]) + "\n"


def as_latex(text: str) -> str:
    return re.sub(
        rf"[\\~^<>|#$%&_{{}}{LOWER_MARK}]", lambda m: _SPELT_OUT.get(m[0], "\\" + m[0]), text
    )


def _latex_table(table: Table, caption: str, label: str) -> str:
    titles = zip(table.columns, table.headings, strict=True)

    def figures(row: Sequence[Entry]) -> list[str]:
        return list(map(_figure, table.columns[1:], row[1:]))

    return "\n".join(
        [
            r"\begin{table*}",
            r"\centering\footnotesize\setlength{\tabcolsep}{2.5pt}",
            rf"\caption{{{caption}}}",
            rf"\label{{{label}}}\smallskip",
            rf"\begin{{tabular}}{{p{{0.24\linewidth}}{'r' * (len(table.columns) - 1)}}}",
            r"\toprule",
            _line(*(_SHORT_TITLES.get(key) or as_latex(title) for key, title in titles)),
            r"\midrule",
            *(_line(_wrapping(row[0].text), *figures(row)) for row in table.grid(table.rows)),
            r"\midrule",
            *(_line(rf"\emph{{{row[0].text}}}", *figures(row)) for row in table.grid(table.foot)),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table*}",
        ]
    )


def _caption(rows: pd.DataFrame, analysis: Analysis) -> list[str]:
    row, fewest, seeds = rows[ROW].iloc[0], rows["seeds"].min(), rows["seeds"].max()
    subject, runs = row.plural, ""
    if row.is_trained:
        subject = rf"The decoder \texttt{{{as_latex(row.decoder)}}}"
        runs = (
            ", one seed"
            if seeds == 1
            else f", mean of {'up to ' if fewest < seeds else ''}{seeds} seeds"
        )
    meteor = "M is METEOR, " if "meteor" in rows else ""
    sentences = [
        f"{subject} on {analysis.images:,} {analysis.split} images{runs}.",
        rf"Parameters are in millions; B-$n$ is BLEU-$n$, {meteor}R-L is ROUGE-L, and $\pm$ is "
        rf"half the 95\% interval{', over images and seeds' if seeds > 1 else ''}.",
    ]
    if len(rows) > 1:
        sentences.append(
            r"The best is bold; underlined scores cannot be told from it by a paired test at 5\%, "
            "corrected for the number of rows."
        )
    if rows["recommended"].any():
        sentences.append(f"The recommended model is {as_latex(analysis.choice.name)}.")
    if rows["self_critical"].any():
        sentences.append("Self-critical models were trained on CIDEr itself.")
    precisions = zip(rows["encoder"], rows.get("extract_precision", ()), strict=False)
    if in_int8 := [name for name, precision in precisions if "int8" in str(precision)]:
        sentences.append(f"The features of {as_latex(and_list(in_int8))} were made in int8.")
    if "cider_long" in rows:
        sentences.append(as_latex(ON_LONG_CAPTIONS))
    if "made_up" in rows:
        sentences.append(as_latex(ON_MADE_UP))
    if "spice_spacy" in rows:
        sentences.append(r"$^*$With spaCy's parser, and so not the official SPICE.")
    return sentences


def _wrapping(label: str) -> str:
    """A long name may break after its dots and slashes, so that the table fits the page."""
    if len(label) <= LONGEST_UNBROKEN:
        return as_latex(label)
    return r"\raggedright " + r"\allowbreak{}".join(map(as_latex, re.split(r"(?<=[./_:])", label)))


def _figure(key: str, entry: Entry) -> str:
    """Only CIDEr has its margin, for want of room."""
    text = _STYLES[entry.mark] % entry.text
    return rf"{text}\,{{\scriptsize$\pm${entry.margin}}}" if key in CIDERS else text


def _line(*cells: str) -> str:
    return " & ".join(cells) + r" \\"
