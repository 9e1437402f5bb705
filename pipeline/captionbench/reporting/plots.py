"""Encoder parameters against score."""

from itertools import cycle
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from captionbench.reporting.markdown import encoder_label
from captionbench.storage import renamed_when_whole


def plot_parameters_against_score(comparison: pd.DataFrame, title: str, path: Path) -> None:
    encoders = comparison.drop_duplicates("encoder")
    figure = Figure(figsize=(max(7, 0.4 * len(encoders)), 4.6), layout="constrained")
    axes = figure.subplots()
    decoders = comparison.groupby("decoder", sort=False)
    for (decoder, rows), marker in zip(decoders, cycle("osD^vPX*<>"), strict=False):
        millions = rows["encoder_params"] / 1e6
        axes.scatter(
            millions, rows["cider"], 55, marker=marker, label=decoder, alpha=0.85, zorder=3
        )

    axes.set_xscale("log")
    sizes = encoders["encoder_params"] / 1e6
    axes.set_xlim(sizes.min() / 1.6, sizes.max() * 1.6)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("Encoder parameters (millions)")
    axes.set_ylabel(f"CIDEr, {comparison['split'].iloc[0]} split")
    axes.margins(y=0.12)
    axes.grid(axis="y", color="0.92")

    # Encoders are named along the top, where a label cannot cover a point.
    names: dict[float, list[str]] = {}
    for size, encoder, weights in zip(sizes, encoders["encoder"], encoders["weights"], strict=True):
        names.setdefault(size, []).append(encoder_label(encoder, weights))
        axes.axvline(size, color="0.85", linewidth=0.8)
    top = axes.secondary_xaxis("top")
    labels = ["\n".join(same_size) for same_size in names.values()]
    top.set_xticks(list(names), labels, rotation=90 if len(names) > 2 else 0, fontsize=9)
    top.set_xticks([], minor=True)

    figure.suptitle(title, parse_math=False)
    figure.legend(title="Decoder", loc="outside right center", frameon=False)
    with renamed_when_whole(path) as partial:
        figure.savefig(partial, format="png", dpi=130, metadata={"Software": None})
