"""Caption a split from its cached features, with one model or with an ensemble."""

from collections.abc import Sequence
from pathlib import Path

from captionbench.captioning.ensemble import Ensemble
from captionbench.core.progress import progress_bar
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.settings import CaptionSettings
from captionbench.features.cache import FeatureCache
from captionbench.scoring.results import ATTENTION_FILE, write_attention


def caption_together(
    members: Sequence[tuple[CaptionModel, FeatureCache]],
    weights: Sequence[float],
    images: Sequence[str],
    search: CaptionSettings,
    label: str,
) -> dict[str, str]:
    ensemble = Ensemble([model for model, _ in members], weights)
    features = [model.read_features(cache, images) for model, cache in members]
    with progress_bar(f"caption {label}", len(images), "image") as bar:
        written = ensemble.write(features, search, bar.update)
    return {image: one.text for image, one in zip(images, written, strict=True)}


def caption_alone(
    model: CaptionModel,
    cache: FeatureCache,
    images: Sequence[str],
    search: CaptionSettings,
    label: str,
    folder: Path | None = None,
) -> dict[str, str]:
    """`folder` gets where the decoder looked, if it attends."""
    captions = caption_together([(model, cache)], [1], images, search, label)
    features = model.read_features(cache, images)
    if folder and (maps := model.attention_maps(features, list(captions.values()))):
        by_image = zip(images, maps, strict=True)
        write_attention(folder / ATTENTION_FILE, {i: (w, m.numpy()) for i, (w, m) in by_image})
    return captions
