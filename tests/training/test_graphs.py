"""A CUDA graph replays the operators of one batch. On a CPU a trace does the same."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from builders import VARIANTS, make_decoder, make_features, make_recipe, make_training_data
from captionbench.core.runtime import RuntimeSettings
from captionbench.datasets.vocabulary import build_vocabulary
from captionbench.decoders.kernels.cross_entropy import summed_cross_entropy
from captionbench.decoders.packing import pack_captions
from captionbench.decoders.registry import FROM_SCRATCH
from captionbench.decoders.settings import ModelSettings
from captionbench.training import graphs
from captionbench.training.batching import Examples
from captionbench.training.loop import train_decoder
from captionbench.training.settings import TrainSettings

CAPTIONS = {
    "a": ["a b c d e f g", "a b"],
    "b": ["a b d"],
    "c": ["c", "a b c", "e f a a"],
    "d": ["g f e", "g f"],
}
VOCABULARY = build_vocabulary((text for texts in CAPTIONS.values() for text in texts), 1)
BATCHES = [[0, 1, 2, 3], [3, 1], [2], [1, 0, 3]]
EVERY_DECODER = pytest.mark.parametrize("name", [*FROM_SCRATCH, *VARIANTS])


def taught_both_ways(name, device):
    decoder = make_decoder(name, len(VOCABULARY)).to(device).eval()
    features = make_features(decoder, len(CAPTIONS)).to(device)
    examples = Examples(features, CAPTIONS, VOCABULARY, torch.device(device))
    recipe = make_recipe(4, 8, batch_images=4)
    graphed = graphs.GraphedTeaching(decoder, examples, recipe, "fp32")
    for images in BATCHES:
        captions = pack_captions([examples.tokens[image] for image in images], device)
        yield decoder, captions, [teach(features[images], captions) for teach in (graphed, decoder)]


@EVERY_DECODER
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_padding_changes_no_gradient(name, device):
    for decoder, captions, both in taught_both_ways(name, device):
        losses = (summed_cross_entropy(one, captions.targets, 0.1) + more for one, more in both)
        weights = list(decoder.parameters())
        found, expected = (
            torch.autograd.grad(loss, weights, materialize_grads=True) for loss in losses
        )
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


def test_its_loss_stands_in_for_the_decoders():
    decoder = make_decoder("as_published", len(VOCABULARY))
    features = make_features(decoder, len(CAPTIONS))
    examples = Examples(features, CAPTIONS, VOCABULARY, torch.device("cpu"))
    graphed = graphs.GraphedTeaching(decoder, examples, make_recipe(batch_images=4), "fp32")
    found = graphed.loss(features, examples.tokens, 0.1)
    own = decoder.caption_loss(decoder.remember(features), examples.tokens, 0.1)
    torch.testing.assert_close(found.cross_entropy, own.cross_entropy)


def test_a_graph_keeps_no_cast_of_a_weight():
    """PyTorch asks for that: a replay would go on with the weights as they were at the capture."""
    decoder, seen = make_decoder("nic", len(VOCABULARY)), []
    features = make_features(decoder, len(CAPTIONS))
    examples = Examples(features, CAPTIONS, VOCABULARY, torch.device("cpu"))
    decoder.register_forward_hook(
        lambda *_: seen.append(
            (torch.is_autocast_enabled("cpu"), torch.is_autocast_cache_enabled())
        )
    )
    graphed = graphs.GraphedTeaching(decoder, examples, make_recipe(batch_images=4), "bf16")
    graphed.loss(features, examples.tokens, 0.0)
    assert seen == [(True, False)]


@EVERY_DECODER
def test_the_operators_of_the_first_batch_serve_all(name, monkeypatch):
    def traced(padded, example):
        return make_fx(padded)(*example)

    monkeypatch.setattr(graphs, "captured", traced)
    for _, _, (found, expected) in taught_both_ways(name, "cpu"):
        torch.testing.assert_close(found.logits, expected.logits, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_training_with_the_setting_learns_the_captions(tmp_path, device):
    data, runtime = make_training_data(tmp_path / "f.h5"), RuntimeSettings(device, cuda_graphs=True)
    sizes = ModelSettings(32, dropout=0, feature_dropout=0)
    settings = TrainSettings(epochs=15, batch_images=8, learning_rate=0.02, precision="fp32")
    _, curve = train_decoder("attention", data, sizes, settings, runtime=runtime)
    assert curve[-1].val_loss < curve[0].val_loss / 2
