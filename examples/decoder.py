"""A decoder of one's own: a GRU that attends to the regions by a dot product.

In params.yaml, list this file under `plugins` and `dot_gru` under `decoders`. Its own setting goes
into the `model` section, as `sharpness: 2.0`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

import captionbench as cb


@cb.register_decoder("dot_gru")
class DotGru(cb.Decoder):
    reads = "regions"

    @dataclass(frozen=True)
    class Settings:
        sharpness: float = 1.0  # above 1, each word looks at fewer regions

    def __init__(self, config: cb.DecoderConfig) -> None:
        super().__init__(config)  # which makes feature_norm, embedding, dropout and output
        size = config.hidden_size
        self.project = nn.Linear(config.feature_width, size)
        self.cell = nn.GRUCell(2 * size, size)

    def remember(self, features: Tensor) -> cb.Memory:
        return (self.project(self.feature_norm(features)),)  # (images, regions, size)

    def start(self, memory: cb.Memory, rows: cb.Rows) -> cb.State:
        return (memory[0].mean(dim=1).tanh()[rows.images],)  # (rows, size)

    def step(self, memory: cb.Memory, rows: cb.Rows, state: cb.State, words: Tensor) -> cb.Step:
        regions, hidden = memory[0][rows.images], state[0]
        scores = (regions * hidden[:, None]).sum(dim=2) / hidden.shape[1] ** 0.5
        weights = (self.settings.sharpness * scores).softmax(dim=1)
        context = (regions * weights[..., None]).sum(dim=1)
        hidden = self.cell(torch.cat([self.embedding(words), context], dim=1), hidden)
        return cb.Step(self.predict(hidden), (hidden,), weights)
