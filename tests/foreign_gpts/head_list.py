"""A module for each head, with ReLU and a context of only 8 tokens."""

import torch
from torch import nn


class OneHead(nn.Module):
    def __init__(self, width, size):
        super().__init__()
        self.a, self.b, self.c = (nn.Linear(width, size, bias=False) for _ in range(3))

    def forward(self, x):
        asks = self.a(x)
        scores = asks @ self.b(x).mT * asks.shape[-1] ** -0.5
        scores = scores + torch.full(scores.shape[-2:], -torch.inf).triu(1)
        return scores.softmax(-1) @ self.c(x)


class Storey(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = nn.ModuleList([OneHead(width, width // heads) for _ in range(heads)])
        self.mix = nn.Linear(width, width)
        self.net = nn.Sequential(
            nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.first = nn.LayerNorm(width)
        self.second = nn.LayerNorm(width)

    def forward(self, x):
        normed = self.first(x)
        x = x + self.mix(torch.cat([head(normed) for head in self.heads], dim=-1))
        return x + self.net(self.second(x))


class Model(nn.Module):
    def __init__(self, vocabulary=30, context=8, width=16, heads=2, depth=2):
        super().__init__()
        self.letters = nn.Embedding(vocabulary, width)
        self.slots = nn.Embedding(context, width)
        self.tower = nn.Sequential(
            *[Storey(width, heads) for _ in range(depth)], nn.LayerNorm(width)
        )
        self.out = nn.Linear(width, vocabulary)

    def forward(self, ids):
        return self.out(self.tower(self.letters(ids) + self.slots(torch.arange(ids.shape[1]))))
