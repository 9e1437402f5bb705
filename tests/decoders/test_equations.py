"""Each decoder against a slow, literal rendering of its paper's equations."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from builders import REGIONS, make_captions, make_decoder, make_features
from captionbench.datasets.vocabulary import START
from captionbench.decoders.packing import Rows, pack_captions

CAPTION = make_captions([[20]])
INPUTS = torch.tensor([START, *CAPTION[0][0][:-1]])


def torch_lstm(input_weight, bias, recurrent_weight):
    def reordered(weight):  # ours is i, f, o, z as in the paper; torch's is i, f, z, o
        i, f, o, z = weight.chunk(4)
        return torch.cat([i, f, z, o])

    cell = nn.LSTMCell(input_weight.shape[1], recurrent_weight.shape[1])
    weights = {"weight_ih": input_weight, "bias_ih": bias, "weight_hh": recurrent_weight}
    cell.load_state_dict({"bias_hh": 0 * bias} | {k: reordered(v) for k, v in weights.items()})
    return cell


def test_nic():
    net = make_decoder("nic")
    features = make_features(net, 1)
    lstm = torch_lstm(net.word_input.weight, net.word_input.bias, net.cell.recurrent.weight)
    h, c = torch.tanh(net.initial(net.feature_norm(features)[0])).chunk(2)
    expected = []
    for x in net.embedding(INPUTS):
        h, c = lstm(x, (h, c))
        expected.append(net.output(h))
    torch.testing.assert_close(net(features, pack_captions(CAPTION)).logits, torch.stack(expected))


def test_attention_with_its_gate_and_penalty():
    net = make_decoder("attention", attention_penalty=0.7)
    features = make_features(net, 1)
    input_weight = torch.cat([net.word_input.weight, net.context_input.weight], dim=1)
    lstm = torch_lstm(input_weight, net.word_input.bias, net.cell.recurrent.weight)
    a = net.project(net.feature_norm(features)[0])
    h, c = torch.tanh(net.initial(a.mean(dim=0))).chunk(2)
    expected, alphas = [], []
    for x in net.embedding(INPUTS):
        p = torch.cat([net.score(torch.tanh(net.key(a_i) + net.query(h))) for a_i in a])
        alphas.append(p.exp() / p.exp().sum())
        z = torch.sigmoid(net.gate(h)) * sum(w * a_i for w, a_i in zip(alphas[-1], a, strict=True))
        h, c = lstm(torch.cat([x, z]), (h, c))
        expected.append(net.output(h))

    logits, penalty = net(features, pack_captions(CAPTION))
    torch.testing.assert_close(logits, torch.stack(expected))
    torch.testing.assert_close(penalty, 0.7 * ((1 - sum(alphas)) ** 2).sum() / REGIONS)
    memory, rows = net.remember(features), Rows(torch.tensor([0]), 1)
    first_step = net.step(memory, rows, net.start(memory, rows), INPUTS[:1])
    torch.testing.assert_close(first_step.attention[0], alphas[0])


@pytest.mark.parametrize(
    ("window", "kernels"), [(16, (5, 5, 3, 3, 3)), (5, (3, 1, 3)), (3, ()), (1, (1,))]
)
def test_cnnl_rnn_with_a_whole_window_at_every_step(window, kernels):
    net = make_decoder("cnnl_rnn", window=window, kernels=kernels)
    features, cnn, x = make_features(net, 1), net.language_cnn, net.embedding(INPUTS)
    v = net.project(net.feature_norm(features)[0])
    r = torch.zeros(16)
    expected = []
    for t in range(len(x)):
        y = torch.cat([x[: t + 1].flip(0), torch.zeros(window, 16)])[:window].T  # newest first
        for kernel, layer in zip(kernels, cnn.layers, strict=False):
            weight = layer.weight.view(16, kernel, 16).transpose(1, 2)
            y = F.conv1d(y, weight, layer.bias).relu()  # Eq. 7
        y = cnn.layers[-1](y.T.flatten()).relu()
        gate = torch.sigmoid(cnn.highway_gate(y))
        y = gate * cnn.highway_value(y).relu() + (1 - gate) * y
        m = 1.7159 * torch.tanh(2 * (net.fuse_words(y) + net.fuse_image(v)) / 3)  # Eq. 10
        r = torch.tanh(net.cell.recurrent(r) + net.cell_input(torch.cat([m, x[t]])))  # Eqs. 13, 16
        expected.append(net.output(r))
    logits = net(features, pack_captions(CAPTION)).logits
    torch.testing.assert_close(logits, torch.stack(expected), atol=1e-4, rtol=1e-4)
