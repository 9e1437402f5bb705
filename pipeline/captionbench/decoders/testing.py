"""What every decoder must do, as tests that pytest collects from a subclass.

class TestMine(DecoderTests):
    name = "mine"
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from captionbench.datasets.vocabulary import END, SPECIAL_WORDS, START, Vocabulary
from captionbench.decoders.base import Decoder
from captionbench.decoders.checks import check_contract
from captionbench.decoders.packing import Rows, pack_captions
from captionbench.decoders.registry import decoder_class
from captionbench.decoders.settings import CaptionSettings, DecoderConfig

WORDS, WIDTH, REGIONS = 11, 12, 4
# Unequal numbers of captions; one is a lone end mark, and one outruns the language CNN's window.
LENGTHS = [[5, 21, 3], [1], [7, 7]]
Captions = list[list[list[int]]]


class DecoderTests:
    """`name` is a registered one. `config` has keys of `DecoderConfig`, such as `own`."""

    name: str
    config: Mapping[str, Any] = MappingProxyType({})

    def make(self) -> Decoder:
        return make_decoder(self.name, **self.config)

    def test_types_and_shapes(self) -> None:
        decoder = self.make()
        check_contract(self.name, decoder, make_features(decoder, 2).half(), strict=True)

    def test_teacher_forced_logits_equal_step_by_step_logits(self) -> None:
        decoder = self.make()
        features, captions = make_features(decoder, 3), make_captions(LENGTHS)
        taught = _logits_by_caption(decoder, features, captions)
        assert len(taught) == 6
        for (image, place), expected in taught.items():
            memory, rows = decoder.remember(features[image : image + 1]), Rows(torch.tensor([0]), 1)
            state = decoder.start(memory, rows)
            for time, word in enumerate([START, *captions[image][place][:-1]]):
                logits, state, _ = decoder.step(memory, rows, state, torch.tensor([word]))
                torch.testing.assert_close(logits[0], expected[time], atol=1e-4, rtol=1e-4)

    def test_steps_give_the_gradients_of_teacher_forcing(self) -> None:
        decoder = self.make().double()
        decoder.feature_norm.register_forward_hook(lambda _module, _inputs, output: output.double())
        features, packed = make_features(decoder, 3), pack_captions(make_captions(LENGTHS))

        def gradients(teach: Any) -> Sequence[Tensor]:
            logits = teach(decoder, decoder.remember(features), packed)[0]
            trained = [weights for weights in decoder.parameters() if weights.requires_grad]
            return torch.autograd.grad(F.cross_entropy(logits, packed.targets), trained)

        fast = gradients(type(decoder).teach)
        torch.testing.assert_close(fast, gradients(Decoder.teach))
        assert all(gradient.abs().max() > 0 for gradient in fast), "some weights have no effect"

    def test_no_look_at_future_words_or_other_captions(self) -> None:
        decoder = self.make()
        for changed in (0, 4, 17):
            features, captions = make_features(decoder, 3), make_captions(LENGTHS)
            before = _logits_by_caption(decoder, features, captions)
            captions[0][1][changed] = 4 if captions[0][1][changed] != 4 else 5
            after = _logits_by_caption(decoder, features, captions)

            old, new = before.pop((0, 1)), after.pop((0, 1))
            torch.testing.assert_close(new[: changed + 1], old[: changed + 1])
            assert not torch.allclose(new[changed + 1], old[changed + 1], atol=1e-4)
            torch.testing.assert_close(after, before)

    def test_memorises_a_few_examples(self) -> None:
        decoder = self.make()
        features, captions = make_features(decoder, 5), make_captions([[4], [6], [3], [7], [5]])
        packed = pack_captions(captions)
        optimiser = torch.optim.Adam(decoder.parameters(), 0.02)
        # At a steady rate, a late spike of the loss fails a sound decoder now and then.
        decay = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, total_iters=100)
        for _ in range(100):
            optimiser.zero_grad()
            F.cross_entropy(decoder(features, packed).logits, packed.targets).backward()
            optimiser.step()
            decay.step()
        found = decoder.search_captions(decoder.remember(features), CaptionSettings(3, 0))
        assert [one.text for one in found] == [decoder.tokenizer.decode(own) for (own,) in captions]

    def test_mixed_precision_follows_fp32(
        self, device: str = "cpu", dtype: torch.dtype = torch.bfloat16
    ) -> None:
        decoder, place = self.make(), torch.device(device)
        features, captions = make_features(decoder, 2), make_captions([[5, 3], [4]])
        exact = decoder(features, pack_captions(captions))
        with torch.autocast(device, dtype):
            mixed = decoder.to(place)(features.to(place), pack_captions(captions, place))
        torch.testing.assert_close(mixed.logits.float().cpu(), exact.logits, atol=0.1, rtol=0.05)


def make_decoder(name: str, vocabulary_size: int = WORDS, seed: int = 0, **config: Any) -> Decoder:
    """With random biases too: zeros would hide faults in padding and gating."""
    torch.manual_seed(seed)
    words = (*SPECIAL_WORDS, *(f"w{n}" for n in range(len(SPECIAL_WORDS), vocabulary_size)))
    sizes = DecoderConfig(vocabulary_size, WIDTH, 16, **config)
    decoder = decoder_class(name).untrained(sizes, Vocabulary(words, max_words=10), {})
    assert isinstance(decoder, Decoder), "These tests are for a subclass of captionbench.Decoder."
    with torch.no_grad():
        for parameter in decoder.parameters():
            parameter.add_(0.15 * torch.randn_like(parameter))
    return decoder.eval()


def make_features(decoder: Decoder, images: int, seed: int = 0) -> Tensor:
    shape = (images, REGIONS, WIDTH) if decoder.reads == "regions" else (images, WIDTH)
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def make_captions(
    lengths_per_image: Sequence[Sequence[int]], vocabulary_size: int = WORDS, seed: int = 0
) -> Captions:
    random = np.random.default_rng(seed)
    return [
        [[*random.integers(4, vocabulary_size, length - 1).tolist(), END] for length in lengths]
        for lengths in lengths_per_image
    ]


def _logits_by_caption(
    decoder: Decoder, features: Tensor, captions: Captions
) -> dict[tuple[int, int], Tensor]:
    packed = pack_captions(captions)
    logits = decoder(features, packed).logits
    return {
        divmod(slot, packed.rows.per_image): logits[packed.row_of_word == row]
        for row, slot in enumerate(packed.rows.slots.tolist())
    }
