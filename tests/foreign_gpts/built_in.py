"""torch's own encoder layers, which are post-norm, with sinusoids and log-probabilities."""

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self, vocabulary=45, context=64, width=32, heads=4, depth=2):
        super().__init__()
        self.width = width
        self.embedding = nn.Embedding(vocabulary, width)
        angles = torch.arange(context)[:, None] / 10000 ** (torch.arange(0, width, 2) / width)
        self.register_buffer("waves", torch.stack([angles.sin(), angles.cos()], -1).flatten(1))
        layer = nn.TransformerEncoderLayer(width, heads, 64, batch_first=True)
        self.body = nn.TransformerEncoder(layer, depth, nn.LayerNorm(width), False)
        self.decoder = nn.Linear(width, vocabulary)

    def forward(self, ids):
        x = self.embedding(ids) * self.width**0.5 + self.waves[: ids.shape[1]]
        mask = nn.Transformer.generate_square_subsequent_mask(ids.shape[1])
        return self.decoder(self.body(x, mask=mask)).log_softmax(-1)
