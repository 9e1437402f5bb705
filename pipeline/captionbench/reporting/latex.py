"""The comparison as booktabs tables, one a decoder, to `\\input` into a paper."""

import re
from collections.abc import Sequence

import pandas as pd

from captionbench.reporting.analysis import Analysis
from captionbench.reporting.comparison import score_columns
from captionbench.reporting.markdown import (
    LINE_LABELS,
    LOWER_MARK,
    TITLES,
    marks,
    millions,
    on_arrows,
    row_labels,
    row_title,
)
from captionbench.reporting.notes import ON_MADE_UP
from captionbench.reporting.phrases import and_list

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
_SHORT_TITLES = {"meteor": "M", "rouge_l": "R-L", "spice_spacy": "SPICE$^*$"}
_STYLES = {"best": r"\textbf{%s}", "level": r"\underline{%s}", "": "%s"}


def comparison_latex(analysis: Analysis, on_ensembles: Sequence[str] = ()) -> str:
    decoders = analysis.table.groupby("decoder", sort=False)
    tables = [_table(name, rows, analysis, on_ensembles) for name, rows in decoders]
    return "\n\n".join([r"% Needs \usepackage{booktabs}.", *tables]) + "\n"


def as_latex(text: str) -> str:
    return re.sub(
        rf"[\\~^<>|#$%&_{{}}{LOWER_MARK}]", lambda m: _SPELT_OUT.get(m[0], "\\" + m[0]), text
    )


def _table(
    decoder: str, rows: pd.DataFrame, analysis: Analysis, on_ensembles: Sequence[str]
) -> str:
    rows = rows.sort_values(["encoder_params", "encoder"])
    keys = [key for key in score_columns(rows) if key != "val_cider"]
    columns = [list(map(_wrapping, row_labels(rows))), list(map(millions, rows["encoder_params"]))]
    for key in keys:
        cells = [
            _STYLES[mark] % f"{v:.1f}" for v, mark in zip(rows[key], marks(rows, key), strict=True)
        ]
        if key == "cider":
            cells = list(map(_with_margin, cells, rows["cider_low"], rows["cider_high"]))
        columns.append(cells)
    caption = [_caption(decoder, rows, analysis), *map(as_latex, on_arrows(keys))]
    caption += map(as_latex, on_ensembles if rows["members"].any() else ())
    lines = []
    for name, found in analysis.lines.items():
        texts = {key: f"{found[key].score:.1f}" if key in found else "" for key in keys}
        texts["cider"] = _with_margin(texts["cider"], found["cider"].low, found["cider"].high)
        lines.append([rf"\emph{{{LINE_LABELS[name]}}}", "", *texts.values()])
    return "\n".join(
        [
            r"\begin{table*}",
            r"\centering\footnotesize\setlength{\tabcolsep}{2.5pt}",
            rf"\caption{{{' '.join(caption)}}}",
            rf"\label{{tab:captionbench-{decoder}}}\smallskip",
            rf"\begin{{tabular}}{{p{{0.24\linewidth}}{'r' * (1 + len(keys))}}}",
            r"\toprule",
            _line(
                [
                    row_title(rows),
                    "Params",
                    *(_SHORT_TITLES.get(key) or as_latex(TITLES[key]) for key in keys),
                ]
            ),
            r"\midrule",
            *map(_line, zip(*columns, strict=True)),
            r"\midrule",
            *map(_line, lines),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table*}",
        ]
    )


def _caption(decoder: str, rows: pd.DataFrame, analysis: Analysis) -> str:
    seeds, split = rows["seeds"].iloc[0], rows["split"].iloc[0]
    subject = rf"The decoder \texttt{{{as_latex(decoder)}}}"
    runs = ", one seed" if seeds == 1 else f", mean of {seeds} seeds"
    if rows["members"].any():
        subject, runs = "Ensembles", ""
    elif rows["outside"].any():
        subject, runs = "Other captioners", ""
    return (
        f"{subject} on {analysis.images:,} "
        f"{'validation' if split == 'val' else split} images{runs}. Parameters are in millions; "
        f"B-$n$ is BLEU-$n$, {'M is METEOR, ' * ('meteor' in rows)}R-L is ROUGE-L, and "
        r"$\pm$ is half the 95\% interval"
        + (", over images and seeds." if seeds > 1 else ".")
        + r" The best is bold; underlined scores cannot be told from it by a paired test at 5\%, "
        "corrected for all pairs of rows."
        * (len(rows) > 1)
        + " Self-critical models were trained on CIDEr itself." * bool(rows["self_critical"].any())
        + _on_int8(rows)
        + f" {as_latex(ON_MADE_UP)}" * ("made_up" in rows)
        + r" $^*$With spaCy's parser, and so not the official SPICE." * ("spice_spacy" in rows)
    )


def _on_int8(rows: pd.DataFrame) -> str:
    precisions = zip(rows["encoder"], rows.get("extract_precision", ()), strict=False)
    names = [name for name, precision in precisions if "int8" in str(precision)]
    return f" The features of {as_latex(and_list(names))} were made in int8." if names else ""


def _wrapping(label: str) -> str:
    """A long name may break after its dots and slashes, so that the table fits the page."""
    if len(label) <= LONGEST_UNBROKEN:
        return as_latex(label)
    return r"\raggedright " + r"\allowbreak{}".join(map(as_latex, re.split(r"(?<=[./_:])", label)))


def _with_margin(text: str, low: float, high: float) -> str:
    return rf"{text}\,{{\scriptsize$\pm${(high - low) / 2:.1f}}}"


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
