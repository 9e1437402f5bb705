"""Each decoder against a slow, literal rendering of its paper's equations."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from builders import REGIONS, make_captions, make_decoder, make_features
from captionbench import Rows
from captionbench.datasets.vocabulary import START
from captionbench.decoders.packing import pack_captions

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


@pytest.mark.parametrize("deep_output", [False, True])
def test_attention_with_its_gate_and_penalty(deep_output):
    net = make_decoder("attention", attention_penalty=0.7, deep_output=deep_output)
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
        last = h + torch.relu(net.deep(torch.cat([h, z]))) if deep_output else h
        expected.append(net.output(last))

    logits, penalty = net(features, pack_captions(CAPTION))
    torch.testing.assert_close(logits, torch.stack(expected))
    torch.testing.assert_close(penalty, 0.7 * ((1 - sum(alphas)) ** 2).sum() / REGIONS)
    memory, rows = net.remember(features), Rows(torch.tensor([0]), 1)
    first_step = net.step(memory, rows, net.start(memory, rows), INPUTS[:1])
    torch.testing.assert_close(first_step.attention[0], alphas[0])


def literal_cell(net, name, input_layer):
    """From an input and a state to the next state, whose first part is the output."""
    w, b = input_layer.weight, input_layer.bias
    if not net.config.recurrent:
        return lambda z, state: (torch.tanh(w @ z + b),)
    u = net.cell.recurrent.weight
    if name.endswith("lstm"):
        lstm = torch_lstm(w, b, u)
        return lambda z, state: lstm(z, state or None)
    if name.endswith("gru"):
        gru = nn.GRUCell(w.shape[1], 16)
        gru.load_state_dict({"weight_ih": w, "bias_ih": b, "weight_hh": u, "bias_hh": 0 * b})
        return lambda z, state: (gru(z, *state),)

    def rnn_or_rhn(z, state):
        (r,) = state or (torch.zeros(16),)
        if name.endswith("rnn"):
            return (torch.tanh(u @ r + w @ z + b),)  # Eq. 13
        t, c, h = (torch.cat([u, w], dim=1) @ torch.cat([r, z]) + b).chunk(3)  # Eq. 14
        return (torch.tanh(h) * torch.sigmoid(t) + torch.sigmoid(c) * r,)  # Eq. 15

    return rnn_or_rhn


@pytest.mark.parametrize("name", ["rnn", "lstm", "gru", "rhn"])
def test_a_baseline_sees_the_image_once_as_its_first_input(name):
    net = make_decoder(name)
    features, cell = make_features(net, 1), literal_cell(net, name, net.word_input)
    state = cell(net.project(net.feature_norm(features)[0]), ())
    expected = []
    for x in net.embedding(INPUTS):
        state = cell(x, state)
        expected.append(net.output(state[0]))
    torch.testing.assert_close(net(features, pack_captions(CAPTION)).logits, torch.stack(expected))


def literal_language_cnn(net, window):
    """The vector y of a window of L × K."""
    cnn, config = net.language_cnn, net.config
    sigma = {
        "relu": F.relu,
        "sigmoid": F.sigmoid,
        "tanh": F.tanh,
        "square_gauss": lambda r: r**2 * torch.exp(-(r**2) / 2),
    }[config.activation]

    def convolve(y, kernel, layer):  # Eq. 7
        return sigma(F.conv1d(y.T, layer.weight.view(16, kernel, 16).mT, layer.bias)).T

    layers = list(zip(config.kernels, cnn.layers, strict=False))
    if config.pooling == "parallel_max":
        y = torch.cat([convolve(window, *layer).max(dim=0).values for layer in layers])
    else:
        y = window
        for layer in layers:
            y = convolve(y, *layer)
        y = y.max(dim=0).values if config.pooling == "max" else y.flatten()
    y = sigma(cnn.layers[-1](y))
    gate = torch.sigmoid(cnn.highway_gate(y))
    return gate * sigma(cnn.highway_value(y)) + (1 - gate) * y


@pytest.mark.parametrize("alignment", ["newest_first", "oldest_first"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("cnnl_rnn", {}),
        ("cnnl_lstm", {}),
        ("cnnl_gru", {}),
        ("cnnl_rhn", {}),
        ("cnnl_rnn", {"window": 5, "kernels": (3, 1, 3), "activation": "sigmoid"}),
        ("cnnl_rnn", {"window": 3, "kernels": (), "activation": "tanh"}),
        ("cnnl_rnn", {"window": 1, "kernels": (1,), "activation": "square_gauss"}),
        ("cnnl_rnn", {"kernels": (5, 3), "pooling": "max"}),
        ("cnnl_rnn", {"window": 6, "kernels": (2, 6, 3), "pooling": "parallel_max"}),
        ("cnnl_lstm", {"recurrent": False}),
    ],
)
def test_the_language_cnn_with_a_whole_window_at_every_step(name, settings, alignment):
    net = make_decoder(name, alignment=alignment, **settings)
    features, length = make_features(net, 1), net.config.window
    x = net.embedding(INPUTS)  # Eq. 6
    v = net.project(net.feature_norm(features)[0])
    cell = literal_cell(net, name, net.cell_input)
    state, expected = (), []
    for t in range(0 if alignment == "oldest_first" else 1, len(x) + 1):
        if alignment == "newest_first":
            window = torch.cat([x[:t].flip(0), torch.zeros(length, 16)])[:length]
        elif t >= length:  # Eq. 8
            window = x[t - length : t]
        else:
            window = torch.stack([*x[:t], *[v if t == 0 else 0 * v] * (length - t)])
        y = literal_language_cnn(net, window)
        m = 1.7159 * torch.tanh(2 * (net.fuse_words(y) + net.fuse_image(v)) / 3)  # Eq. 10
        state = cell(torch.cat([m, x[t - 1] if t else 0 * v]), state)  # Eqs. 11 and 16
        expected.append(net.output(state[0]))  # Eq. 12; at t = 0 it would predict the start mark
    logits = net(features, pack_captions(CAPTION)).logits
    torch.testing.assert_close(logits, torch.stack(expected[-len(x) :]), atol=1e-4, rtol=1e-4)
