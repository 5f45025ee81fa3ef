"""Linear layers whose weights are float16 or int8. Their inputs and sums stay float32.

One token's product is limited by how fast the weight is read, so fewer bytes are faster. The
kernels are those that come with torch, and nothing else in the course calls them.
"""

from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from gptref.errors import CourseError
from gptref.fast.layers import Linear, MakeLinear
from gptref.fast.products import in_float32

TILE = 64  # A number of outputs whose sums fit in the processor's registers.
TILES_AT_ONCE = 64  # While converting, so that no whole copy of the largest weight is made.
FEW_TOKENS = 12  # For more, turning the weight back into float32 is the quicker way.
SUM_MODE = 0  # torch's code for an embedding bag that adds its rows up.


def _raw_kernel(name: str) -> Callable[..., Tensor]:
    """Return a kernel without torch's Python wrapper, which costs as much as a small product."""
    return getattr(torch.ops.quantized, name).default._op


def in_float16(name: str, weight: Tensor, bias: Tensor | None) -> Linear:
    """Return a linear layer that keeps its weight (in, out) in float16."""
    packed = torch.ops.quantized.linear_prepack_fp16(weight.T, bias)
    multiply = _raw_kernel("linear_dynamic_fp16")
    return lambda x: multiply(x, packed)


class Int8Linear:
    """A linear layer that keeps its weight (in, out) as bytes.

    The outputs are cut into tiles of 64. Each input's 64 weights in a tile are a row of bytes, with
    a scale and an offset of its own.

    torch's int8 products round the inputs too, which GPT-2's few huge features do not survive. But
    x @ weight is a weighted sum of the weight's rows, and torch has a kernel for that on rows of
    bytes: the embedding bag. Each tile is one bag.
    """

    def __init__(self, name: str, weight: Tensor, bias: Tensor | None) -> None:
        self.n_inputs, self.n_outputs = weight.shape
        self.bias = bias
        pieces = weight.split(TILE * TILES_AT_ONCE, dim=1)
        self.rows = torch.cat([_pack_rows(piece) for piece in pieces])  # (tiles · in, bytes)
        self.n_tiles = len(self.rows) // self.n_inputs
        self.row_indices, self.bag_starts = _bag_indices(self.n_tiles, self.n_inputs)
        self.sum_bags = _raw_kernel("embedding_bag_byte_rowwise_offsets")

    def __call__(self, x: Tensor) -> Tensor:
        """Return x (N, in) @ weight + bias, which has shape (N, out)."""
        n_tokens = x.shape[0]
        if n_tokens == 1:
            result = self._multiply_one_token(x)  # (1, tiles · 64)
        elif n_tokens <= FEW_TOKENS:
            return torch.cat([self(token) for token in x.split(1)])
        else:
            pieces = self.rows.split(TILES_AT_ONCE * self.n_inputs)
            products = [x @ self._unpack_rows(piece) for piece in pieces]
            result = torch.cat(products, dim=1)  # (N, tiles · 64)
        if self.n_outputs % TILE != 0:  # The last tile was padded.
            result = result[:, : self.n_outputs].contiguous()  # (N, out)
        if self.bias is not None:
            result.add_(self.bias)
        return result

    def _multiply_one_token(self, x: Tensor) -> Tensor:
        row_factors = x.expand(self.n_tiles, -1).reshape(-1)  # (tiles · in,)
        sums = self.sum_bags(
            self.rows,
            self.row_indices,
            self.bag_starts,
            False,  # scale_grad_by_freq
            SUM_MODE,
            False,  # pruned_weights
            row_factors,
            None,  # compressed_indices_mapping
            True,  # include_last_offset
        )  # (tiles, 64)
        return sums.view(1, -1)

    def _unpack_rows(self, rows: Tensor) -> Tensor:
        """Return the rows of some tiles as a float32 weight (in, tiles · 64)."""
        unpacked = torch.ops.quantized.embedding_bag_byte_unpack(rows)  # (tiles · in, 64)
        tiles = unpacked.view(-1, self.n_inputs, TILE)  # (tiles, in, 64)
        return tiles.transpose(0, 1).flatten(1)


def _pack_rows(weight: Tensor) -> Tensor:
    """Return a weight (in, out) as rows of bytes, one for each tile and input."""
    padding = -weight.shape[1] % TILE
    padded = F.pad(weight, (0, padding))  # (in, tiles · 64)
    tiles = padded.unflatten(1, (-1, TILE)).transpose(0, 1)  # (tiles, in, 64)
    return torch.ops.quantized.embedding_bag_byte_prepack(tiles.reshape(-1, TILE).contiguous())


@cache
def _bag_indices(n_tiles: int, n_inputs: int) -> tuple[Tensor, Tensor]:
    """Return the index of every row, and the index at which each tile's bag of rows starts."""
    n_rows = n_tiles * n_inputs
    row_indices = torch.arange(n_rows, dtype=torch.int32)
    bag_starts = torch.arange(0, n_rows + 1, n_inputs, dtype=torch.int32)
    return row_indices, bag_starts


PRECISIONS: dict[str, MakeLinear] = {
    "float32": in_float32,
    "float16": in_float16,
    "int8": Int8Linear,
}


def why_unsupported(precision: str, device: str = "cpu") -> str:
    """Return why this machine cannot run a precision, or "" if it can."""
    if precision not in PRECISIONS:
        raise CourseError(
            f"There is no precision {precision!r}: choose from {', '.join(PRECISIONS)}."
        )
    if precision == "float32":
        return ""
    if torch.device(device).type != "cpu":
        return f"the {precision} kernels run only on a CPU"
    if not _passes_trial(PRECISIONS[precision]):
        return f"torch has no working {precision} kernel on this machine"
    return ""


def _passes_trial(make_linear: MakeLinear) -> bool:
    """Return whether a small layer gives the right product, both for one token and for many."""
    weight = torch.arange(15.0).view(3, 5).cos()
    x = torch.tensor([[1.0, -2.0, 0.5]])
    try:
        linear = make_linear("trial", weight, None)
        results = [linear(x.repeat(n_tokens, 1)) for n_tokens in (1, FEW_TOKENS + 1)]
        return all(torch.allclose(result, x @ weight, atol=0.05) for result in results)
    except (RuntimeError, AttributeError, TypeError):  # This build of torch lacks the kernel.
        return False
