from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from builders import make_decoder, make_features, searched
from captionbench import CaptionSettings, Rows
from captionbench.datasets.vocabulary import END, PAD, START, UNK
from captionbench.decoders.packing import pack_captions
from captionbench.decoders.registry import FROM_SCRATCH

WORDS = (4, 5, 6)


def opinionated_decoder(name, seed=0):
    decoder = make_decoder(name, vocabulary_size=7, seed=seed)
    decoder.output.weight.data *= 6
    return decoder


def exhaustive_search(decoder, features, max_words, length_penalty, allowed=bool):
    every = (words for n in range(max_words) for words in product(WORDS, repeat=n + 1))
    captions = [[*words, END] for words in every if allowed(words)]
    packed = pack_captions([captions])
    log_probs = decoder(features, packed).logits.log_softmax(dim=1)
    per_word = log_probs.gather(1, packed.targets[:, None])[:, 0]
    totals = torch.zeros(len(captions)).index_add(0, packed.row_of_word, per_word)
    scores = totals / packed.row_of_word.bincount() ** length_penalty
    return captions[packed.rows.slots[scores.argmax()]][:-1]


@pytest.mark.parametrize("name", FROM_SCRATCH)
def test_a_wide_beam_finds_what_exhaustive_search_finds(name):
    lengths = set()
    for seed, length_penalty in product(range(6), (0, 0.7, 1.5)):
        decoder = opinionated_decoder(name, seed)
        decoder.embedding.weight.data *= 8  # so that the words so far decide when to end
        decoder.output.bias.data.zero_()
        features = make_features(decoder, 4, seed)
        expected = [exhaustive_search(decoder, f[None], 4, length_penalty) for f in features]
        assert searched(decoder, features, 4, 150, length_penalty) == expected
        lengths |= set(map(len, expected))
    assert len(lengths) > 2


@pytest.mark.parametrize("length_penalty", [0, 1.5])
def test_a_caption_comes_with_its_probability(length_penalty):
    decoder = opinionated_decoder("attention")
    features = make_features(decoder, 4)
    found = decoder.search_captions(decoder.remember(features), CaptionSettings(3, length_penalty))
    for image, (text, log_probability) in zip(features, found, strict=True):
        tokens = [[decoder.tokenizer.encode(text)]]
        loss = decoder.caption_loss(decoder.remember(image[None]), tokens, 0.0).cross_entropy
        assert log_probability == pytest.approx(-loss.item(), abs=1e-3)


@pytest.mark.parametrize("name", FROM_SCRATCH)
def test_beam_1_is_greedy(name):
    decoder = opinionated_decoder(name)
    features = make_features(decoder, 8)
    for image, found in zip(features, searched(decoder, features, 6, 1, 1.0), strict=True):
        memory, rows = decoder.remember(image[None]), Rows(torch.tensor([0]), 1)
        state, words = decoder.start(memory, rows), [START]
        while len(words) <= 6:
            logits, state, _ = decoder.step(memory, rows, state, torch.tensor(words[-1:]))
            allowed = WORDS if len(words) == 1 else (*WORDS, END)
            if (word := allowed[logits[0, list(allowed)].argmax()]) == END:
                break
            words.append(word)
        assert found == words[1:]


@given(
    st.sampled_from(list(FROM_SCRATCH)), st.integers(0, 99), st.integers(1, 9), st.integers(1, 7)
)
def test_an_image_gets_the_same_caption_alone_as_in_a_batch(name, seed, beam, max_words):
    decoder = opinionated_decoder(name, seed)
    features = make_features(decoder, 4, seed)
    alone = [searched(decoder, image[None], max_words, beam, 0.5)[0] for image in features]
    assert searched(decoder, features, max_words, beam, 0.5) == alone


@pytest.mark.parametrize("beam", [1, 3, 50])
@pytest.mark.parametrize("word", [PAD, START, END, UNK])
@pytest.mark.parametrize("bias", [1e4, -1e4, -torch.inf, torch.nan])
def test_there_is_always_a_caption_of_known_words(beam, word, bias):
    decoder = opinionated_decoder("nic")
    decoder.output.bias.data[word] = bias
    captions = searched(decoder, make_features(decoder, 3), max_words=5, beam=beam)
    assert len(captions) == 3
    for caption in captions:
        assert 1 <= len(caption) <= 5
        assert set(caption) <= set(WORDS)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_blocking_repeats_finds_the_best_caption_that_has_none(size):
    def has_no_repeat(words):
        runs = [words[start : start + size] for start in range(len(words) - size + 1)]
        return len(set(runs)) == len(runs)

    decoder = opinionated_decoder("nic")
    features = make_features(decoder, 4)
    expected = [exhaustive_search(decoder, f[None], 5, 3, has_no_repeat) for f in features]
    assert searched(decoder, features, 5, 400, 3, size) == expected
    assert searched(decoder, features, 5, 400, 3) != expected


@pytest.mark.gpu
@pytest.mark.parametrize("name", FROM_SCRATCH)
def test_cuda_finds_the_captions_of_the_cpu(name):
    decoder = opinionated_decoder(name)
    features = make_features(decoder, 8)
    expected = searched(decoder, features, 6)
    assert searched(decoder.cuda(), features.cuda(), 6) == expected
