"""Chapter 15: the four changes that turn GPT-2 into a decoder of today."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gptref.basics import row_means
from gptref.config import ModernConfig
from gptref.multi_head import causal_mask, merge_heads, split_heads
from gptref.self_attention import attention
from gptref.shortcuts import pre_norm


class RMSNorm(nn.Module):
    """Divides each vector by its root mean square, with `eps` under the root, and scales it.

    Its one parameter is `scale`, of shape (d_model,), which starts as ones.
    Do not call torch's own RMS norm.
    """

    def __init__(self, d_model: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(d_model))
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        """(..., D) -> (..., D)"""
        return x / torch.sqrt(row_means(x**2) + self.eps) * self.scale


class SwiGLU(nn.Module):
    """A feed-forward layer in which the SiLU of one wide vector multiplies another.

    It has three `nn.Linear` layers without a bias: `gate` and `expand` (d_model -> d_hidden), and
    `project` (d_hidden -> d_model). SiLU, which is `F.silu`, acts on the gate alone.
    """

    def __init__(self, d_model: int, d_hidden: int) -> None:
        super().__init__()
        self.gate = nn.Linear(d_model, d_hidden, bias=False)
        self.expand = nn.Linear(d_model, d_hidden, bias=False)
        self.project = nn.Linear(d_hidden, d_model, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """(..., D) -> (..., D)"""
        return self.project(F.silu(self.gate(x)) * self.expand(x))


def rotary_angles(length: int, d_head: int, base: float) -> Tensor:
    """The angle for each position and each pair of features: (length, d_head / 2).

    At position t, counted from 0, pair i turns by t / base ** (2 * i / d_head) radians.
    `length` may be 8192.
    """
    positions = torch.arange(length).unsqueeze(1)  # (length, 1)
    return positions / base ** (torch.arange(0, d_head, 2) / d_head)


def rotate_pairs(x: Tensor, angles: Tensor) -> Tensor:
    """Turn each pair of features anticlockwise: x (..., T, d), angles (T, d / 2) -> (..., T, d).

    Pair i is the point (feature i, feature i + d / 2), and its two numbers keep those places.
    x need not be contiguous.
    """
    first, second = x.chunk(2, dim=-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1)


def share_heads(x: Tensor, n_heads: int) -> Tensor:
    """Repeat G key or value heads for H query heads: (B, G, T, d) -> (B, H, T, d).

    G divides H. The first H / G query heads share head 0, the next H / G share head 1, and so on.
    x need not be contiguous.
    """
    return x.repeat_interleave(n_heads // x.shape[1], dim=1)


class GroupedQueryAttention(nn.Module):
    """Causal self-attention with rotary positions, and fewer key and value heads than query heads.

    It has four `nn.Linear` layers without a bias. `query` and `out` are D -> D. `key` and `value`
    are D -> n_kv_heads * d_head. Queries and keys are rotated, with the config's `rotary_base`.
    It has no dropout. Do not call torch's own attention.
    """

    def __init__(self, config: ModernConfig) -> None:
        super().__init__()
        self.config = config
        self.query = nn.Linear(config.d_model, config.d_model, bias=False)
        self.key = nn.Linear(config.d_model, config.n_kv_heads * config.d_head, bias=False)
        self.value = nn.Linear(config.d_model, config.n_kv_heads * config.d_head, bias=False)
        self.out = nn.Linear(config.d_model, config.d_model, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """(B, T, D) -> (B, T, D), for any T up to the config's context length, such as 8192."""
        config, length = self.config, x.shape[1]
        q = split_heads(self.query(x), config.n_heads)  # (B, H, T, d_head)
        k = split_heads(self.key(x), config.n_kv_heads)  # (B, G, T, d_head)
        v = split_heads(self.value(x), config.n_kv_heads)
        angles = rotary_angles(length, config.d_head, config.rotary_base).to(x.device)
        q, k = rotate_pairs(q, angles), rotate_pairs(k, angles)
        k, v = share_heads(k, config.n_heads), share_heads(v, config.n_heads)
        heads, _ = attention(q, k, v, causal_mask(length).to(x.device))
        return self.out(merge_heads(heads))


class ModernBlock(nn.Module):
    """Attention, then feed-forward, each on a pre-norm branch, with no dropout.

    Its parts are `norm1` (RMSNorm), `attention` (GroupedQueryAttention), `norm2` (RMSNorm) and
    `feed_forward` (SwiGLU). Both norms use the config's `eps`.
    """

    def __init__(self, config: ModernConfig) -> None:
        super().__init__()
        self.norm1 = RMSNorm(config.d_model, config.eps)
        self.attention = GroupedQueryAttention(config)
        self.norm2 = RMSNorm(config.d_model, config.eps)
        self.feed_forward = SwiGLU(config.d_model, config.d_hidden)

    def forward(self, x: Tensor) -> Tensor:
        """(B, T, D) -> (B, T, D)"""
        x = pre_norm(x, self.norm1, self.attention)
        return pre_norm(x, self.norm2, self.feed_forward)


class ModernGPT(nn.Module):
    """Ids in, and at each position a logit for every token that could come next.

    In order: `token` (`nn.Embedding`), `blocks` (n_layers ModernBlocks), `final_norm` (RMSNorm,
    with the config's `eps`) and `head` (`nn.Linear` without a bias, which shares its weight with
    `token`). It has no position table and no dropout.
    """

    def __init__(self, config: ModernConfig) -> None:
        super().__init__()
        self.token = nn.Embedding(config.vocab_size, config.d_model)
        self.blocks = nn.Sequential(*[ModernBlock(config) for _ in range(config.n_layers)])
        self.final_norm = RMSNorm(config.d_model, config.eps)
        self.head = nn.Linear(config.d_model, config.vocab_size, bias=False)
        self.head.weight = self.token.weight

    def forward(self, ids: Tensor) -> Tensor:
        """(B, T) -> logits (B, T, V), for any T up to the context length."""
        x = self.blocks(self.token(ids))
        return self.head(self.final_norm(x))
