"""The share of a self-critical update that computing the reward takes."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from captionbench.core.hardware import pick_device, pick_precision
from captionbench.core.runtime import reuse_freed_memory
from captionbench.datasets.prepared import read_captions
from captionbench.decoders.contract import Sampled
from captionbench.decoders.model import load_model
from captionbench.features.cache import FeatureCache
from captionbench.training.batching import Examples
from captionbench.training.optimiser import Optimiser
from captionbench.training.recipe import recorded_recipe
from captionbench.training.self_critical import Reward, SelfCritical
from captionbench.training.settings import SelfCriticalSettings

WARM_UP, STEPS = 3, 20


class TimedReward(Reward):
    seconds = 0.0

    def __call__(self, images: Sequence[int], samples: Sequence[Sequence[Sampled]]) -> np.ndarray:
        start = time.perf_counter()
        rewards = super().__call__(images, samples)
        self.seconds += time.perf_counter() - start
        return rewards


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reward", description=__doc__)
    parser.add_argument("model", type=Path, help="a trained model.safetensors")
    parser.add_argument("features", type=Path, help="its encoder's .h5 file")
    parser.add_argument("--captions", type=Path, default=Path("data/prepared/train.json"))
    options = parser.parse_args()
    reuse_freed_memory()
    device, captions = pick_device("auto"), read_captions(options.captions)
    model, precision = load_model(options.model, device), pick_precision(device)
    features = model.read_features(FeatureCache(options.features), list(captions))
    examples = Examples(features, captions, model.decoder.tokenizer, device)
    settings, recipe = SelfCriticalSettings(), recorded_recipe(model.training_record)
    reward = TimedReward(captions.values(), model.vocabulary, settings.length_bonus)
    objective = SelfCritical(settings, reward)
    # So long a schedule that the rate stays next to nothing, and the model as it is.
    optimiser = Optimiser(model.decoder, recipe, 10**9, precision == "fp16")
    losses = objective.losses(model.decoder, examples, recipe, precision, np.random.default_rng(0))
    marks = []
    for _, loss in zip(range(WARM_UP + STEPS), losses, strict=False):
        optimiser.step(loss.minimised)
        marks.append((time.perf_counter(), reward.seconds))
    step, rewarding = 1000 * np.diff(marks, axis=0)[-STEPS:].mean(axis=0)
    print(f"An update takes {step:.0f} ms, and its reward {rewarding:.1f}: {rewarding / step:.1%}.")


if __name__ == "__main__":
    main()
