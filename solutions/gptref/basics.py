"""Chapter 00: axes, broadcasting and a first module."""

import torch
from torch import Tensor, nn


def row_means(x: Tensor) -> Tensor:
    """The mean over the last axis, which is kept with size 1: (..., D) -> (..., 1)."""
    return x.mean(dim=-1, keepdim=True)


def pairwise_dots(a: Tensor, b: Tensor) -> Tensor:
    """The dot product of every row of `a` with every row of `b`.

    a: (..., M, D), b: (..., N, D) -> (..., M, N), for any number of leading axes.
    Either may have been transposed, which `view` refuses and `reshape` does not.
    """
    return a @ b.transpose(-2, -1)


class Scale(nn.Module):
    """Multiplies each feature by a learned number of its own.

    It has one parameter, named `scale`, of shape (d_model,), which starts as all ones.
    """

    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(d_model))

    def forward(self, x: Tensor) -> Tensor:
        """(..., D) -> (..., D)"""
        return x * self.scale
