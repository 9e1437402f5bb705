"""Draw the README's plot from the committed studies: every encoder that was trained on Flickr8k."""

from pathlib import Path

import pandas as pd

from captionbench.reporting.plots import plot_parameters_against_score

ROOT = Path(__file__).parents[1]
TITLE = "Flickr8k: each encoder with the best decoder that was trained on it by cross-entropy"


def best_of_each_encoder() -> pd.DataFrame:
    """By validation. Names for the same weights count as one encoder."""
    rows = pd.concat(map(pd.read_csv, sorted(ROOT.glob("metrics/studies/*/study.csv"))))
    is_plain = (rows["self_critical"] != True) & ~(rows["members"] > 0)  # noqa: E712
    best = rows[is_plain].sort_values("val_cider", ascending=False).drop_duplicates("weights")
    names = best["weights"].str.replace(r"^.*/|@.*|(?<!resnet50)\..*|_patch16_224", "", regex=True)
    return best.assign(encoder=names, self_critical=False).reset_index()


if __name__ == "__main__":
    plot_parameters_against_score(best_of_each_encoder(), TITLE, ROOT / "docs" / "encoders.png")
