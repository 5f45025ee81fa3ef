"""Chapter 05: attention, in which each token takes a weighted average of the others."""

import math

import torch
from torch import Tensor, nn

from gptref.basics import pairwise_dots


def softmax(x: Tensor, dim: int = -1) -> Tensor:
    """Turn the scores along axis `dim` into weights that sum to 1. The shape stays the same.

    It must be stable: right for scores such as 1000 or -1000, and a score of -inf gets weight 0.
    Do not call torch's own softmax or log-softmax.
    """
    # Shifting changes no ratio, and with the largest score at 0, exp cannot overflow.
    shifted = x - x.amax(dim=dim, keepdim=True)
    exponentials = torch.exp(shifted)
    return exponentials / exponentials.sum(dim=dim, keepdim=True)


def attend_one(query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """What one query reads: the sum of the values, each multiplied by its key's weight.

    query: (dk,), keys: (T, dk), values: (T, dv) -> (dv,). Scores are divided by sqrt(dk).
    """
    scores = torch.stack([query @ key for key in keys]) / math.sqrt(len(query))
    weights = softmax(scores)
    output = torch.zeros_like(values[0])
    for weight, value in zip(weights, values, strict=True):
        output = output + weight * value
    return output


def attention_scores(q: Tensor, k: Tensor) -> Tensor:
    """The score of every query against every key, divided by sqrt(dk).

    q: (..., Tq, dk), k: (..., Tk, dk) -> (..., Tq, Tk). They need not be contiguous.
    """
    return pairwise_dots(q, k) / math.sqrt(q.shape[-1])


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Scaled dot-product attention. Returns the pair (output, weights).

    q: (..., Tq, dk), k: (..., Tk, dk), v: (..., Tk, dv)
    -> output: (..., Tq, dv), weights: (..., Tq, Tk)

    `mask`, if given, is boolean and broadcasts to (..., Tq, Tk). True means "may attend", and
    every row has a True. Where it is False the weight is 0, and each row still sums to 1.
    q, k and v need not be contiguous. Do not call torch's own attention.
    """
    scores = attention_scores(q, k)
    if mask is not None:
        scores = scores.masked_fill(~mask, -math.inf)
    weights = softmax(scores, dim=-1)
    return weights @ v, weights


class SelfAttention(nn.Module):
    """One head of attention, with no mask, whose queries, keys and values all come from x.

    It has three `nn.Linear` layers (d_model -> d_head) without a bias: `query`, `key`, `value`.
    """

    def __init__(self, d_model: int, d_head: int) -> None:
        super().__init__()
        self.query = nn.Linear(d_model, d_head, bias=False)
        self.key = nn.Linear(d_model, d_head, bias=False)
        self.value = nn.Linear(d_model, d_head, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """(B, T, D) -> (B, T, d_head): the output alone, without the weights."""
        output, _ = attention(self.query(x), self.key(x), self.value(x))
        return output
