"""Whether correcting the least sure drafts teaches a model more than correcting others does.

A correction is one of the photo's real captions. Models are scored on the validation split.
"""

import argparse
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from captionbench.datasets.prepared import read_captions
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.datasets.words import split_words
from captionbench.decoders.model import CaptionModel
from captionbench.features.cache import FeatureCache
from captionbench.scoring.cider import CiderD
from captionbench.training.loop import TrainingData, train_decoder

FIRST, DRAFTS, CORRECTED, CHOOSING = 300, 1500, 300, 100


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.corrections", description=__doc__)
    parser.add_argument("features", type=Path, help="a run's feature file")
    parser.add_argument("prepared", type=Path, help="its folder data/prepared")
    parser.add_argument("--samples", type=int, default=5)
    options = parser.parse_args()
    cache = FeatureCache(options.features)
    train, val = (read_captions(options.prepared / f"{split}.json") for split in ("train", "val"))
    choosing, judging = dict(islice(val.items(), CHOOSING)), list(val)[CHOOSING:]
    cider = CiderD([list(map(split_words, val[image])) for image in judging])

    def trained(images: Sequence[str], seed: int) -> tuple[CaptionModel, float]:
        captions = {image: train[image][:1] for image in images}
        words = build_vocabulary(text for (text,) in captions.values())
        data = TrainingData(cache, words, captions, choosing)
        model, _ = train_decoder("transformer", data, seed=seed)
        found = model.caption(model.read_features(cache, judging))
        return model, cider.score(list(map(split_words, found)))

    rows = []
    for seed in range(options.samples):
        images = np.random.default_rng(seed).permutation(list(train)).tolist()
        first, drafts = images[:FIRST], images[FIRST : FIRST + DRAFTS]
        model, before = trained(first, seed)
        written = model.write(model.read_features(cache, drafts))
        sure = model.confidences(torch.from_numpy(cache.read("pooled", drafts)), written)
        orders = {"Least sure": [drafts[place] for place in np.argsort(sure)], "At random": drafts}
        after = {name: trained(first + own[:CORRECTED], seed)[1] for name, own in orders.items()}
        rows.append({"Before": before, **after})
    table = pd.DataFrame(rows).eval("Difference = `Least sure` - `At random`")
    print(pd.concat([table, table.agg(["mean", "sem"])]).to_markdown(floatfmt=".1f"))


if __name__ == "__main__":
    main()
