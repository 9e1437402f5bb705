"""Charts as files: for a README, and for papers."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import offset_copy

from captionbench.core.storage import renamed_when_whole
from captionbench.reporting.charts import MEASURES, PARAMETERS, Chart, Measure, Point, score_chart
from captionbench.reporting.rows import encoder_label
from captionbench.reporting.scores import titles_of
from captionbench.scoring.registry import measure_among

# With no date or random id, the same scores give the same bytes.
_METADATA = {"png": {"Software": None}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
# Publishers refuse Type 3 fonts.
_STYLE: Any = {"svg.hashsalt": "captionbench", "pdf.fonttype": 42}
_INTERVAL: Any = {"alpha": 0.6, "linewidth": 1.2}
_FRONT: Any = {"linestyle": "--", "where": "post", "linewidth": 1}
POINTS_BETWEEN_DECODERS = 2.5
MOST_IN_A_LEGEND = 30
BEAM_METRICS = ("bleu1", "bleu4", "meteor", "rouge_l", "cider", "spice", "spice_spacy")


def write_score_plots(comparison: pd.DataFrame, title: str, folder: Path) -> None:
    """Those for papers have no title, which a caption gives."""
    save_figure(_score_figure(_chart(comparison, PARAMETERS), title), folder / "parameters.png")
    for measure in MEASURES:
        paths = [folder / "paper" / f"{measure.name}.{suffix}" for suffix in ("pdf", "svg")]
        for path in paths:
            path.unlink(missing_ok=True)
        if (chart := _chart(comparison, measure)).points or measure is PARAMETERS:
            figure = _score_figure(chart, "")
            for path in paths:
                save_figure(figure, path)
                figure.set_layout_engine("none")  # Laying it out takes longer than drawing it.


def plot_ranking(chart: Chart, path: Path) -> None:
    """The points are numbered, since names among dozens of them would cover each other."""
    points, front = chart.points, chart.series[0].front
    height = max(4.6, 0.21 * min(MOST_IN_A_LEGEND, len(points)))
    figure = Figure(figsize=(10, height), layout="constrained")
    axes = figure.subplots()
    for place, point in enumerate(points):
        colour = "0.45" if point.is_beaten else "C0"
        name = f"{point.number}  {point.label}" if place < MOST_IN_A_LEGEND else ""
        axes.vlines(point.x, point.low, point.high, color=colour, **_INTERVAL)
        axes.plot(point.x, point.y, "o", color=colour, label=name.replace("$", r"\$"))
        at = (point.x, point.y)
        axes.annotate(str(point.number), at, xytext=(5, 4), textcoords="offset points")
    if front:
        meaning = "Frontier, in blue: none is better and quicker"
        axes.step([p.x for p in front], [p.y for p in front], label=meaning, **_FRONT)
    _set_axes(axes, chart, [point.x for point in points], ticks=(1, 2, 5))
    if points:
        figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    axes.set_title(chart.remark(2), parse_math=False)
    save_figure(figure, path)


def plot_beams(scores: pd.DataFrame, path: Path) -> None:
    """Figure 4 of Gu et al.: each metric against the size of the beam."""
    shape, titles = (scores["encoder"].nunique(), scores["decoder"].nunique()), titles_of(scores)
    figure = Figure(figsize=(1.6 + 3.8 * shape[1], 3.4 * shape[0]), layout="constrained")
    panels = figure.subplots(*shape, sharey=True, squeeze=False)
    models = scores.groupby(["encoder", "decoder"], sort=False)
    for axes, ((encoder, decoder), rows) in zip(panels.flat, models, strict=True):
        for key, marker in zip(BEAM_METRICS, "osD^vPX", strict=True):
            if key in rows:
                shares = rows[key] / rows[key].max()
                axes.plot(rows["beam"], shares, marker=marker, label=titles[key])
        axes.set_title(f"{encoder_label(encoder, rows['weights'].iloc[0])}, {decoder}", fontsize=10)
        axes.set_xticks(rows["beam"])
        axes.set_xlabel("Beam")
        axes.grid(color="0.92")
    for axes in panels[:, 0]:
        axes.set_ylabel("Share of the metric's best score")
    legend = panels[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside right center", frameon=False)
    save_figure(figure, path)


def save_figure(figure: Figure, path: Path) -> None:
    kind = path.suffix[1:] if path.suffix[1:] in _METADATA else "png"
    with renamed_when_whole(path) as partial, rc_context(_STYLE):
        figure.savefig(partial, format=kind, dpi=130, metadata=_METADATA[kind])


def set_apart(sizes: Mapping[str, float]) -> dict[str, float]:
    """Equal sizes, as of an encoder and its variant, come to lie 4% apart."""
    equal, placed, positions = Counter(sizes.values()), Counter[float](), {}
    for name, size in sizes.items():
        positions[name] = size * 1.04 ** (placed[size] - (equal[size] - 1) / 2)
        placed[size] += 1
    return positions


def _chart(comparison: pd.DataFrame, measure: Measure) -> Chart:
    key = measure_among(comparison)
    y_title = f"{titles_of([key])[key]}, {comparison['split'].iloc[0]} split, with 95% interval"
    chart = score_chart(comparison, measure, key, y_title)
    return replace(chart, absent=sorted(chart.absent))


def _score_figure(chart: Chart, title: str) -> Figure:
    values = {point.encoder: point.x for point in chart.points}
    positions = set_apart(values) if chart.measure is PARAMETERS else values
    size = max(7, 0.4 * len(values)), 6.8 if len(values) > 3 else 4.6
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    _draw_series(figure, axes, chart, positions)
    _set_axes(axes, chart, positions.values(), ticks=(1, 2, 3, 5))
    if positions != values:
        axes.set_xlabel(f"{chart.measure.title}; equal sizes are set apart")
    axes.margins(y=0.08)
    axes.set_ylim(bottom=max(0, axes.get_ylim()[0]))
    _name_encoders(axes, chart.points, positions)
    if title := f"{title}\n{chart.remark(2)}".strip():
        figure.suptitle(title, parse_math=False)
    if values:
        figure.legend(title="Decoder", loc="outside right center", frameon=False)
    return figure


def _draw_series(figure: Figure, axes: Axes, chart: Chart, positions: Mapping[str, float]) -> None:
    for place, (series, marker) in enumerate(zip(chart.series, cycle("osD^vPX*<>"))):
        # A little to the side, so that one encoder's intervals do not hide each other.
        aside = POINTS_BETWEEN_DECODERS * (place - (len(chart.series) - 1) / 2)
        moved = offset_copy(axes.transData, figure, aside, units="points")
        style: Any = {"color": f"C{place}", "transform": moved}
        figures = ((positions[p.encoder], p.y, p.low, p.high) for p in series.points)
        x, y, low, high = zip(*figures, strict=True)
        axes.update_datalim([*zip(x, low, strict=True), *zip(x, high, strict=True)])
        axes.vlines(x, low, high, **_INTERVAL, **style)
        axes.plot(x, y, marker, label=series.name, zorder=3, clip_on=False, **style)
        if len(series.front) > 1:
            steps = [positions[point.encoder] for point in series.front]
            axes.step(steps, [point.y for point in series.front], **_FRONT, **style)
    if any(len(series.front) > 1 for series in chart.series):
        axes.plot([], [], "--", color="0.4", linewidth=1, label="Pareto front")
    axes.autoscale_view()


def _set_axes(axes: Axes, chart: Chart, x: Collection[float], ticks: Sequence[int]) -> None:
    """`ticks` are those within a power of ten."""
    if chart.measure.logarithmic:
        axes.set_xscale("log")
        axes.set_xlim((min(x) / 1.6, max(x) * 1.6) if x else (1, 100))
        axes.xaxis.set_major_locator(LogLocator(subs=ticks))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.margins(x=0.15)
    axes.set_xlabel(chart.measure.title)
    axes.set_ylabel(chart.y_title)
    axes.grid(axis="y", color="0.92")


def _name_encoders(axes: Axes, points: Sequence[Point], positions: Mapping[str, float]) -> None:
    """Along the top, where a name cannot cover a point.

    They are evenly spaced, each with a line to its size, as many encoders are nearly of one size.
    """
    labels = {point.encoder: point.label for point in points}
    for place, encoder in enumerate(sorted(positions, key=positions.__getitem__)):
        axes.axvline(positions[encoder], color="0.85", linewidth=0.8)
        axes.annotate(
            labels[encoder],
            xy=(positions[encoder], 1),
            xycoords=("data", "axes fraction"),
            xytext=((place + 0.5) / len(positions), 1.1),
            textcoords="axes fraction",
            ha="center",
            va="bottom",
            rotation=90 if len(positions) > 3 else 0,
            fontsize=9,
            parse_math=False,
            arrowprops={"arrowstyle": "-", "color": "0.7", "relpos": (0.5, 0), "shrinkB": 0},
        )
