"""The comparison as tables to read, in a terminal as well as rendered."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd
from tabulate import tabulate

from captionbench.encoders.origins import has_random_weights, saw_web_pairs
from captionbench.reporting.comparison import FINE_TUNED, score_columns
from captionbench.scoring.registry import METRICS, is_lower_better, metric_class, metrics_among
from captionbench.scoring.significance import LEVEL, ScoreInterval

LEVEL_MARK = "†"
LINE_LABELS = {
    "constant": "One constant caption",
    "nearest": "Nearest training photo",
    "human": "One human caption",
}
LOWER_MARK = "↓"
WEB_MARK = "web-trained"
# The titles of the columns that stand beside the metrics'.
_OTHER_TITLES = {
    *("Encoder", "Ensemble", "Decoder", "Caption", "System", "Beam", "No.", "p", "Val CIDEr"),
    *("95% interval", "Seed SD", "Params (M)", "Top-5 error", "Images/s", "Captioner"),
    *("Model", "Test CIDEr", "Validation CIDEr"),
}


class _Titles(dict[str, str]):
    """By key, as the registry has them now. No two columns get the same."""

    def __missing__(self, key: str) -> str:
        names = metrics_among([*METRICS, key])
        titles = {name: " ".join(metric_class(name).title.split()) or name for name in names}
        title, earlier = titles[key], list(titles.values())[: list(titles).index(key)]
        if title in _OTHER_TITLES or title in earlier:
            title += f" ({key})"
        return title + f" {LOWER_MARK}" * is_lower_better(key)


TITLES = _Titles(val_cider="Val CIDEr")


def on_arrows(keys: Iterable[str]) -> list[str]:
    """A note, if any of these metrics needs it."""
    return [f"Under {LOWER_MARK}, lower is better."] * any(map(is_lower_better, keys))


def comparison_markdown(
    comparison: pd.DataFrame,
    notes: Sequence[str],
    opening: Sequence[str] = (),
    remarks: Mapping[str, Sequence[str]] | None = None,
) -> str:
    """`opening` are paragraphs for the top, and `remarks` go under their decoder's table."""
    parts = ["# Comparison", *opening, "\n".join(f"- {note}" for note in notes)]
    for decoder, rows in comparison.groupby("decoder", sort=False):
        by_size = rows.sort_values(["encoder_params", "encoder"])
        parts += [f"## {as_text(str(decoder))}", _table(by_size), *(remarks or {}).get(decoder, ())]
    return "\n\n".join(parts) + "\n"


def as_text(text: str) -> str:
    """Escape what Markdown would take for mark-up. An underscore inside a word is not."""
    special = r"[\\`*\[\]>|&~$]|<(?! )|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", " ".join(text.split()))


def row_labels(rows: pd.DataFrame, column: str = "encoder") -> list[str]:
    """The names in `column`, marked for how their models were trained."""
    flags = (rows.get(name, [False] * len(rows)) for name in ("self_critical", "judges_own"))
    return list(map(encoder_label, rows[column], rows["weights"], *flags))


def encoder_label(
    encoder: str, weights: str, self_critical: bool = False, judges_own: bool = False
) -> str:
    flags = ["random weights"] * has_random_weights(weights)
    flags += ["fine-tuned"] * (FINE_TUNED in weights)
    flags += [WEB_MARK] * saw_web_pairs(encoder, weights)
    flags += ["self-critical"] * self_critical + ["judge's own"] * judges_own
    return f"{encoder} ({', '.join(flags)})" if flags else encoder


def row_title(rows: pd.DataFrame) -> str:
    if any(rows.get("outside", ())):
        return "Captioner"
    return "Ensemble" if any(rows.get("members", ())) else "Encoder"


def millions(count: float) -> str:
    return "" if pd.isna(count) else f"{count / 1e6:.1f}"


def _table(rows: pd.DataFrame) -> str:
    columns = {
        row_title(rows): list(map(as_text, row_labels(rows))),
        "Params (M)": list(map(millions, rows["encoder_params"])),
    }
    for key in score_columns(rows.dropna(axis=1, how="all")):
        columns[TITLES[key]] = marked_scores(rows, key)
        columns |= cider_uncertainty(rows) if key == "cider" else {}
    return markdown_table(columns)


def lines_markdown(lines: Mapping[str, Mapping[str, ScoreInterval]], constant_caption: str) -> str:
    columns = {"Caption": [LINE_LABELS[name] for name in lines]}
    for key in metrics_among(lines["constant"]):
        found = [line[key] for line in lines.values()]
        columns[TITLES[key]] = [f"{one.score:.1f}" for one in found]
        if key == "cider":
            columns["95% interval"] = [f"{one.low:.1f} to {one.high:.1f}" for one in found]
    remark = f'The constant caption is "{as_text(constant_caption)}".'
    remark += " The nearest photo's is copied from training." * ("nearest" in lines)
    remark += " The human one has a reference fewer, which lowers its score." * ("human" in lines)
    return f"## Reference lines\n\n{markdown_table(columns)}\n\n{remark}\n"


def marks(rows: pd.DataFrame, key: str, test: str = "p") -> list[str]:
    """`best`, `level` for a score that the column's `test` cannot tell from it, or nothing."""
    best = f"{rows[key].min() if is_lower_better(key) else rows[key].max():.1f}"
    p_values = rows.get(f"{key}_{test}", [0] * len(rows))
    return [
        ""
        if pd.isna(value)
        else "best"
        if f"{value:.1f}" == best
        else "level"
        if p >= LEVEL
        else ""
        for value, p in zip(rows[key], p_values, strict=True)
    ]


def marked_scores(rows: pd.DataFrame, key: str, test: str = "p") -> list[str]:
    styles = {"best": "**{:.1f}**", "level": LEVEL_MARK + "{:.1f}", "": "{:.1f}"}
    pairs = zip(rows[key], marks(rows, key, test), strict=True)
    return ["" if pd.isna(value) else styles[mark].format(value) for value, mark in pairs]


def cider_uncertainty(rows: pd.DataFrame) -> dict[str, list[str]]:
    columns = {}
    if "cider_low" in rows:
        ends = zip(rows["cider_low"], rows["cider_high"], strict=True)
        columns["95% interval"] = [f"{low:.1f} to {high:.1f}" for low, high in ends]
    if "cider_sd" in rows and rows["cider_sd"].notna().all():
        columns["Seed SD"] = [f"{spread:.1f}" for spread in rows["cider_sd"]]
    return columns


def markdown_table(columns: Mapping[str, Sequence[str]], text_columns: int = 1) -> str:
    """Those after the first `text_columns` hold numbers, and are set to the right.

    The titles are escaped here. The cells are Markdown already.
    """
    rule, titles, *rows = tabulate(
        # As headers, the titles would be padded, which a terminal has no room for.
        [list(map(as_text, columns)), *zip(*columns.values(), strict=True)],
        tablefmt="pipe",
        disable_numparse=True,
        colalign=["left" if place < text_columns else "right" for place in range(len(columns))],
    ).split("\n")
    spaced = re.sub(r"\|-(-+)-:", r"| \1: ", re.sub(r"\|:(-+)-", r"| \1 ", rule))
    return "\n".join([titles, spaced, *rows])
