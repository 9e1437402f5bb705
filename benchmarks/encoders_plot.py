"""Draw the README's plot from the committed studies: every encoder that was trained on Flickr8k."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from captionbench.reporting.plots import save_figure

ROOT = Path(__file__).parents[1]
# By the start of the weights' name: a label, and the side of its point that has room.
LABELS = {
    "convnext_atto": ("ConvNeXt-Atto", "below"),
    "densenet121": ("DenseNet-121", "above"),
    "densenet201": ("DenseNet-201", "above"),
    "dinov2-base": ("DINOv2-B", "left"),
    "dinov2-small": ("DINOv2-S", "left"),
    "mobilenetv3_large": ("MobileNetV3-L", "left"),
    "mobilenetv3_small": ("MobileNetV3-S", "left"),
    "resnet18.a1": ("ResNet-18", "right"),
    "resnet18.tv": ("ResNet-18, tv_in1k", "right"),
    "resnet50.a1": ("ResNet-50", "right"),
    "resnet50.tv": ("ResNet-50, tv_in1k", "right"),
    "siglip2-base": ("SigLIP 2 B/16 (web-trained)", "left"),
    "siglip2-large": ("SigLIP 2 L/16 (web-trained)", "left"),
    "vgg16": ("VGG-16, fc7 alone", "left"),
    "vit-base": ("ViT-B/16", "left"),
    "vit_tiny": ("ViT-Ti/16", "below"),
}
# The score that a label stands at, its offset in points, and its alignment across and up.
SIDES = {
    "left": ("cider", (-6, 0), "right", "center"),
    "right": ("cider", (6, 0), "left", "center"),
    "above": ("cider_high", (0, 2), "center", "bottom"),
    "below": ("cider_low", (0, -2), "center", "top"),
}


def best_of_each_encoder() -> pd.DataFrame:
    """By validation, among single models that were trained from scratch by cross-entropy alone."""
    rows = pd.concat(map(pd.read_csv, sorted(ROOT.glob("metrics/studies/*/study.csv"))))
    is_plain = rows["self_critical"].ne(True) & ~(rows["members"] > 0) & rows["decoder"].ne("lora")
    return rows[is_plain].sort_values("val_cider", ascending=False).drop_duplicates("weights")


def label_of(weights: str) -> tuple[str, str]:
    name = weights.rpartition("/")[2]
    return next((own for start, own in LABELS.items() if name.startswith(start)), (name, "right"))


def draw(best: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 5.4), layout="constrained")
    axes = figure.subplots()
    for (decoder, rows), marker in zip(best.groupby("decoder"), "osD^v", strict=False):
        sizes, scores = rows["encoder_params"] / 1e6, rows["cider"]
        errors = [scores - rows["cider_low"], rows["cider_high"] - scores]
        axes.errorbar(sizes, scores, errors, fmt=marker, elinewidth=0.6, label=str(decoder))
        for size, (_, row) in zip(sizes, rows.iterrows(), strict=True):
            label, side = label_of(row["weights"])
            score, offset, across, up = SIDES[side]
            place: dict[str, Any] = {"textcoords": "offset points", "ha": across, "va": up}
            axes.annotate(label, (size, row[score]), offset, fontsize=8, **place)
    axes.set(
        title="Flickr8k: each encoder with its best decoder, by cross-entropy alone",
        xlabel="Encoder parameters (millions)",
        ylabel="Test CIDEr, with 95% interval",
        xscale="log",
        xlim=(1.1, 420),
    )
    axes.set_xticks(ticks := [2, 5, 10, 20, 50, 100, 200], map(str, ticks))
    axes.legend(title="Decoder", loc="upper left", frameon=False)
    return figure


if __name__ == "__main__":
    save_figure(draw(best_of_each_encoder()), ROOT / "docs" / "encoders.png")
