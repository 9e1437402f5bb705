"""How well rankings agree with the validation CIDEr of trained models, over samples of photos."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from itertools import chain, combinations, islice, pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import kendalltau
from tabulate import tabulate

import captionbench as cb
from benchmarks.ranking_methods import METHODS, Sample
from captionbench.choosing.race import ROUNDS, sample_of
from captionbench.datasets.prepared import ImageFile
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.experiment.plan import Plan, planned
from captionbench.experiment.run_folder import opened
from captionbench.training.loop import TrainingData, train_decoder
from captionbench.training.settings import TrainSettings

CLEAR_GAP = 5
SHORT_EPOCHS, VALIDATION_PHOTOS = 14, 100
Scores = Mapping[str, float]


def trained_rows(files: Sequence[Path]) -> pd.DataFrame:
    rows = pd.concat(map(pd.read_csv, files))
    return rows[rows["decoder"] == "attention"].set_index("encoder")


def regions_of(plan: Plan, label: str, images: Sequence[ImageFile]) -> np.ndarray:
    cache = plan.features[label].of_some(images).features().open()
    return cache.read("regions", [image.id for image in images])


def short_training(plan: Plan, label: str, images: Sequence[ImageFile], seed: int) -> float:
    """The validation CIDEr of `attention` after a few seconds on these photos."""
    data = plan.prepare.data
    train = {image.id: data.captions("train")[image.id] for image in images}
    val = dict(islice(data.choosing.items(), VALIDATION_PHOTOS))
    both = [image for image in data.images if image.id in train or image.id in val]
    cache = plan.features[label].of_some(both).features().open()
    given = TrainingData(cache, build_vocabulary(chain(*train.values())), train, val)
    model, _ = train_decoder("attention", given, None, TrainSettings(SHORT_EPOCHS), seed)
    return float(model.training_record["best"]["val_cider"])


def on_equal_photos(plan: Plan, seed: int, photos: int) -> Iterator[tuple[str, Scores]]:
    """The other methods' scores, with no encoder dropped."""
    data, scores = plan.prepare.data, defaultdict[str, dict[str, float]](dict)
    images = sample_of(data, seed)[:photos]
    texts = [data.captions("train")[image.id] for image in images]
    sample = Sample(texts, [list(map(data.vocabulary.split, own)) for own in texts])
    for label in plan.params.encoders:
        # Cut as the race cuts them, so that the store has most of them.
        cuts = pairwise([0, *(size for size in ROUNDS if size < len(images)), len(images)])
        regions = np.concatenate([regions_of(plan, label, images[a:b]) for a, b in cuts])
        for name, method in METHODS.items():
            scores[name][label] = method(regions.mean(axis=1, dtype=float), sample)
        scores["A short training"][label] = short_training(plan, label, images, seed)
    yield from scores.items()


def agreement(samples: Sequence[Scores], cider: Scores) -> str:
    """Kendall's tau: the mean, and the range over the samples."""
    names = [name for name in cider if name in samples[0]]
    if len(names) < 3:
        return ""
    taus = [kendalltau([own[n] for n in names], [cider[n] for n in names])[0] for own in samples]
    spread = f" ({min(taus):.2f} to {max(taus):.2f})" if len(samples) > 1 else ""
    among = f", of {len(names)}" if len(names) < len(cider) else ""
    return f"{fmean(taus):.2f}{spread}{among}"


def clear_pairs(samples: Sequence[Scores], cider: Scores) -> str:
    pairs = combinations(sorted(samples[0], key=cider.__getitem__), 2)
    clear = [(low, high) for low, high in pairs if cider[high] - cider[low] > CLEAR_GAP]
    wrong = [(low, high) for own in samples for low, high in clear if own[high] <= own[low]]
    return f"{len(wrong)} of {len(clear) * len(samples)}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ranking", description=__doc__)
    parser.add_argument("data")
    parser.add_argument("tables", type=Path, nargs="+", help="comparison.csv or study.csv files")
    parser.add_argument("--held-out", type=Path, help="one more table, which is also judged apart")
    parser.add_argument("--samples", type=int, default=5)
    parser.add_argument("--photos", type=int, default=150)
    parser.add_argument("--store", default="auto")
    parser.add_argument("--out", default="captionbench-run")
    options = parser.parse_args()
    trained, halves = trained_rows(options.tables), []
    if options.held_out:
        halves = [trained, trained_rows([options.held_out])]
        trained = pd.concat(halves)
    labels, found = list(trained.index), defaultdict[str, list[Scores]](list)
    sections: dict[str, Any] = {"runtime": {"store": options.store}}
    with redirect_stdout(sys.stderr):
        for seed in range(options.samples):
            limits = {"minutes": 1000, "photos": options.photos, "seed": seed}
            table = cb.rank(options.data, labels, options.out, **limits, **sections).table
            found["`captionbench rank`"].append(table.set_index("encoder")["score"].to_dict())
            changes = {"encoder": labels[0], "compare": labels[1:], **sections}
            with opened(options.data, changes, options.out) as run, planned(*run) as plan:
                for name, scores in on_equal_photos(plan, seed, options.photos):
                    found[name].append(scores)
    facts = table.set_index("encoder")
    found["Parameters"] = [facts["parameters"].to_dict()]
    found["ImageNet accuracy"] = [(-facts["top5_error"].dropna()).to_dict()]
    ciders = [rows["val_cider"].to_dict() for rows in (trained, *halves)]
    lines = [
        [name, *(agreement(samples, cider) for cider in ciders), clear_pairs(samples, ciders[0])]
        for name, samples in found.items()
    ]
    apart = ["Chosen on", "Held out"] if halves else []
    headings = ["Method", "Tau", *apart, "Clear pairs in the wrong order"]
    print(tabulate(lines, headings, "pipe", disable_numparse=True), end="\n\n")
    ours = pd.DataFrame(found["`captionbench rank`"]).agg(["mean", "min", "max"]).T
    beside = trained[["val_cider"]].join(ours).sort_values("val_cider", ascending=False)
    print(beside.to_markdown(floatfmt=".1f"))


if __name__ == "__main__":
    main()
