"""The right GPT that a learner reads, with bugs edited in, in a whole-model practice notebook.

It computes what `gptref.GPT` does, and its parameters have the same names. It is written apart
because the reference's docstrings and comments say what each line must do, which would give a bug
away. So a docstring here gives only a purpose and shapes.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gptref import GPTConfig, init_weights


class InputEmbedding(nn.Module):
    """Turns ids of shape (B, T) into vectors of shape (B, T, D)."""

    def __init__(self, config: GPTConfig) -> None:
        super().__init__()
        self.token = nn.Embedding(config.vocab_size, config.d_model)
        self.position = nn.Embedding(config.context_length, config.d_model)

    def forward(self, ids: Tensor) -> Tensor:
        length = ids.shape[1]
        positions = torch.arange(length, device=ids.device)
        x = self.token(ids)
        return x + self.position(positions)


class LayerNorm(nn.Module):
    """Layer norm. It takes shape (B, T, D), and returns the same shape."""

    def __init__(self, d_model: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(d_model))
        self.shift = nn.Parameter(torch.zeros(d_model))
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        mean = x.mean(dim=-1, keepdim=True)
        variance = ((x - mean) ** 2).mean(dim=-1, keepdim=True)
        normalised = (x - mean) / torch.sqrt(variance + self.eps)
        return normalised * self.scale + self.shift


def gelu(x: Tensor) -> Tensor:
    """Apply GPT-2's activation function to each number."""
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    return 0.5 * x * (1 + torch.tanh(inner))


class FeedForward(nn.Module):
    """The feed-forward layer. It takes shape (B, T, D), and returns the same shape."""

    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.expand = nn.Linear(d_model, 4 * d_model)
        self.project = nn.Linear(4 * d_model, d_model)

    def forward(self, x: Tensor) -> Tensor:
        hidden = gelu(self.expand(x))
        return self.project(hidden)


def split_heads(x: Tensor, n_heads: int) -> Tensor:
    """Turn shape (B, T, D) into shape (B, H, T, D/H)."""
    batch, length, d_model = x.shape
    d_head = d_model // n_heads
    return x.reshape(batch, length, n_heads, d_head).transpose(1, 2)


def merge_heads(x: Tensor) -> Tensor:
    """Turn shape (B, H, T, D/H) into shape (B, T, D)."""
    batch, n_heads, length, d_head = x.shape
    return x.transpose(1, 2).reshape(batch, length, n_heads * d_head)


def attention_weights(q: Tensor, k: Tensor) -> Tensor:
    """Turn queries and keys of shape (B, H, T, D/H) into weights of shape (B, H, T, T)."""
    length = q.shape[-2]
    scores = q @ k.transpose(-2, -1) / math.sqrt(q.shape[-1])
    mask = torch.ones(length, length, dtype=torch.bool, device=q.device).tril()
    scores = scores.masked_fill(~mask, -math.inf)
    return torch.softmax(scores, dim=-1)


class MultiHeadAttention(nn.Module):
    """GPT-2's attention. It takes shape (B, T, D), and returns the same shape."""

    def __init__(self, config: GPTConfig) -> None:
        super().__init__()
        self.n_heads = config.n_heads
        self.p = config.dropout
        self.query = nn.Linear(config.d_model, config.d_model)
        self.key = nn.Linear(config.d_model, config.d_model)
        self.value = nn.Linear(config.d_model, config.d_model)
        self.out = nn.Linear(config.d_model, config.d_model)

    def forward(self, x: Tensor) -> Tensor:
        q = split_heads(self.query(x), self.n_heads)
        k = split_heads(self.key(x), self.n_heads)
        v = split_heads(self.value(x), self.n_heads)
        weights = attention_weights(q, k)
        weights = F.dropout(weights, self.p, self.training)
        return self.out(merge_heads(weights @ v))


class TransformerBlock(nn.Module):
    """One block of GPT-2. It takes shape (B, T, D), and returns the same shape."""

    def __init__(self, config: GPTConfig) -> None:
        super().__init__()
        self.p = config.dropout
        self.norm1 = LayerNorm(config.d_model, config.eps)
        self.attention = MultiHeadAttention(config)
        self.norm2 = LayerNorm(config.d_model, config.eps)
        self.feed_forward = FeedForward(config.d_model)

    def forward(self, x: Tensor) -> Tensor:
        update = self.attention(self.norm1(x))
        h = x + F.dropout(update, self.p, self.training)
        update = self.feed_forward(self.norm2(h))
        return h + F.dropout(update, self.p, self.training)


class GPT(nn.Module):
    """Turns ids of shape (B, T) into logits of shape (B, T, V)."""

    def __init__(self, config: GPTConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = InputEmbedding(config)
        self.blocks = nn.ModuleList([TransformerBlock(config) for _ in range(config.n_layers)])
        self.final_norm = LayerNorm(config.d_model, config.eps)
        self.head = nn.Linear(config.d_model, config.vocab_size, bias=False)
        self.head.weight = self.embedding.token.weight
        self.apply(init_weights)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.embedding(ids)
        x = F.dropout(x, self.config.dropout, self.training)
        for block in self.blocks:
            x = block(x)
        x = self.final_norm(x)
        return self.head(x)
