"""Bare parameters with an axis for the heads, and einsum."""

import torch
import torch.nn.functional as F
from torch import einsum, nn


def small(*shape):
    return nn.Parameter(0.02 * torch.randn(*shape))


class Stage(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        size = width // heads
        self.W_Q, self.W_K, self.W_V = (small(heads, width, size) for _ in range(3))
        self.b_Q, self.b_K, self.b_V = (small(heads, size) for _ in range(3))
        self.W_O, self.b_O = small(heads, size, width), small(width)
        self.W_in, self.b_in = small(width, 4 * width), small(4 * width)
        self.W_out, self.b_out = small(4 * width, width), small(width)
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])

    def forward(self, x):
        n = self.norms[0](x)
        q = einsum("btm,hmd->bthd", n, self.W_Q) + self.b_Q
        k = einsum("btm,hmd->bthd", n, self.W_K) + self.b_K
        v = einsum("btm,hmd->bthd", n, self.W_V) + self.b_V
        scores = einsum("bkhd,bqhd->bhqk", k, q * q.shape[-1] ** -0.5)
        later = torch.arange(x.shape[1])[None] > torch.arange(x.shape[1])[:, None]
        scores = torch.where(later, -1e9, scores)
        powers = (scores - scores.amax(-1, keepdim=True).detach()).exp()
        pattern = powers / powers.sum(-1, keepdim=True)
        z = einsum("bkhd,bhqk->bqhd", v, pattern)
        x = x + einsum("bqhd,hdm->bqhm", z, self.W_O).sum(2) + self.b_O
        hidden = F.gelu(self.norms[1](x) @ self.W_in + self.b_in, approximate="tanh")
        return x + hidden @ self.W_out + self.b_out


class Model(nn.Module):
    def __init__(self, vocabulary=40, context=20, width=24, heads=2, depth=2):
        super().__init__()
        self.W_E = small(vocabulary, width)
        self.W_pos = small(context, width)
        self.stages = nn.ModuleList(Stage(width, heads) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.W_U = small(width, vocabulary)

    def forward(self, ids):
        x = self.W_E[ids] + self.W_pos[: ids.shape[1]]
        for stage in self.stages:
            x = stage(x)
        return {"logits": einsum("btm,mv->btv", self.norm(x), self.W_U)}
