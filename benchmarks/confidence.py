"""How well a run's confidence tells its good test captions, and photos of another kind."""

import argparse
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import captionbench as cb
from captionbench.datasets.folder import scan_folder
from captionbench.datasets.prepared import read_captions
from captionbench.datasets.words import split_words
from captionbench.experiment.best_model import best_model
from captionbench.scoring.cider import CiderD
from captionbench.training.recipe import evenly_spaced


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.confidence", description=__doc__)
    parser.add_argument("run", type=Path, help="a run's folder, without folds")
    parser.add_argument("others", type=Path, help="a folder of photos of another kind")
    parser.add_argument("--photos", type=int, default=60, help="how many of those")
    options = parser.parse_args()
    best = best_model(options.run.resolve())
    captioner = cb.load(best.folder, best.weights, best.search)
    model, references = captioner.model, read_captions(options.run / "data/prepared/test.json")
    files = options.run.glob("data/*/features/**/*.h5")
    name = model.feature_record["encoder"]
    cache = next(one for one in map(cb.FeatureCache, files) if one.record["encoder"] == name)

    written = model.write(model.read_features(cache, list(references)), best.search)
    pooled = torch.from_numpy(cache.read("pooled", list(references)))
    own = np.array(model.confidences(pooled, written))
    captions = [split_words(one.text) for one in written]
    cider = 100 * CiderD([[*map(split_words, own)] for own in references.values()]).by_image(
        captions
    )
    surer = cider[own >= np.median(own)].mean()
    print(
        f"{best.name}, on {len(own)} test photos, with a median confidence of {np.median(own):.2f}"
    )
    print(f"The surer half: {surer:.1f} CIDEr, {surer / cider.mean():.2f} times {cider.mean():.1f}")
    looping = np.mean([len({*zip(c, c[1:], c[2:], strict=False)}) < len(c) - 2 for c in captions])
    print(f"Captions that repeat three words: {looping:.1%}")

    names = evenly_spaced(scan_folder(options.others).images, options.photos)
    photos = [*(options.others / name for name in names), Image.new("RGB", (224, 224), "white")]
    *others, blank = (getattr(one, "confidence", 0.0) for one in captioner.each(photos))
    lower = (np.array(others)[:, None] < own.round(4)).mean()
    print(f"The other kind is lower in {lower:.1%} of pairs. A white image gets {blank:.2f}.")


if __name__ == "__main__":
    main()
