"""Figure 4 of Gu et al.: each metric against the size of the beam."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from captionbench.reporting.markdown import TITLES, encoder_label
from captionbench.reporting.plots import save_figure

METRICS = ("bleu1", "bleu4", "meteor", "rouge_l", "cider", "spice", "spice_spacy")


def plot_beams(scores: pd.DataFrame, path: Path) -> None:
    shape = scores["encoder"].nunique(), scores["decoder"].nunique()
    figure = Figure(figsize=(1.6 + 3.8 * shape[1], 3.4 * shape[0]), layout="constrained")
    panels = figure.subplots(*shape, sharey=True, squeeze=False)
    models = scores.groupby(["encoder", "decoder"], sort=False)
    for axes, ((encoder, decoder), rows) in zip(panels.flat, models, strict=True):
        for key, marker in zip(METRICS, "osD^vPX", strict=True):
            if key in rows:
                axes.plot(
                    rows["beam"], rows[key] / rows[key].max(), marker=marker, label=TITLES[key]
                )
        axes.set_title(f"{encoder_label(encoder, rows['weights'].iloc[0])}, {decoder}", fontsize=10)
        axes.set_xticks(rows["beam"])
        axes.set_xlabel("Beam")
        axes.grid(color="0.92")
    for axes in panels[:, 0]:
        axes.set_ylabel("Share of the metric's best score")
    legend = panels[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside right center", frameon=False)
    save_figure(figure, path)
