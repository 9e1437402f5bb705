"""Encoder parameters against score."""

from itertools import cycle
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from captionbench.reporting.markdown import FINE_TUNED, encoder_label
from captionbench.storage import renamed_when_whole


def plot_parameters_against_score(comparison: pd.DataFrame, title: str, path: Path) -> None:
    split = comparison["split"].iloc[0]
    unplaced = comparison["encoder"][comparison["encoder_params"].isna()].unique()
    if len(unplaced):
        title += f"\nNot shown, for want of a parameter count: {', '.join(unplaced)}"
    comparison = comparison.dropna(subset="encoder_params").astype({"encoder_params": float})
    encoders = comparison.drop_duplicates("encoder")
    encoders = encoders.assign(position=positions_on_axis(encoders["encoder_params"]))
    figure = Figure(
        figsize=(max(7, 0.4 * len(encoders)), 6.8 if len(encoders) > 2 else 4.6),
        layout="constrained",
    )
    axes = figure.subplots()
    decoders = comparison.groupby("decoder", sort=False)
    for (decoder, rows), marker in zip(decoders, cycle("osD^vPX*<>"), strict=False):
        millions = rows["encoder"].map(encoders.set_index("encoder")["position"])
        tuned = rows["weights"].str.endswith(FINE_TUNED).any()
        label = f"{decoder} (fine-tuned)" if tuned else decoder
        axes.scatter(
            millions,
            rows["cider"],
            55,
            marker=marker,
            label=label,
            alpha=0.85,
            zorder=3,
            clip_on=False,
        )

    axes.set_xscale("log")
    sizes = encoders["position"]
    axes.set_xlim((sizes.min() / 1.6, sizes.max() * 1.6) if len(sizes) else (1, 100))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    ties = "; equal sizes are set apart" if encoders["encoder_params"].duplicated().any() else ""
    axes.set_xlabel(f"Encoder parameters (millions){ties}")
    axes.set_ylabel(f"CIDEr, {split} split")
    axes.margins(y=0.12)
    axes.set_ylim(bottom=max(0, axes.get_ylim()[0]))
    axes.grid(axis="y", color="0.92")

    # Encoders are named along the top, where a label cannot cover a point.
    _name_encoders(axes, encoders.sort_values("position"))

    figure.suptitle(title, parse_math=False)
    if len(encoders):
        figure.legend(title="Decoder", loc="outside right center", frameon=False)
    save_figure(figure, path)


def positions_on_axis(counts: pd.Series) -> pd.Series:
    """In millions. Equal counts, as of an encoder and its variant, lie 4% apart."""
    equal = counts.groupby(counts)
    return counts / 1e6 * 1.04 ** (equal.cumcount() - (equal.transform("size") - 1) / 2)


def save_figure(figure: Figure, path: Path) -> None:
    with renamed_when_whole(path) as partial:
        figure.savefig(partial, format="png", dpi=130, metadata={"Software": None})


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
            rotation=90 if len(encoders) > 2 else 0,
            fontsize=9,
            arrowprops={"arrowstyle": "-", "color": "0.7", "relpos": (0.5, 0), "shrinkB": 0},
        )
