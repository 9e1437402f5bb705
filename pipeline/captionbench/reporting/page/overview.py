"""The page's tables across decoders: the leading rows, the slices, and made-up objects."""

from collections.abc import Sequence

from captionbench.reporting.analysis import Analysis
from captionbench.reporting.comparison import Row, best_first
from captionbench.reporting.markdown import LINE_LABELS
from captionbench.reporting.page.tables import (
    Entry,
    Table,
    number,
    p_entry,
    score_entry,
    table_of,
    titles_for,
)
from captionbench.reporting.slices import Slice
from captionbench.reporting.wording import findings_sentence

MOST_ROWS, MOST_BY_SLICE = 10, 4


def overview_table(analysis: Analysis) -> Table:
    """The best on validation, and any other row that a reader would look for."""
    chosen, scored, titles = (
        analysis.choice.row,
        analysis.resampled["cider"],
        titles_for(analysis.split),
    )
    leader, body = scored.ranked(scored.scores)[0], list[dict[str, Entry | str]]()
    smallest = Row(analysis.choice.smallest, chosen.decoder)
    for place, figures in enumerate(best_first(analysis.table).to_dict("records")):
        row = Row(figures["encoder"], figures["decoder"])
        if place >= MOST_ROWS and row not in (chosen, leader, smallest) and not figures["outside"]:
            continue
        said = "chosen" if row == chosen else "too close to call"
        said = (
            "better"
            if scored.beats(row, chosen)
            else "worse"
            if scored.beats(chosen, row)
            else said
        )
        body.append(
            {
                "Model": Entry(row.name, mark="best" * (row == chosen)),
                **{titles[key]: score_entry(figures, key) for key in ("val_cider", "cider")},
                "Against the chosen": said * bool(analysis.verdict),
                "p": p_entry(scored.p(chosen, row) if analysis.verdict and row != chosen else None),
            }
        )
    foot: list[dict[str, Entry | str]] = [
        {
            "Model": LINE_LABELS[name],
            titles["cider"]: Entry.within(
                line["cider"].score, line["cider"].low, line["cider"].high
            ),
        }
        for name, line in analysis.lines.items()
    ]
    return table_of(body, foot)


def slice_table(analysis: Analysis, column: str, slices: Sequence[Slice]) -> Table:
    """Of the chosen row, those that lead on some slice, and the next best on validation."""
    ranked = best_first(analysis.table)
    leaders = (one.scores[0].row for one in slices if one.scores)
    wanted = [analysis.choice.row, *leaders, *map(Row, ranked["encoder"], ranked["decoder"])]
    shown, body = list(dict.fromkeys(wanted))[:MOST_BY_SLICE], list[dict[str, Entry | str]]()
    for one in slices:
        scores = {
            own.row: Entry.within(own.score, own.low, own.high, "best" * (own is one.scores[0]))
            for own in one.scores
        }
        body.append(
            {
                f"By {column}": one.value,
                "Photos": number(one.images, ",.0f"),
                **{row.name: scores.get(row, "") for row in shown},
                "Another leads": "" if one.p is None else one.scores[0].row.name,
                "p": p_entry(one.p),
            }
        )
    return table_of(body)


def made_up_table(analysis: Analysis) -> Table:
    rows: list[dict[str, Entry | str]] = []
    for figures in best_first(analysis.table).to_dict("records"):
        name = Row(figures["encoder"], figures["decoder"]).name
        commonest = findings_sentence(analysis.findings["made_up"][name])
        rows.append(
            {"Model": name, "Captions (%)": score_entry(figures, "made_up"), "Commonest": commonest}
        )
    return table_of(rows)
