"""Every step is written out, with a layer each for the queries, keys and values."""

import math

import torch
from torch import nn


class Normalise(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.tiny = 1e-5
        self.gain = nn.Parameter(torch.ones(width))
        self.offset = nn.Parameter(torch.zeros(width))

    def forward(self, x):
        centre = x.mean(dim=-1, keepdim=True)
        spread = x.var(dim=-1, keepdim=True, unbiased=False)
        unit = (x - centre) / torch.sqrt(spread + self.tiny)
        return self.gain * unit + self.offset


class Bend(nn.Module):
    def forward(self, x):
        inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
        return 0.5 * x * (1 + torch.tanh(inner))


class Look(nn.Module):
    def __init__(self, width, heads, context):
        super().__init__()
        self.heads = heads
        self.size = width // heads
        self.to_query = nn.Linear(width, width)
        self.to_key = nn.Linear(width, width)
        self.to_value = nn.Linear(width, width)
        self.join = nn.Linear(width, width)
        self.drop = nn.Dropout(0.1)
        self.register_buffer("hidden", torch.ones(context, context).triu(diagonal=1))

    def forward(self, x):
        rows, count, width = x.shape
        q = self.to_query(x).view(rows, count, self.heads, self.size).transpose(1, 2)
        k = self.to_key(x).view(rows, count, self.heads, self.size).transpose(1, 2)
        v = self.to_value(x).view(rows, count, self.heads, self.size).transpose(1, 2)
        scores = q @ k.transpose(2, 3)
        scores = scores / self.size**0.5
        scores.masked_fill_(self.hidden.bool()[:count, :count], -torch.inf)
        shares = torch.softmax(scores, dim=-1)
        mixed = self.drop(shares) @ v
        mixed = mixed.transpose(1, 2).reshape(rows, count, width)
        return self.join(mixed)


class Layer(nn.Module):
    def __init__(self, width, heads, context):
        super().__init__()
        self.look = Look(width, heads, context)
        self.think = nn.Sequential(
            nn.Linear(width, 4 * width),
            Bend(),
            nn.Linear(4 * width, width),
        )
        self.tidy1 = Normalise(width)
        self.tidy2 = Normalise(width)
        self.drop = nn.Dropout(0.1)

    def forward(self, x):
        h = x + self.drop(self.look(self.tidy1(x)))
        return h + self.drop(self.think(self.tidy2(h)))


class Model(nn.Module):
    def __init__(self, vocabulary=50, context=16, width=24, heads=3, depth=2):
        super().__init__()
        self.words = nn.Embedding(vocabulary, width)
        self.places = nn.Embedding(context, width)
        self.layers = nn.ModuleList([Layer(width, heads, context) for _ in range(depth)])
        self.tidy = Normalise(width)
        self.predict = nn.Linear(width, vocabulary, bias=False)

    def forward(self, ids):
        where = torch.arange(ids.shape[1])
        x = self.words(ids) + self.places(where)
        for layer in self.layers:
            x = layer(x)
        x = self.tidy(x)
        return self.predict(x)
