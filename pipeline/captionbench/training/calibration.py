"""Give a trained model its gauge of confidence, from its training and validation photos."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import torch
import torch.nn.functional as F
from torch import Tensor

from captionbench.datasets.words import split_words
from captionbench.decoders.confidence import Gauge, Words
from captionbench.decoders.model import CaptionModel
from captionbench.features.cache import FeatureKind
from captionbench.scoring.cider import CiderD
from captionbench.training.recipe import calibration_photos, evenly_spaced

MOST_PHOTOS, MOST_WORDS, DIRECTIONS = 1500, 2000, 128
MOST_CENTRES, PHOTOS_OF_A_CENTRE = 32, 8
# A few dozen validation photos cannot weigh the signs. These shares did well on Flickr8k's.
SHARES_OF_SIGNS = (2 / 3, 1 / 3)
USUAL_SLOPE, LEAST_SLOPE = 0.5, 0.1
Captions = Mapping[str, Sequence[str]]
Read = Callable[[FeatureKind, Sequence[str]], Tensor]


def calibrated(model: CaptionModel, train: Captions, val: Captions, read: Read) -> CaptionModel:
    """`read` gives photos' features as the model's encoder makes them."""
    split = partial(split_words, tokenizer=model.vocabulary.tokenizer)
    learnt = evenly_spaced(list(train), MOST_PHOTOS)
    judged = evenly_spaced(list(val), calibration_photos(model.decoder.reads, len(train)))
    texts = [[word for text in train[image] for word in split(text)] for image in learnt]
    pooled = read("pooled", judged).float()
    gauge = _of_training(read("pooled", learnt).float(), texts, pooled, model.vocabulary.words)

    written = model.write(read(model.decoder.reads, judged))
    captions, fluency = [split(one.text) for one in written], model.fluency(written)
    references = [list(map(split, val[image])) for image in judged]
    rarities = dict(zip(gauge.words, gauge.rarities.tolist(), strict=True))
    shares = map(partial(_share_borne_out, rarities, math.log(len(learnt))), captions, references)
    weights = _weights(gauge.signs(pooled, captions, fluency), torch.tensor(list(shares)))
    gauge = replace(gauge, weights=weights)
    ciders = 100 * torch.from_numpy(CiderD(references).by_image(captions)).float()
    validated = torch.stack([gauge.confidence(pooled, captions, fluency), ciders], dim=1)
    return replace(model, gauge=replace(gauge, validated=validated))


def _of_training(pooled: Tensor, texts: Sequence[Words], unseen: Tensor, known: Words) -> Gauge:
    """All of a gauge but its weights. `texts` has the words of all of a photo's captions."""
    photos_with = Counter(word for text in texts for word in dict.fromkeys(text))
    writable = set(known)
    words = [word for word, _ in photos_with.most_common(MOST_WORDS) if word in writable]
    rarities = torch.tensor([math.log(len(texts) / photos_with[word]) for word in words])
    centred = F.normalize(pooled - (mean := pooled.mean(dim=0)))
    count = max(1, min(DIRECTIONS, len(pooled) // 2))
    directions = torch.linalg.svd(centred, full_matrices=False).Vh[:count].T
    # A third is held back, to learn how like the centres a new photo of this data is.
    is_held = torch.arange(len(pooled)) % 3 == 2
    unset = torch.zeros(0)
    gauge = Gauge(
        words, rarities, mean, directions, unset, _centres(pooled[~is_held]), *[unset] * 3
    )

    inputs, bags = gauge.placed(pooled), gauge.bags(texts)
    ridge = torch.linalg.solve(inputs.T @ inputs + torch.eye(inputs.shape[1]), inputs.T @ bags)
    likeness = gauge.likeness(torch.cat([pooled[is_held], unseen]))
    usual = likeness.quantile(torch.tensor([0.5, 0.05]))
    return replace(gauge, to_words=ridge.half(), usual_likeness=usual)


def _centres(pooled: Tensor) -> Tensor:
    """By k-means on the cosine. One that stands for a single photo is left out."""
    units = F.normalize(pooled)
    count = max(1, min(MOST_CENTRES, len(units) // PHOTOS_OF_A_CENTRE))
    centres = units[:: len(units) // count][:count]
    for _ in range(10):
        members = F.one_hot((units @ centres.T).argmax(dim=1)).float()
        sizes = members.sum(dim=0)
        centres = F.normalize(members.T @ units)[sizes >= min(2, len(units))]
    return centres


def _share_borne_out(
    rarities: Mapping[str, float], rarest: float, caption: Words, references: Sequence[Words]
) -> float:
    """Of the caption's words that people used too, each counting by its rarity."""
    used, weights = set(chain(*references)), {w: rarities.get(w, rarest) + 1e-3 for w in caption}
    return sum(weights[word] for word in weights if word in used) / (sum(weights.values()) or 1)


def _weights(signs: Tensor, shares: Tensor) -> Tensor:
    """A logistic curve through the shares. With few photos it keeps near the usual slope."""
    mixing = torch.tensor(SHARES_OF_SIGNS) / signs.std(dim=0, correction=0).clamp(1e-3)
    middle = (signs @ mixing).mean()
    inputs = F.pad((signs @ mixing - middle)[:, None], (0, 1), value=1)
    curve, pull = torch.tensor([USUAL_SLOPE, 0.0]), torch.diag(torch.tensor([2.0, 0.1]))
    usual = curve.clone()
    for _ in range(25):  # Newton's method
        expected = torch.sigmoid(inputs @ curve)
        gradient = inputs.T @ (expected - shares) + pull @ (curve - usual)
        curve -= torch.linalg.solve(
            inputs.T * (expected * (1 - expected)) @ inputs + pull, gradient
        )
    slope = curve[0].clamp(LEAST_SLOPE)
    return torch.cat([slope * mixing, (curve[1] - slope * middle)[None]])
