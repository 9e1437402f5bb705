"""Score against an encoder's size, ImageNet error or speed, as figures for papers."""

from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import offset_copy

from captionbench.core.errors import some_of
from captionbench.core.storage import renamed_when_whole
from captionbench.reporting.comparison import FINE_TUNED
from captionbench.reporting.markdown import encoder_label

# With no date or random id, the same scores give the same bytes.
_METADATA = {"png": {"Software": None}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
_STYLE: Any = {
    "svg.hashsalt": "captionbench",
    "pdf.fonttype": 42,
}  # Publishers refuse Type 3 fonts.
POINTS_BETWEEN_DECODERS = 2.5


@dataclass(frozen=True)
class Measure:
    """`name` is its plot's file name. A value of `column` is shown in multiples of `unit`.

    `reading` puts one such value in words.
    """

    name: str
    column: str
    title: str
    noun: str
    unit: float = 1
    logarithmic: bool = True
    more_is_better: bool = False
    reading: str = "{:,.1f}"


PARAMETERS = Measure(
    "parameters",
    "encoder_params",
    "Encoder parameters (millions)",
    "a parameter count",
    1e6,
    reading="{:,.1f} million parameters",
)
IMAGENET_ERROR = Measure(
    "imagenet_error",
    "top5_error",
    "ImageNet top-5 error (%)",
    "an ImageNet error",
    1,
    False,
    reading="{:.1f}% top-5 error on ImageNet",
)
SPEED = Measure(
    "speed",
    "speed",
    "Extraction speed (images a second)",
    "a timing",
    more_is_better=True,
    reading="{:,.1f} images a second",
)
MEASURES = (PARAMETERS, IMAGENET_ERROR, SPEED)


def placed(rows: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    """The rows that have this measure."""
    if measure.column not in rows:
        return rows.iloc[:0].assign(**{measure.column: 0.0})
    known = rows.dropna(subset=measure.column).astype({measure.column: float})
    return known[known[measure.column] > 0] if measure.logarithmic else known


def pareto_front(rows: pd.DataFrame, measure: Measure) -> pd.DataFrame:
    """From the cheapest on, each row that scores above all before it."""
    by_cost = placed(rows, measure).sort_values(
        [measure.column, "cider"], ascending=[not measure.more_is_better, False]
    )
    return by_cost[by_cost["cider"] > by_cost["cider"].cummax().shift(fill_value=-1)]


def plot_parameters_against_score(comparison: pd.DataFrame, title: str, path: Path) -> None:
    save_figure(score_figure(comparison, PARAMETERS, title), path)


def write_vector_plots(comparison: pd.DataFrame, folder: Path) -> None:
    """Without a title, which a paper's caption gives. A measure that no encoder has is left out."""
    for measure in MEASURES:
        paths = [folder / f"{measure.name}.{suffix}" for suffix in ("pdf", "svg")]
        for path in paths:
            path.unlink(missing_ok=True)
        if measure is PARAMETERS or len(placed(comparison, measure)):
            figure = score_figure(comparison, measure, "")
            for path in paths:
                save_figure(figure, path)
                figure.set_layout_engine("none")  # Laying it out takes longer than drawing it.


def score_figure(comparison: pd.DataFrame, measure: Measure, title: str) -> Figure:
    split, shown = comparison["split"].iloc[0], placed(comparison, measure)
    if unplaced := sorted(set(comparison["encoder"]) - set(shown["encoder"])):
        title += f"\nNot shown, for want of {measure.noun}: {some_of(unplaced, 2)}"
    encoders = shown.drop_duplicates("encoder")
    values = encoders[measure.column]
    positions = positions_on_axis(values) if measure is PARAMETERS else values / measure.unit
    encoders = encoders.assign(position=positions)
    shown = shown.assign(position=shown["encoder"].map(encoders.set_index("encoder")["position"]))
    figure = Figure(
        figsize=(max(7, 0.4 * len(encoders)), 6.8 if len(encoders) > 3 else 4.6),
        layout="constrained",
    )
    axes = figure.subplots()
    _draw_decoders(figure, axes, shown, measure)

    if measure.logarithmic:
        axes.set_xscale("log")
        limits = (positions.min() / 1.6, positions.max() * 1.6) if len(positions) else (1, 100)
        axes.set_xlim(limits)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.margins(x=0.15)
    ties = measure is PARAMETERS and values.duplicated().any()
    axes.set_xlabel(measure.title + "; equal sizes are set apart" * bool(ties))
    intervals = ", with 95% interval" * ("cider_low" in shown)
    axes.set_ylabel(f"CIDEr, {split} split{intervals}")
    axes.margins(y=0.08)
    axes.set_ylim(bottom=max(0, axes.get_ylim()[0]))
    axes.grid(axis="y", color="0.92")

    # Encoders are named along the top, where a label cannot cover a point.
    _name_encoders(axes, encoders.sort_values("position"))

    if title:
        figure.suptitle(title.strip(), parse_math=False)
    if len(encoders):
        figure.legend(title="Decoder", loc="outside right center", frameon=False)
    return figure


def _draw_decoders(figure: Figure, axes: Axes, shown: pd.DataFrame, measure: Measure) -> None:
    decoders, any_front = shown.groupby("decoder", sort=False), False
    for place, ((decoder, rows), marker) in enumerate(zip(decoders, cycle("osD^vPX*<>"))):
        tuned = rows["weights"].str.endswith(FINE_TUNED).any()
        label = f"{decoder} (fine-tuned)" if tuned else decoder
        label += " (self-critical)" * all(rows.get("self_critical", [False]))
        # A little to the side, so that one encoder's intervals do not hide each other.
        aside = POINTS_BETWEEN_DECODERS * (place - (len(decoders) - 1) / 2)
        moved = offset_copy(axes.transData, figure, aside, units="points")
        style: Any = {"color": f"C{place}", "transform": moved}
        x, y = rows["position"], rows["cider"]
        low, high = rows.get("cider_low", y), rows.get("cider_high", y)
        axes.update_datalim([*zip(x, low, strict=True), *zip(x, high, strict=True)])
        axes.vlines(x, low, high, alpha=0.6, linewidth=1.2, **style)
        axes.plot(x, y, marker, label=label, zorder=3, clip_on=False, **style)
        if len(front := pareto_front(rows, measure)) > 1:
            axes.step(front["position"], front["cider"], "--", where="post", linewidth=1, **style)
            any_front = True
    if any_front:
        axes.plot([], [], "--", color="0.4", linewidth=1, label="Pareto front")
    axes.autoscale_view()


def positions_on_axis(counts: pd.Series) -> pd.Series:
    """In millions. Equal counts, as of an encoder and its variant, lie 4% apart."""
    equal = counts.groupby(counts)
    return counts / 1e6 * 1.04 ** (equal.cumcount() - (equal.transform("size") - 1) / 2)


def save_figure(figure: Figure, path: Path) -> None:
    kind = path.suffix[1:] if path.suffix[1:] in _METADATA else "png"
    with renamed_when_whole(path) as partial, rc_context(_STYLE):
        figure.savefig(partial, format=kind, dpi=130, metadata=_METADATA[kind])


def _name_encoders(axes: Axes, encoders: pd.DataFrame) -> None:
    """Evenly spaced, each with a line to its size, since many encoders are nearly of one size."""
    for place, row in enumerate(encoders.itertuples()):
        size = row.position
        axes.axvline(size, color="0.85", linewidth=0.8)
        axes.annotate(
            encoder_label(row.encoder, row.weights.removesuffix(FINE_TUNED)),
            xy=(size, 1),
            xycoords=("data", "axes fraction"),
            xytext=((place + 0.5) / len(encoders), 1.1),
            textcoords="axes fraction",
            ha="center",
            va="bottom",
            rotation=90 if len(encoders) > 3 else 0,
            fontsize=9,
            parse_math=False,
            arrowprops={"arrowstyle": "-", "color": "0.7", "relpos": (0.5, 0), "shrinkB": 0},
        )
