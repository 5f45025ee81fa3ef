"""Linear layers in float32, whose product for a single token uses every core."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor


def in_float32(name: str, weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """Return a linear layer that shares the memory of its weight (in, out)."""
    return partial(product, weight=weight, bias=bias)


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return x (N, in) @ weight (in, out) + bias, for a weight that is stored in either order.

    One token's product is limited by how fast the weight is read, and torch gives it one core.
    So the weight is cut into pieces, each a run of consecutive memory, and multiplied as a batch,
    which torch spreads over all the cores.
    """
    if len(x) > 1 or not x.is_cpu:
        return x @ weight if bias is None else torch.addmm(bias, x, weight)
    threads = torch.get_num_threads()
    if weight.is_contiguous():
        result = _product_split_by_inputs(x, weight, threads)
    else:
        result = _product_split_by_outputs(x, weight.T, threads)
    if bias is not None:
        result.add_(bias)
    return result


def _product_split_by_inputs(x: Tensor, weight: Tensor, threads: int) -> Tensor:
    """Return x (1, in) @ weight (in, out). Each of P pieces takes some inputs, and the P add up."""
    n_inputs, n_outputs = weight.shape
    n_pieces = threads
    while n_inputs % n_pieces != 0:
        n_pieces -= 1
    partial_sums = torch.bmm(
        x.reshape(n_pieces, 1, -1),  # (P, 1, in/P)
        weight.view(n_pieces, -1, n_outputs),  # (P, in/P, out)
    )  # (P, 1, out)
    return partial_sums.sum(dim=0)  # (1, out)


def _product_split_by_outputs(x: Tensor, rows: Tensor, n_pieces: int) -> Tensor:
    """Return x (1, in) @ the transpose of rows (out, in). Each of P pieces makes some outputs."""
    n_outputs, n_inputs = rows.shape
    rows_per_piece, left_over = divmod(n_outputs, n_pieces)
    pieces = rows[left_over:].view(n_pieces, rows_per_piece, n_inputs)  # (P, out/P, in)
    result = torch.bmm(x.expand(n_pieces, 1, -1), pieces.mT).view(1, -1)  # (1, out - left_over)
    if left_over > 0:
        result = torch.cat([x @ rows[:left_over].T, result], dim=1)  # (1, out)
    return result
