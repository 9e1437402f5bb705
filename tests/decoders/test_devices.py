"""What can be known of CUDA and MPS without a GPU."""

import re
from pathlib import Path

import pytest
import torch
import torchgen
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from builders import VARIANTS, make_captions, make_decoder, make_features, make_recipe, searched
from captionbench.core.hardware import moved
from captionbench.core.installation import LIBRARY
from captionbench.decoders.cells import GruCell, LstmCell, RhnCell, RnnCell
from captionbench.decoders.kernels.cross_entropy import summed_cross_entropy
from captionbench.decoders.packing import pack_captions
from captionbench.decoders.registry import FROM_SCRATCH
from captionbench.training.optimiser import Optimiser


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operator, _types, arguments=(), options=None):
        if operator.namespace == "aten":
            self.names.append(operator.name().removeprefix("aten::"))
        return operator(*arguments, **options or {})


@pytest.fixture(scope="module")
def absent_on_mps():
    """By the table that the installed PyTorch was built from. `make lowest` reads the oldest."""
    table = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    text = re.sub("#.*", "", table.read_text(encoding="utf-8"))
    entries = {entry.partition("(")[0]: entry for entry in text.split("\n- func: ")[1:]}

    def is_present(entry):
        if re.search(r"\b(MPS|Composite\w+Autograd\w*)[,:]", entry):
            return True
        delegate = re.search(r"structured_delegate: (\S+)", entry)
        return is_present(entries[delegate[1]]) if delegate else "dispatch:" not in entry

    absent = {name for name, entry in entries.items() if not is_present(entry)}
    assert "cudnn_convolution" in absent
    return absent | {"index_copy"}  # which came with 2.8, after our lowest release


@pytest.mark.parametrize("name", [*FROM_SCRATCH, *VARIANTS])
def test_mps_has_every_operator_of_training_and_search(name, absent_on_mps):
    decoder = make_decoder(name).train()
    features, captions = make_features(decoder, 2), pack_captions(make_captions([[4, 3], [2]]))
    optimiser = Optimiser(decoder, make_recipe(), 1, scale_loss=False)
    with Operators() as used:
        decoder.feature_norm.fit(features)
        logits, penalty = decoder(features, captions)
        optimiser.step(summed_cross_entropy(logits, captions.targets, 0.1) + penalty)
        searched(decoder.eval(), features, 3, block_repeats=2)
        memory = decoder.remember(features)
        samples = [[one.tokens for one in own] for own in decoder.sample_captions(memory, 2)]
        decoder.sample_log_probabilities(memory, samples).sum().backward()
    assert "topk" in used.names
    assert not absent_on_mps & set(used.names)


@pytest.mark.parametrize("kind", [RnnCell, LstmCell, GruCell, RhnCell])
def test_a_cell_computes_on_cuda_what_it_does_on_the_cpu(kind, monkeypatch):
    # Older versions of torch ask the real driver for a fake tensor's first weights.
    monkeypatch.setattr(torch.nn.Linear, "reset_parameters", lambda _: None)

    def operators(device):
        with FakeTensorMode(), torch.device(device), torch.no_grad():
            cell = kind(8)
            inputs = torch.zeros(3, 8 * kind.gates)
            with Operators() as used:
                assert cell(inputs, cell.zero_state(inputs))[0].device.type == device
        return used.names

    assert operators("cuda") == operators("cpu")


class Copies(torch.Tensor):
    """Says how it would be copied."""

    pinned = False

    def pin_memory(self):
        self.pinned = True
        return self

    def to(self, device, non_blocking=False):
        return device, self.pinned, non_blocking


@pytest.mark.parametrize("device", ["cuda", "cuda:1", "mps", "cpu", None])
def test_only_a_copy_of_pinned_memory_to_cuda_does_not_block(device):
    is_cuda = str(device).startswith("cuda")
    assert moved(torch.zeros(2).as_subclass(Copies), device) == (device, is_cuda, is_cuda)


def test_no_other_code_asks_for_a_copy_that_does_not_block():
    files = (file for file in LIBRARY.rglob("*.py") if b"non_blocking" in file.read_bytes())
    assert [file.name for file in files] == ["hardware.py"]
