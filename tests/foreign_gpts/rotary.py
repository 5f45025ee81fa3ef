"""RMS norm, RoPE by complex numbers, SwiGLU from one layer, and grouped queries."""

import torch
import torch.nn.functional as F
from torch import nn


class Rescale(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.g = nn.Parameter(torch.ones(width))

    def forward(self, x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * self.g


def turn(x):
    speeds = 500.0 ** (-torch.arange(0, x.shape[-1], 2) / x.shape[-1])
    angles = torch.outer(torch.arange(x.shape[-2]), speeds)
    pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)).contiguous())
    return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(-2)


class Level(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.size = width // heads
        self.wq = nn.Linear(width, width, bias=False)
        self.wk = nn.Linear(width, width // 2, bias=False)
        self.wv = nn.Linear(width, width // 2, bias=False)
        self.wo = nn.Linear(width, width, bias=False)
        self.both = nn.Linear(width, 6 * width, bias=False)
        self.down = nn.Linear(3 * width, width, bias=False)
        self.pre = Rescale(width)
        self.mid = Rescale(width)

    def split(self, x):
        return x.unflatten(-1, (-1, self.size)).transpose(1, 2)

    def forward(self, x):
        n = self.pre(x)
        q = turn(self.split(self.wq(n)))
        k = turn(self.split(self.wk(n))).repeat_interleave(2, dim=1)
        v = self.split(self.wv(n)).repeat_interleave(2, dim=1)
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.wo(y.transpose(1, 2).flatten(2))
        gate, value = self.both(self.mid(x)).chunk(2, dim=-1)
        return x + self.down(F.silu(gate) * value)


class Model(nn.Module):
    def __init__(self, vocabulary=60, width=32, heads=4, depth=2):
        super().__init__()
        self.embed = nn.Embedding(vocabulary, width)
        self.levels = nn.Sequential(*[Level(width, heads) for _ in range(depth)])
        self.end = Rescale(width)
        self.unembed = nn.Linear(width, vocabulary, bias=False)

    def forward(self, ids):
        return self.unembed(self.end(self.levels(self.embed(ids))))
