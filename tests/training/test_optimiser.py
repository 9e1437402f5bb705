import copy

import pytest
import torch
import torch.nn.functional as F

from builders import make_captions, make_decoder, make_features, make_recipe
from captionbench import DecoderConfig
from captionbench.decoders.kernels.cross_entropy import summed_cross_entropy
from captionbench.decoders.packing import pack_captions
from captionbench.decoders.registry import decoder_class
from captionbench.training.optimiser import Optimiser

CAPTIONS = pack_captions(make_captions([[5, 3], [4]]))


def loss_of(decoder):
    return F.cross_entropy(decoder(make_features(decoder, 2), CAPTIONS).logits, CAPTIONS.targets)


def test_adam_with_warm_restarts_is_pytorchs():
    ours = make_decoder("rnn")
    theirs = copy.deepcopy(ours)
    recipe = make_recipe(optimiser="adam", schedule="warm_restarts", weight_decay=0)
    optimiser = Optimiser(ours, recipe, steps_per_epoch=2, scale_loss=False)
    adam = torch.optim.Adam(theirs.parameters(), recipe.learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(adam, T_0=4, T_mult=2)
    for _ in range(15):
        optimiser.step(loss_of(ours))
        adam.zero_grad()
        loss_of(theirs).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 1)
        adam.step()
        schedule.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=1e-4)


def test_a_wide_hidden_layer_takes_smaller_steps_so_that_it_does_not_saturate():
    decoder = decoder_class("rnn")(DecoderConfig(11, 1024, 16)).eval()
    before = copy.deepcopy(decoder)
    recipe = make_recipe(epochs=1, learning_rate=0.01, weight_decay=0)
    logits = decoder(torch.randn(2, 1024), CAPTIONS).logits
    Optimiser(decoder, recipe, 1, False).step(F.cross_entropy(logits, CAPTIONS.targets))
    for layer, step in (("project", 0.0025), ("output", 0.01)):
        moved = getattr(decoder, layer).weight - getattr(before, layer).weight
        assert moved.abs().max().item() == pytest.approx(step, rel=1e-2)


def test_an_untrained_decoder_predicts_the_words_frequencies():
    decoder = make_decoder("nic", vocabulary_size=4)
    decoder.start_from_data(make_features(decoder, 2), [[[1] * 9, [2] * 29], [[3] * 58]])
    predicted = decoder.predict(torch.zeros(16)).softmax(dim=0)
    torch.testing.assert_close(predicted, torch.tensor([0.01, 0.1, 0.3, 0.59]))


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_loss_and_its_gradient_are_pytorchs(smoothing, dtype):
    torch.manual_seed(0)
    logits, targets = (5 * torch.randn(9, 11)).to(dtype).requires_grad_(), torch.randint(11, (9,))
    ours = summed_cross_entropy(logits, targets, smoothing) / 7
    theirs = (
        F.cross_entropy(logits.float(), targets, reduction="sum", label_smoothing=smoothing) / 7
    )
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (ours, theirs)))


def test_loss_scaling_skips_an_update_that_overflows_and_changes_no_other():
    scaled, unscaled = make_decoder("rnn"), make_decoder("rnn")
    recipe = make_recipe()
    with_scale, without = Optimiser(scaled, recipe, 1, True), Optimiser(unscaled, recipe, 1, False)
    with_scale.step(loss_of(scaled) * torch.inf)
    without.steps_done += 1
    for _ in range(3):
        with_scale.step(loss_of(scaled))
        without.step(loss_of(unscaled))
    torch.testing.assert_close(scaled.state_dict(), unscaled.state_dict())
