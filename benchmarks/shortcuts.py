"""What `lora`'s two shortcuts cost in validation CIDEr: int8, and no gradient through the photo."""

import argparse
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean, stdev

from captionbench.core.process import tune_process
from captionbench.core.runtime import RuntimeSettings
from captionbench.datasets.records import Dataset
from captionbench.datasets.table import read_dataset
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.decoders.registry import LORA, PRETRAINED
from captionbench.decoders.settings import LoraSettings
from captionbench.encoders.loading import load_encoder
from captionbench.encoders.settings import ExtractPrecision
from captionbench.features.cache import FeatureCache
from captionbench.features.extraction import extract_with
from captionbench.scoring.cider import CiderD
from captionbench.training.loop import TrainingData, train_decoder
from captionbench.training.recipe import evenly_spaced
from captionbench.training.settings import TrainSettings

PHOTOS, PHOTOS_TO_JUDGE_THE_EPOCH = 500, 8  # There is only one, so nothing is chosen by them.
WAYS: dict[str, tuple[ExtractPrecision, LoraSettings]] = {
    "with both": ("int8", LoraSettings()),
    "with neither": ("auto", LoraSettings(full_gradient=True)),
}


def features(dataset: Dataset, root: Path, file: Path, precision: ExtractPrecision) -> FeatureCache:
    if not file.is_file():
        ids = {*dataset.captions["train"], *dataset.captions["val"]}
        photos = [image for image in dataset.images if image.id in ids]
        extract_with(load_encoder(PRETRAINED), root, photos, file, precision, RuntimeSettings())
    return FeatureCache(file)


def cider(dataset: Dataset, cache: FeatureCache, own: LoraSettings, each: int, seed: int) -> float:
    """Of all validation photos, after one epoch on `each` captions a photo."""
    train, val = dataset.captions["train"], dataset.captions["val"]
    train = {image: texts[:each] for image, texts in train.items()}
    words = build_vocabulary(text for texts in train.values() for text in texts)
    judging = dict(list(val.items())[:PHOTOS_TO_JUDGE_THE_EPOCH])
    data, once = TrainingData(cache, words, train, judging), TrainSettings(epochs=1)
    model, _ = train_decoder(LORA, data, None, once, seed, own=asdict(own))
    written = model.caption(model.read_features(cache, list(val)))
    references = [list(map(words.split, texts)) for texts in val.values()]
    return CiderD(references).score(list(map(words.split, written)))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.shortcuts", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of Flickr8k")
    parser.add_argument("--captions", type=int, default=5, help="of each training photo")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--work", type=Path, default=Path("data/studies/shortcuts"))
    options = parser.parse_args()
    tune_process()
    dataset = read_dataset(options.data)
    listed = (options.data / "Flickr_8k.trainImages.txt").read_text(encoding="utf-8").split()
    train = {image: dataset.captions["train"][image] for image in evenly_spaced(listed, PHOTOS)}
    dataset = replace(dataset, captions={**dataset.captions, "train": train})
    for way, (precision, own) in WAYS.items():
        cache = features(dataset, options.data, options.work / f"{precision}.h5", precision)
        found = [cider(dataset, cache, own, options.captions, seed) for seed in options.seeds]
        spread = f" ± {stdev(found):.1f}" if len(found) > 1 else ""
        print(f"{way}: {fmean(found):.1f}{spread}, of", *(f"{c:.1f}" for c in found), flush=True)


if __name__ == "__main__":
    main()
