"""Small inputs that several test files need."""

import numpy as np
import torch

from captionbench import CaptionSettings, FeatureCache
from captionbench.core.runtime import RuntimeSettings
from captionbench.datasets.views import with_views
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.decoders import testing
from captionbench.decoders.search import beam_search
from captionbench.encoders.loading import load_encoder
from captionbench.features.cache import write_cache
from captionbench.features.extraction import extract_with
from captionbench.training.loop import TrainingData
from captionbench.training.recipe import choose_recipe
from captionbench.training.settings import TrainSettings

WIDTH, REGIONS = testing.WIDTH, testing.REGIONS
make_captions, make_features = testing.make_captions, testing.make_features
RECORD = {"encoder": "toy", "weights": "toy.v1", "parameters": 1000, "top5_error": None, "grid": 2}


# Settings that take other paths through a decoder than its defaults do.
VARIANTS = {
    "as_published": ("attention", {"deep_output": False, "attention_penalty": 1.0}),
    "oldest_first": ("cnnl_lstm", {"alignment": "oldest_first"}),
    "max": ("cnnl_gru", {"pooling": "max", "kernels": (3, 3)}),
    "parallel_max": ("cnnl_rhn", {"pooling": "parallel_max", "kernels": (2, 3)}),
    "no_cell": ("cnnl_rnn", {"recurrent": False, "activation": "tanh"}),
}


def make_decoder(name, vocabulary_size=11, seed=0, **config):
    if name in VARIANTS:
        name, config = VARIANTS[name]
    return testing.make_decoder(name, vocabulary_size, seed, **config)


def make_recipe(images=2, captions=3, **settings):
    return choose_recipe(TrainSettings(**settings), images, captions)


@torch.no_grad()
def searched(decoder, features, max_words, beam=3, length_penalty=0.0, block_repeats=0):
    """The numbers of each image's best words."""
    images = torch.arange(len(features), device=features.device)
    settings = CaptionSettings(beam, length_penalty, block_repeats)
    found = beam_search(decoder, decoder.remember(features), images, max_words, settings)
    return [best.words for best in found]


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


def extract_features(name, root, images, path, settings, runtime=None):
    encoder, images = load_encoder(name, settings), with_views(images, settings.views)
    extract_with(encoder, root, images, path, settings.precision, runtime or RuntimeSettings())
