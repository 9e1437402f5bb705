"""The fast forms give the numbers of the plain ones."""

import gc
import weakref
from contextlib import nullcontext
from unittest.mock import patch

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from builders import VARIANTS, make_captions, make_decoder, make_features
from captionbench.datasets.vocabulary import START
from captionbench.decoders.kernels import onednn
from captionbench.decoders.kernels.lookup import looked_up
from captionbench.decoders.kernels.products import product, time_loop
from captionbench.decoders.packing import pack_captions
from captionbench.decoders.registry import FROM_SCRATCH

CAPTIONS = make_captions([[5, 21, 3], [1], [7, 7]])


def plain_product(inputs, matrix, bias=None):
    return inputs @ matrix.mT + (0 if bias is None else bias)


def logits_and_gradients(decoder, device="cpu"):
    packed = pack_captions(CAPTIONS, device)
    logits, penalty = decoder.to(device)(make_features(decoder, 3).to(device), packed)
    loss = F.cross_entropy(logits, packed.targets) + penalty
    return [part.cpu() for part in (logits, *torch.autograd.grad(loss, list(decoder.parameters())))]


@pytest.mark.parametrize("name", [*FROM_SCRATCH, *VARIANTS])
@pytest.mark.parametrize("least_size_for_onednn", [0, 10**9])
def test_every_decoder_learns_as_with_plain_products(name, least_size_for_onednn, monkeypatch):
    monkeypatch.setattr(onednn, "LEAST_MATRIX_SIZE", least_size_for_onednn)
    fast = logits_and_gradients(make_decoder(name))
    for module in ("kernels.products", "attention"):
        monkeypatch.setattr(f"captionbench.decoders.{module}.product", plain_product)
    torch.testing.assert_close(fast, logits_and_gradients(make_decoder(name)))


@given(st.integers(1, 700), st.booleans())
def test_bf16_products_meet_few_shapes_and_keep_their_values(rows, in_loop):
    def values_and_gradients(multiply, dtype):
        # Small whole numbers, whose sums are exact in any order.
        inputs = (torch.arange(rows * 4) % 3 - 1).view(rows, 4).to(dtype).requires_grad_()
        matrix = (torch.arange(12) % 2).view(3, 4).to(dtype).requires_grad_()
        with time_loop() if in_loop else nullcontext():
            result = multiply(inputs, matrix).neg_()
        gradients = torch.autograd.grad(result.sum(), [inputs, matrix])
        return [part.float() for part in (result, *gradients)]

    with patch.object(F, "linear", wraps=F.linear) as linear:
        found = values_and_gradients(product, torch.bfloat16)
    torch.testing.assert_close(found, values_and_gradients(plain_product, torch.float32))
    met = len(linear.call_args.args[0])
    assert met % 16 == 0
    assert rows <= met < rows + max(16, rows / 8)


def test_a_time_loop_can_be_differentiated_twice_and_for_its_inputs_alone():
    def loop(state, matrix, bias):
        with time_loop():
            unused = product(state, matrix)
            for rows in (4, 4, 2):
                state = product(state[:rows], matrix, bias).tanh()
        return state, unused.detach() * 0

    shapes = [(4, 3), (3, 3), (3,)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(loop, inputs)
    assert torch.autograd.gradcheck(loop, [inputs[0], inputs[1].detach(), inputs[2].detach()])


def test_a_time_loop_holds_no_memory_once_its_result_is_dropped():
    matrix, regions = torch.randn(3, 3, requires_grad=True), torch.randn(2, 3)
    watched = weakref.ref(regions)
    gc.disable()
    try:
        with time_loop():
            product(regions, matrix).sum().backward()
        del regions
        assert watched() is None
    finally:
        gc.enable()


def test_a_pytorch_without_the_private_operators_falls_back(monkeypatch):
    def missing(*_arguments):
        raise AttributeError

    monkeypatch.setattr(onednn, "linear", missing)
    monkeypatch.setattr(onednn, "_works", onednn._works.__wrapped__)
    inputs, matrix = torch.randn(2, 512), torch.randn(512, 512)
    assert torch.equal(product(inputs, matrix), F.linear(inputs, matrix))


@given(st.lists(st.lists(st.integers(1, 3), min_size=1, max_size=5), min_size=1, max_size=9))
def test_each_distinct_prefix_is_listed_once(captions):
    packed = pack_captions([captions])
    words, previous = packed.prefixes.last_words.tolist(), packed.prefixes.previous.tolist()

    def spelled(prefix):
        return () if prefix == len(words) else (*spelled(previous[prefix]), words[prefix])

    assert len({spelled(prefix) for prefix in range(len(words))}) == len(words)
    for row, slot in enumerate(packed.rows.slots.tolist()):
        found = map(spelled, packed.prefixes.places[packed.row_of_word == row].tolist())
        caption = captions[slot]
        assert list(found) == [(START, *caption[:length]) for length in range(len(caption))]


@pytest.mark.gpu
@pytest.mark.parametrize("name", [*FROM_SCRATCH, *VARIANTS])
def test_cuda_gives_the_gradients_of_the_cpu(name):
    expected = logits_and_gradients(make_decoder(name))
    found = logits_and_gradients(make_decoder(name), "cuda")
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


def test_a_common_words_gradients_all_count_in_bf16():
    table = torch.arange(6).view(3, 2).bfloat16().requires_grad_()
    places = torch.tensor([2] + [0] * 1024)  # Added one by one in bf16, they would stop at 256.
    rows = looked_up(table, places)
    assert torch.equal(rows, table[places])
    assert torch.autograd.grad(rows.sum(), table)[0][:, 0].tolist() == [1024, 0, 1]
