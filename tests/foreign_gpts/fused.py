"""One layer for the queries, keys and values, torch's own attention, and a lambda.

Without targets it returns only the last position's logits.
"""

import torch
import torch.nn.functional as F
from torch import nn


class Unit(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.before = nn.LayerNorm(width)
        self.three = nn.Linear(width, 3 * width)
        self.back = nn.Linear(width, width)
        self.between = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)
        self.network = lambda x: self.down(F.gelu(self.up(x)))

    def forward(self, x):
        parts = self.three(self.before(x)).chunk(3, dim=-1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        rate = 0.1 if self.training else 0.0
        y = F.scaled_dot_product_attention(q, k, v, dropout_p=rate, is_causal=True)
        x = x + self.back(y.transpose(1, 2).flatten(2))
        return x + self.network(self.between(x))


class Model(nn.Module):
    def __init__(self, vocabulary=64, context=32, width=32, heads=4, depth=2):
        super().__init__()
        self.table = nn.Embedding(vocabulary, width)
        self.order = nn.Parameter(torch.zeros(1, context, width))
        self.units = nn.Sequential(*[Unit(width, heads) for _ in range(depth)])
        self.last = nn.LayerNorm(width)
        nn.init.normal_(self.table.weight, std=0.02)

    def forward(self, ids, targets=None):
        x = self.last(self.units(self.table(ids) + self.order[:, : ids.shape[1]]))
        if targets is None:
            return x[:, [-1]] @ self.table.weight.T, None
        logits = x @ self.table.weight.T
        return logits, F.cross_entropy(logits.flatten(0, 1), targets.flatten())
