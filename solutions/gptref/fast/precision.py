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
from gptref.fast.layers import Linear, Prepare
from gptref.fast.products import in_float32

TILE = 64  # Outputs whose sums fit in the processor's registers.
TILES_AT_ONCE = 64  # While rounding, so that no whole copy of the largest weight is made.
FEW_TOKENS = 12  # For more, turning the weight back into float32 is the quicker way.


def _kernel(name: str) -> Callable[..., Tensor]:
    """Without torch's Python wrapper, which costs as much as a small product."""
    return getattr(torch.ops.quantized, name).default._op


def in_float16(name: str, weight: Tensor, bias: Tensor | None) -> Linear:
    packed = torch.ops.quantized.linear_prepack_fp16(weight.T, bias)
    multiply = _kernel("linear_dynamic_fp16")
    return lambda x: multiply(x, packed)


class Int8Linear:
    """Each input's weights for a tile of 64 outputs are bytes, with a scale and an offset.

    torch's int8 products round the inputs too, which GPT-2's few huge features do not survive. But
    x @ weight is a weighted sum of the weight's rows, and torch has a kernel for that on rows of
    bytes: the embedding bag. Each tile is one bag.
    """

    def __init__(self, name: str, weight: Tensor, bias: Tensor | None) -> None:
        (self.inputs, self.outputs), self.bias = weight.shape, bias
        self.rows = torch.cat(
            [_rounded(part) for part in weight.split(TILE * TILES_AT_ONCE, dim=1)]
        )
        self.tiles = len(self.rows) // self.inputs
        self.every_row, self.starts = _bags(self.tiles, self.inputs)
        self.sum_rows = _kernel("embedding_bag_byte_rowwise_offsets")

    def __call__(self, x: Tensor) -> Tensor:
        if x.shape[0] == 1:
            factors = x.expand(self.tiles, -1).reshape(-1)
            sums = self.sum_rows(
                self.rows, self.every_row, self.starts, False, 0, False, factors, None, True
            )
            result = sums.view(1, -1)
        elif x.shape[0] <= FEW_TOKENS:
            return torch.cat([self(row) for row in x.split(1)])
        else:
            parts = self.rows.split(TILES_AT_ONCE * self.inputs)
            result = torch.cat([x @ self._restored(part) for part in parts], dim=1)
        if self.outputs % TILE:
            result = result[:, : self.outputs].contiguous()
        return result if self.bias is None else result.add_(self.bias)

    def _restored(self, rows: Tensor) -> Tensor:
        tiles = torch.ops.quantized.embedding_bag_byte_unpack(rows).view(-1, self.inputs, TILE)
        return tiles.transpose(0, 1).flatten(1)


def _rounded(weight: Tensor) -> Tensor:
    tiles = F.pad(weight, (0, -weight.shape[1] % TILE)).unflatten(1, (-1, TILE)).transpose(0, 1)
    return torch.ops.quantized.embedding_bag_byte_prepack(tiles.reshape(-1, TILE).contiguous())


@cache
def _bags(tiles: int, inputs: int) -> tuple[Tensor, Tensor]:
    every_row = torch.arange(tiles * inputs, dtype=torch.int32)
    return every_row, torch.arange(0, tiles * inputs + 1, inputs, dtype=torch.int32)


PRECISIONS: dict[str, Prepare] = {"float32": in_float32, "float16": in_float16, "int8": Int8Linear}


def why_unsupported(precision: str, device: str = "cpu") -> str:
    """Why this machine cannot run a precision, or "" if a trial shows that it can."""
    if precision not in PRECISIONS:
        raise CourseError(
            f"There is no precision {precision!r}: choose from {', '.join(PRECISIONS)}."
        )
    if precision == "float32":
        return ""
    if torch.device(device).type != "cpu":
        return f"the {precision} kernels run only on a CPU"
    weight, x = torch.arange(15.0).view(3, 5).cos(), torch.tensor([[1.0, -2.0, 0.5]])
    try:
        linear = PRECISIONS[precision]("trial", weight, None)
        tried = [linear(x.repeat(rows, 1)) for rows in (1, FEW_TOKENS + 1)]
        if all(torch.allclose(each, x @ weight, atol=0.05) for each in tried):
            return ""
    except (RuntimeError, AttributeError, TypeError):
        pass
    return f"torch has no working {precision} kernel on this machine"
