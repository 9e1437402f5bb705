"""What earlier stages made, once it is known to belong to this run. It imports h5py and torch."""

from pathlib import Path

import torch

from captionbench.datasets.prepared import read_images
from captionbench.datasets.vocabulary import read_vocabulary
from captionbench.decoders.model import CaptionModel, load_model
from captionbench.features.cache import FeatureCache
from captionbench.project.belonging import check_cache, check_model, check_vocabulary
from layout import PREPARED, features_file, read_fingerprint


def own_cache(encoder: str, path: Path | None = None) -> FeatureCache:
    cache = FeatureCache(path or features_file(encoder))
    row, images = read_fingerprint(f"encoders/{encoder}"), read_images(PREPARED / "images.json")
    check_cache(cache, encoder, row, images)
    return cache


def own_model(path: Path, decoder: str, seed: int | str) -> CaptionModel:
    model = load_model(path)
    found = {"decoder": model.name, "seed": model.training_record.get("seed")}
    wanted = {"decoder": read_fingerprint(f"decoders/{decoder}")["name"], "seed": int(seed)}
    check_model(path, found, wanted)
    prepared = PREPARED / "vocabulary.json"
    check_vocabulary(path, model.vocabulary, read_vocabulary(prepared), str(prepared))
    return model


def scored_model_and_cache(
    model_file: Path, cache_file: Path, encoder: str, decoder: str, seed: int, device: torch.device
) -> tuple[CaptionModel, FeatureCache]:
    """A fine-tuned model has features of its own, in the place of `cache_file`."""
    model = own_model(model_file, decoder, seed)
    model.decoder.to(device)
    if "finetune" in model.training_record:
        return model, FeatureCache(model_file.with_name("features.h5"))
    return model, own_cache(encoder, cache_file)
