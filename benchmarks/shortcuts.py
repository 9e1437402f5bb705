"""What `lora`'s two shortcuts cost in validation CIDEr: int8, and no gradient through the photo."""

import argparse
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import torch

from captionbench.core.hardware import cpu_has_vnni
from captionbench.core.process import tune_process
from captionbench.core.runtime import RuntimeSettings
from captionbench.datasets.records import Dataset
from captionbench.datasets.table import read_dataset
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.registry import LORA, PRETRAINED
from captionbench.decoders.settings import LoraSettings
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractPrecision
from captionbench.features.cache import FeatureCache
from captionbench.features.extraction import extract_with
from captionbench.scoring.cider import CiderD
from captionbench.training.loop import TrainingData, train_decoder
from captionbench.training.recipe import evenly_spaced
from captionbench.training.self_critical import train_self_critically
from captionbench.training.settings import SelfCriticalSettings, TrainSettings

PHOTOS, PHOTOS_TO_JUDGE_THE_EPOCH = 500, 8  # There is only one, so nothing is chosen by them.
ONE_REWARDED_EPOCH = SelfCriticalSettings(epochs=1, learning_rate=0.0008)
# A CPU without VNNI rounds the weights to 7 bits.
TOWERS: dict[str, ExtractPrecision] = {"floats": "auto", "int8": "int8", "7-bit": "int8"}


def features(dataset: Dataset, root: Path, file: Path, tower: str) -> FeatureCache:
    if not file.is_file():
        ids = {*dataset.captions["train"], *dataset.captions["val"]}
        photos = [image for image in dataset.images if image.id in ids]
        encoder, vnni = load_encoder(PRETRAINED), tower != "7-bit" and cpu_has_vnni()
        with patch.object(torch.cpu, "_is_vnni_supported", lambda: vnni):
            extract_with(encoder, root, photos, file, TOWERS[tower], RuntimeSettings())
    return FeatureCache(file)


def phases(
    dataset: Dataset, cache: FeatureCache, own: LoraSettings, each: int, seed: int
) -> Iterator[float]:
    """CIDEr on all validation photos: after an epoch, and then after a self-critical one."""
    train, val = dataset.captions["train"], dataset.captions["val"]
    train = {image: texts[:each] for image, texts in train.items()}
    words = build_vocabulary(text for texts in train.values() for text in texts)
    judging = dict(list(val.items())[:PHOTOS_TO_JUDGE_THE_EPOCH])
    data, once = TrainingData(cache, words, train, judging), TrainSettings(epochs=1)
    cider = CiderD([list(map(words.split, texts)) for texts in val.values()])

    def score(model: CaptionModel) -> float:
        written = model.caption(model.read_features(cache, list(val)))
        return cider.score(list(map(words.split, written)))

    model, _ = train_decoder(LORA, data, None, once, seed, own=asdict(own))
    yield score(model)
    yield score(train_self_critically(model, data, ONE_REWARDED_EPOCH)[0])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.shortcuts", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Flickr8k")
    parser.add_argument("--captions", type=int, default=5, help="of each training photo")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--tower", choices=TOWERS, default="int8")
    parser.add_argument("--full-gradient", action="store_true")
    parser.add_argument("--self-critical", action="store_true", help="go on with one such epoch")
    parser.add_argument("--work", type=Path, default=Path("data/studies/shortcuts"))
    options = parser.parse_args()
    tune_process()
    dataset = read_dataset(options.data)
    listed = (options.data / "Flickr_8k.trainImages.txt").read_text(encoding="utf-8").split()
    train = {image: dataset.captions["train"][image] for image in evenly_spaced(listed, PHOTOS)}
    dataset = replace(dataset, captions={**dataset.captions, "train": train})
    cache = features(dataset, options.data, options.work / f"{options.tower}.h5", options.tower)
    own = LoraSettings(full_gradient=options.full_gradient)
    for seed in options.seeds:
        scores = phases(dataset, cache, own, options.captions, seed)
        found = (f"{score:.1f}" for score in islice(scores, 1 + options.self_critical))
        print(f"seed {seed}: {', then '.join(found)}", flush=True)


if __name__ == "__main__":
    main()
