"""What every decoder in the registry must do."""

import pytest
import torch
import torch.nn.functional as F

from builders import VARIANTS, make_captions, make_decoder, make_features
from captionbench.datasets.vocabulary import START
from captionbench.decoders.base import Decoder
from captionbench.decoders.packing import Rows, pack_captions
from captionbench.decoders.registry import DECODERS
from captionbench.decoders.search import beam_search

pytestmark = pytest.mark.parametrize("name", [*DECODERS, *VARIANTS])

# Unequal numbers of captions; one is a lone end mark, and one outruns the language CNN's window.
LENGTHS = [[5, 21, 3], [1], [7, 7]]


def logits_by_caption(decoder, features, captions):
    packed = pack_captions(captions)
    logits = decoder(features, packed).logits
    return {
        divmod(slot, packed.rows.per_image): logits[packed.row_of_word == row]
        for row, slot in enumerate(packed.rows.slots.tolist())
    }


def test_teacher_forced_logits_equal_step_by_step_logits(name):
    decoder = make_decoder(name)
    features, captions = make_features(decoder, 3), make_captions(LENGTHS)
    taught = logits_by_caption(decoder, features, captions)
    assert len(taught) == 6
    for (image, place), expected in taught.items():
        memory, rows = decoder.remember(features[image : image + 1]), Rows(torch.tensor([0]), 1)
        state = decoder.start(memory, rows)
        for time, word in enumerate([START, *captions[image][place][:-1]]):
            logits, state, _ = decoder.step(memory, rows, state, torch.tensor([word]))
            torch.testing.assert_close(logits[0], expected[time], atol=1e-4, rtol=1e-4)


def test_steps_give_the_gradients_of_teacher_forcing(name):
    decoder = make_decoder(name).double()
    decoder.feature_norm.register_forward_hook(lambda _module, _inputs, output: output.double())
    features, packed = make_features(decoder, 3), pack_captions(make_captions(LENGTHS))

    def gradients(teach):
        loss = F.cross_entropy(
            teach(decoder, decoder.remember(features), packed)[0], packed.targets
        )
        return torch.autograd.grad(loss, list(decoder.parameters()))

    fast = gradients(type(decoder).teach)
    torch.testing.assert_close(fast, gradients(Decoder.teach))
    assert all(gradient.abs().max() > 0 for gradient in fast)


@pytest.mark.parametrize("changed", [0, 4, 17])
def test_no_look_at_future_words(name, changed):
    decoder = make_decoder(name)
    features, captions = make_features(decoder, 3), make_captions(LENGTHS)
    before = logits_by_caption(decoder, features, captions)
    captions[0][1][changed] = 4 if captions[0][1][changed] != 4 else 5
    after = logits_by_caption(decoder, features, captions)

    old, new = before.pop((0, 1)), after.pop((0, 1))
    torch.testing.assert_close(new[: changed + 1], old[: changed + 1])
    assert not torch.allclose(new[changed + 1], old[changed + 1], atol=1e-4)
    torch.testing.assert_close(after, before)


def test_memorises_a_few_examples(name):
    decoder = make_decoder(name)
    features, captions = make_features(decoder, 5), make_captions([[4], [6], [3], [7], [5]])
    packed = pack_captions(captions)
    optimiser = torch.optim.Adam(decoder.parameters(), 0.02)
    for _ in range(100):
        optimiser.zero_grad()
        F.cross_entropy(decoder(features, packed).logits, packed.targets).backward()
        optimiser.step()
    assert beam_search(decoder, features, max_words=10) == [rows[0][:-1] for rows in captions]


@pytest.mark.parametrize(
    ("device", "dtype"),
    [("cpu", torch.bfloat16), pytest.param("cuda", torch.float16, marks=pytest.mark.gpu)],
)
def test_mixed_precision_follows_fp32(name, device, dtype):
    decoder = make_decoder(name)
    features, captions = make_features(decoder, 2), make_captions([[5, 3], [4]])
    exact = decoder(features, pack_captions(captions))
    with torch.autocast(device, dtype):
        mixed = decoder.to(device)(features.to(device), pack_captions(captions, device))
    torch.testing.assert_close(mixed.logits.float().cpu(), exact.logits, atol=0.1, rtol=0.05)
