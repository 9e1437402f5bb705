"""Score both kinds of decoder on small parts of Flickr8k, and draw the README's plot of them."""

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import captionbench as cb
from captionbench.core.process import tune_process
from captionbench.reporting.plots import save_figure

ROOT = Path(__file__).parents[1]
TABLE, PLOT = ROOT / "metrics/timed/few_photos.csv", ROOT / "docs/few_photos.png"
# Training photos, the captions of each, and the decoders that are trained on them.
SETS = {
    (50, 1): ["lora", "transformer", "lora_sc"],
    (500, 1): ["lora", "transformer", "rewarded"],
    (500, 5): ["lora", "transformer", "rewarded"],
}
SMOLVLM = "hf:HuggingFaceTB/SmolVLM-256M-Instruct"
ENCODERS = {
    "lora": SMOLVLM,
    "lora_sc": SMOLVLM,
    "rewarded": SMOLVLM,
    "transformer": "hf:google/siglip2-base-patch16-224",
}
VARIANTS = {"rewarded": {"decoder": "lora", "self_critical": {"epochs": 1, "learning_rate": 8e-4}}}
LABELS = {"lora": "SmolVLM, tuned", "transformer": "A decoder from scratch, on SigLIP 2"}
CAPTIONS_FILE = "Flickr8k.token.txt"


def write_part(flickr8k: Path, folder: Path, photos: int, captions: int) -> None:
    """Validation has 100 photos and the test 300, each with all five references."""
    lists = {name: f"Flickr_8k.{name}Images.txt" for name in ("train", "dev", "test")}
    train, dev, test = ((flickr8k / file).read_text().split() for file in lists.values())
    chosen = {"train": train[:: len(train) // photos], "dev": dev[::10], "test": test[:900:3]}
    found = {file.name: file for file in flickr8k.rglob("*.jpg")}
    (folder / "images").mkdir(parents=True, exist_ok=True)
    kept = {}
    for split, names in chosen.items():
        (folder / lists[split]).write_text("\n".join(names) + "\n")
        for name in names:
            shutil.copyfile(found[name], folder / "images" / name)
            kept[name] = captions if split == "train" else 5
    lines = [line.partition("#") for line in (flickr8k / CAPTIONS_FILE).read_text().splitlines()]
    own = ("".join(line) for line in lines if int(line[2][0]) < kept.get(line[0], 0))
    (folder / CAPTIONS_FILE).write_text("\n".join(own) + "\n")


def measured(flickr8k: Path, work: Path) -> pd.DataFrame:
    rows, runtime = [], {"store": str(work / "store")}
    settings: dict[str, Any] = {"score": {"metrics": ["cider"]}, "variants": VARIANTS}
    settings["caption"] = {"block_repeats": 0}  # as in the studies that the plot joins them to
    settings |= {"model": {"full_gradient": True}, "extract": {"precision": "bf16"}}  # likewise
    for (photos, captions), decoders in SETS.items():
        write_part(flickr8k, folder := work / f"{photos}x{captions}", photos, captions)
        for decoder in decoders:
            out = work / f"{folder.name}-{decoder}"
            results = cb.run(
                folder, ENCODERS[decoder], decoder, 0, out, runtime=runtime, **settings
            )
            lines = json.loads((out / "metrics/analysis.json").read_bytes())["lines"]
            before = lines["untuned"]["cider"]["score"] if decoder == "lora" else None
            row = results.table[["decoder", "cider", "cider_low", "cider_high", "val_cider"]]
            rows.append(row.assign(photos=photos, captions=captions, untuned_cider=before))
    return pd.concat(rows)


def on_all_photos() -> pd.DataFrame:
    """From the committed studies: the same pairs, also by cross-entropy alone."""
    files = (
        ROOT / "metrics/studies" / name / "study.csv"
        for name in ("flickr8k_siglip", "flickr8k_lora")
    )
    rows = pd.concat(map(pd.read_csv, files))
    is_shown = rows["encoder"] == rows["decoder"].map(ENCODERS)
    return rows[is_shown].assign(photos=6000, captions=5)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7.5, 5), layout="constrained")
    axes = figure.subplots()
    for number, (decoder, label) in enumerate(LABELS.items()):
        for captions, line, words, aside in (
            (5, "o-", "five captions", 1),
            (1, "s--", "one", 1.06),
        ):
            rows = table.query(f"decoder == '{decoder}' and captions == {captions}")
            rows = rows.sort_values("photos")
            errors = [rows["cider"] - rows["cider_low"], rows["cider_high"] - rows["cider"]]
            style: dict[str, Any] = {"fmt": line, "color": f"C{number}", "elinewidth": 0.6}
            name = f"{label}: {words} a photo"
            axes.errorbar(rows["photos"] * aside, rows["cider"], errors, label=name, **style)
    axes.axhline(table["untuned_cider"].max(), color="grey", ls=":", label="SmolVLM before tuning")
    axes.set(
        title="Flickr8k: what a number of training photos gives",
        xlabel="Training photos",
        ylabel="Test CIDEr, with 95% interval",
        xscale="log",
        ylim=(0, None),
    )
    axes.set_xticks(ticks := [50, 500, 6000], [f"{tick:,}" for tick in ticks])
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=9)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flickr8k", type=Path, nargs="?", help="without it, only the plot is drawn")
    parser.add_argument("--work", type=Path, default=Path("data/studies/few_photos"))
    options = parser.parse_args()
    if options.flickr8k:
        tune_process()
        measured(options.flickr8k, options.work.resolve()).to_csv(TABLE, index=False)
    save_figure(draw(pd.concat([pd.read_csv(TABLE), on_all_photos()])), PLOT)


if __name__ == "__main__":
    main()
