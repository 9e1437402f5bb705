"""A GPU is fast only while the host does not wait for it."""

import warnings
from contextlib import contextmanager

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from builders import VARIANTS, make_captions, make_decoder, make_features, make_recipe, searched
from captionbench.datasets.vocabulary import END
from captionbench.decoders import search
from captionbench.decoders.registry import FROM_SCRATCH
from captionbench.training.optimiser import Optimiser

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
pytestmark = pytest.mark.parametrize("name", [*FROM_SCRATCH, *VARIANTS])


class ReadsOfValues(TorchDispatchMode):
    """On a CPU: the operators whose result, or its shape, the host could learn only by waiting."""

    def __torch_dispatch__(self, operator, _types, arguments=(), options=None):
        if operator is torch.ops.aten.index.Tensor:
            waits = any(index is not None and index.dtype == torch.bool for index in arguments[1])
        else:
            waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(
                operator.tags
            )
        if waits:
            warnings.warn(f"{operator} is a synchronizing CUDA operation", stacklevel=1)
        return operator(*arguments, **options or {})


@contextmanager
def counted_waits(device):
    waits = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if device == "cuda":
            torch.cuda.set_sync_debug_mode("warn")
            try:
                yield waits
            finally:
                torch.cuda.set_sync_debug_mode("default")
        else:
            with ReadsOfValues():
                yield waits
    waits += [warning for warning in caught if "a synchronizing CUDA" in str(warning.message)]


@pytest.mark.parametrize("device", DEVICES)
def test_an_update_never_waits(name, device):
    decoder = make_decoder(name).to(device).train()
    features = make_features(decoder, 2).to(device)
    captions = make_captions([[9, 3], [4]])
    optimiser = Optimiser(decoder, make_recipe(), 1, scale_loss=False)
    with counted_waits(device) as waits:
        optimiser.step(sum(decoder.caption_loss(decoder.remember(features), captions, 0.1)))
    assert not waits


@pytest.mark.parametrize("device", DEVICES)
def test_search_waits_once_in_six_steps(name, device, monkeypatch):
    monkeypatch.delitem(search.STEPS_BETWEEN_DROPS, "cpu")
    decoder = make_decoder(name)
    decoder.output.bias.data[END] = -1e4
    decoder, features = decoder.to(device), make_features(decoder, 3).to(device)
    with counted_waits(device) as waits:
        captions = searched(decoder, features, max_words=19)
    assert [len(caption) for caption in captions] == [19] * 3
    assert len(waits) == 3 + (device == "cuda")  # which also waits to read the captions


def test_captions_do_not_depend_on_when_finished_images_are_dropped(name, monkeypatch):
    def captions(seed):
        decoder = make_decoder(name, vocabulary_size=7, seed=seed)
        decoder.output.weight.data *= 6
        return searched(decoder, make_features(decoder, 16, seed), 9, 2, 1.5)

    at_once = [captions(seed) for seed in range(4)]
    monkeypatch.delitem(search.STEPS_BETWEEN_DROPS, "cpu")
    assert [captions(seed) for seed in range(4)] == at_once
