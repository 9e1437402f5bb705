"""Caption a split from its cached features, with one model or with an ensemble."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from captionbench.captioning.ensemble import Ensemble
from captionbench.core.memory import in_parts_that_fit
from captionbench.core.progress import progress_bar
from captionbench.datasets.vocabulary import START
from captionbench.decoders.kernels.products import time_loop
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.packing import Rows
from captionbench.decoders.settings import CaptionSettings
from captionbench.features.cache import FeatureCache
from captionbench.features.streaming import Features
from captionbench.scoring.results import ATTENTION_FILE, write_attention

IMAGES_PER_BATCH = 128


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
        return dict(zip(images, ensemble.caption(features, search, bar.update), strict=True))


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
    if folder and (maps := attention_while_writing(model, features, list(captions.values()))):
        by_image = zip(images, maps, strict=True)
        write_attention(folder / ATTENTION_FILE, {i: (w, m.numpy()) for i, (w, m) in by_image})
    return captions


@torch.no_grad()
def attention_while_writing(
    model: CaptionModel, features: Features, captions: Sequence[str]
) -> list[tuple[list[str], Tensor]]:
    """Each caption's words, and their weights (words, regions). Empty if the model has none."""
    decoder, vocabulary = model.decoder.eval(), model.vocabulary
    if decoder.reads != "regions":
        return []
    device, maps = decoder.output.weight.device, list[tuple[list[str], Tensor]]()

    def next_maps(batch: Tensor) -> list[tuple[list[str], Tensor]]:
        texts = captions[len(maps) : len(maps) + len(batch)]
        inputs = [torch.tensor([START, *vocabulary.encode(text)][:-1]) for text in texts]
        memory = decoder.remember(batch.to(device))
        rows = Rows(torch.arange(len(batch), device=device), 1)
        state, steps = decoder.start(memory, rows), []
        with time_loop():
            for last_words in pad_sequence(inputs).to(device):
                _, state, weights = decoder.step(memory, rows, state, last_words)
                if weights is None:
                    return []
                steps.append(weights)
        written = (vocabulary.split(text)[: vocabulary.max_words] for text in texts)
        pairs = zip(written, torch.stack(steps, dim=1).float().cpu(), strict=True)
        return [(words, weights[: len(words)]) for words, weights in pairs]

    batches = zip(features.split(IMAGES_PER_BATCH))
    for found in in_parts_that_fit(next_maps, batches, "extract.grid"):
        if not found:
            return []
        maps += found
    return maps
