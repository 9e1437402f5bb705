"""A ranking's scores against what each encoder costs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from captionbench.core.errors import some_of
from captionbench.reporting.markdown import encoder_label
from captionbench.reporting.plots import save_figure

if TYPE_CHECKING:
    from captionbench.reporting.ranking import Ranked

MOST_NAMED = 30


def plot_ranking(rows: Sequence["Ranked"], path: Path) -> None:
    """The points are numbered, since names among dozens of them would cover each other."""
    timed: list[tuple[int, Any]] = [(n, r) for n, r in enumerate(rows, 1) if r.extraction_seconds]
    figure = Figure(
        figsize=(10, max(4.6, 0.21 * min(MOST_NAMED, len(timed)))), layout="constrained"
    )
    axes = figure.subplots()
    for place, (number, row) in enumerate(timed):
        minutes, colour = row.extraction_seconds / 60, "C0" if row.on_frontier else "0.45"
        name = f"{number}  {encoder_label(row.encoder, row.weights)}" * (place < MOST_NAMED)
        axes.vlines(minutes, row.low, row.high, color=colour, alpha=0.6, linewidth=1.2)
        axes.plot(minutes, row.score, "o", color=colour, label=name.replace("$", r"\$"))
        axes.annotate(str(number), (minutes, row.score), xytext=(5, 4), textcoords="offset points")
    front = sorted((r.extraction_seconds / 60, r.score) for _, r in timed if r.on_frontier)
    if front:
        meaning = "Frontier, in blue: none is better and quicker"
        axes.step(*zip(*front, strict=True), "--", where="post", linewidth=1, label=meaning)
    axes.set_xscale("log")
    if timed:
        costs = [row.extraction_seconds / 60 for _, row in timed]
        axes.set_xlim(min(costs) / 1.6, max(costs) * 1.6)
        figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("Minutes to extract all the photos on this machine (log scale)")
    axes.set_ylabel("Ranking score, with 95% interval")
    axes.grid(axis="y", color="0.92")
    if untimed := [row.encoder for row in rows if not row.extraction_seconds]:
        axes.set_title(f"Not shown, for want of a timing: {some_of(untimed, 2)}", parse_math=False)
    save_figure(figure, path)
