"""Where a decoder looks while it writes given captions."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from captionbench.datasets.vocabulary import START
from captionbench.decoders.kernels.products import time_loop
from captionbench.decoders.model import CaptionModel
from captionbench.decoders.packing import Rows
from captionbench.features.streaming import Features

IMAGES_PER_BATCH = 128


@torch.no_grad()
def attention_while_writing(
    model: CaptionModel, features: Features, captions: Sequence[str]
) -> list[tuple[list[str], Tensor]]:
    """Each caption's words, and their weights (words, regions). Empty if the model has none."""
    decoder, vocabulary = model.decoder.eval(), model.vocabulary
    if decoder.reads != "regions":
        return []
    device, maps = decoder.output.weight.device, list[tuple[list[str], Tensor]]()
    for batch in features.split(IMAGES_PER_BATCH):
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
        for text, weights in zip(texts, torch.stack(steps, dim=1).float().cpu(), strict=True):
            words = vocabulary.split(text)[: vocabulary.max_words]
            maps.append((words, weights[: len(words)]))
    return maps
