"""Small inputs that several test files need."""

import numpy as np
import torch

from captionbench.datasets.vocabulary import END, build_vocabulary
from captionbench.decoders.base import DecoderConfig
from captionbench.decoders.registry import decoder_class
from captionbench.features.cache import FeatureCache, write_cache
from captionbench.training.loop import TrainingData

WIDTH = 12
REGIONS = 4
RECORD = {"encoder": "toy", "weights": "toy.v1", "parameters": 1000, "top5_error": None, "grid": 2}


# Settings that take other paths through a decoder than its defaults do.
VARIANTS = {
    "deep_output": ("attention", {"deep_output": True}),
    "oldest_first": ("cnnl_lstm", {"alignment": "oldest_first"}),
    "max": ("cnnl_gru", {"pooling": "max", "kernels": (3, 3)}),
    "parallel_max": ("cnnl_rhn", {"pooling": "parallel_max", "kernels": (2, 3)}),
    "no_cell": ("cnnl_rnn", {"recurrent": False, "activation": "tanh"}),
}


def make_decoder(name, vocabulary_size=11, seed=0, **config):
    """With random biases too: zeros would hide faults in padding and gating."""
    if name in VARIANTS:
        name, config = VARIANTS[name]
    torch.manual_seed(seed)
    decoder = decoder_class(name)(DecoderConfig(vocabulary_size, WIDTH, 16, **config))
    with torch.no_grad():
        for parameter in decoder.parameters():
            parameter.add_(0.15 * torch.randn_like(parameter))
    return decoder.eval()


def make_features(decoder, images, seed=0):
    shape = (images, REGIONS, WIDTH) if decoder.reads == "regions" else (images, WIDTH)
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def make_captions(lengths_per_image, vocabulary_size=11, seed=0):
    random = np.random.default_rng(seed)
    return [
        [[*random.integers(4, vocabulary_size, length - 1).tolist(), END] for length in lengths]
        for lengths in lengths_per_image
    ]


def make_training_data(path, images=48):
    """Features that show a colour and an animal, and captions that name them."""
    random = np.random.default_rng(0)
    colours, animals = ["red", "green", "blue"], ["cat", "dog", "hen", "fox"]
    regions = random.normal(0, 0.05, (images, REGIONS, WIDTH))
    captions = {}
    for n in range(images):
        regions[n, :, [n % 3, 3 + n % 4]] += 1
        colour, animal = colours[n % 3], animals[n % 4]
        captions[f"{n}.jpg"] = [f"A {colour} {animal} sits here.", f"a {colour} {animal} sits"]
    regions = regions.astype(np.float16)
    write_cache(path, list(captions), RECORD, [(regions, regions.mean(axis=1))])
    train, val = dict(list(captions.items())[:-12]), dict(list(captions.items())[-12:])
    vocabulary = build_vocabulary(text for texts in train.values() for text in texts)
    return TrainingData(FeatureCache(path), vocabulary, train, val)
