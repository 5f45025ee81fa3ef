"""Sample answers for chapter 00: tensors and modules."""

import torch
from torch import nn

from answers.registry import right, wrong


@wrong("row_means", "forgets keepdim", "keepdim-missing")
def row_means_squeezed(x):
    return x.mean(-1)


@wrong("row_means", "averages axis 1, which is the last only for a matrix", "wrong-axis")
def row_means_axis_one(x):
    return torch.mean(x, dim=1, keepdim=True)


@wrong("row_means", "divides the sum by len(x), the size of the first axis", "wrong-count")
def row_means_len(x):
    total = x.sum(dim=-1, keepdim=True)
    return total / len(x)


@right("row_means", "sums, divides, and puts the axis back with None")
def row_means_sum(x):
    return (x.sum(-1) / x.size(-1))[..., None]


@right("row_means", "a product with a column of 1 / D")
def row_means_matmul(x):
    d = x.shape[-1]
    return x @ x.new_full((d, 1), 1 / d)


@wrong("pairwise_dots", "transposes axes 0 and 1 instead of the last two", "transpose-wrong-axes")
def pairwise_dots_first_axes(a, b):
    return a @ b.transpose(0, 1)


@wrong("pairwise_dots", "reshapes b instead of transposing it", "transpose-missing")
def pairwise_dots_reshape(a, b):
    *lead, n, d = b.shape
    return torch.matmul(a, b.reshape(*lead, d, n))


@wrong("pairwise_dots", "returns the transposed result, (..., N, M)", "product-reversed")
def pairwise_dots_swapped(a, b):
    return torch.einsum("...md,...nd->...nm", a, b)


@right("pairwise_dots", "broadcasts a product and sums it")
def pairwise_dots_broadcast(a, b):
    return (a.unsqueeze(-2) * b.unsqueeze(-3)).sum(-1)


@right("pairwise_dots", "einsum with an ellipsis")
def pairwise_dots_einsum(a, b):
    return torch.einsum("...ik,...jk->...ij", a, b)


@wrong("Scale", "scale is a plain tensor, not an nn.Parameter", "unregistered-parameter")
class ScalePlainTensor(nn.Module):
    def __init__(self, d_model):
        super().__init__()
        self.scale = torch.ones(d_model, requires_grad=True)

    def forward(self, x):
        return x * self.scale


@wrong("Scale", "scale starts at random values", "scale-initial-value")
class ScaleRandom(nn.Module):
    def __init__(self, d_model):
        super().__init__()
        start = torch.randn(d_model)
        self.scale = nn.Parameter(start)

    def forward(self, x):
        return self.scale * x


@wrong("Scale", "multiplies its input in place", "input-changed")
class ScaleInPlace(nn.Module):
    def __init__(self, d_model):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(d_model))

    def forward(self, x):
        x *= self.scale
        return x


@right("Scale", "register_parameter and a diagonal matrix")
class ScaleDiagonal(nn.Module):
    def __init__(self, d_model):
        super().__init__()
        self.register_parameter("scale", nn.Parameter(torch.full((d_model,), 1.0)))

    def forward(self, x):
        return x @ torch.diag(self.scale)


@wrong("row_means", "sums the last axis but divides by the size of axis 1", "wrong-axis")
def last_means_axis_one_count(x):
    return x.sum(-1, keepdim=True) / x.size(1)


@wrong(
    "pairwise_dots",
    "transposes axes 0 and 1, which suits plain matrices only",
    "transpose-wrong-axes",
)
def last_dots_first_axes(a, b):
    return torch.matmul(a, b.transpose(0, 1))


@wrong("pairwise_dots", "broadcasts the wrong way round, giving (..., N, M)", "product-reversed")
def last_dots_broadcast_swapped(a, b):
    return (a.unsqueeze(-3) * b.unsqueeze(-2)).sum(-1)


@right("pairwise_dots", "broadcast product and sum, no matmul")
def last_dots_broadcast(a, b):
    return (a[..., :, None, :] * b[..., None, :, :]).sum(-1)


@right("pairwise_squared_distances", "broadcasts every difference")
def distances_by_broadcasting(a, b):
    return ((a.unsqueeze(-2) - b.unsqueeze(-3)) ** 2).sum(-1)


@right("pairwise_squared_distances", "fills in a table, a pair at a time")
def distances_by_loops(a, b):
    table = torch.zeros(*a.shape[:-1], b.shape[-2])
    for i in range(a.shape[-2]):
        for j in range(b.shape[-2]):
            table[..., i, j] = (a[..., i, :] - b[..., j, :]).norm(dim=-1) ** 2
    return table


@wrong("pairwise_squared_distances", "forgets the 2", "cross-term-wrong")
def distances_one_cross_term(a, b):
    return a.pow(2).sum(-1)[..., None] - a @ b.mT + b.pow(2).sum(-1)[..., None, :]


@wrong("pairwise_squared_distances", "takes the norm", "distance-not-squared")
def distances_rooted(a, b):
    return (a[..., :, None, :] - b[..., None, :, :]).norm(dim=-1)


@wrong("pairwise_squared_distances", "leaves b's squares a column", "squares-not-a-row")
def distances_two_columns(a, b):
    lengths = (a**2).sum(-1, keepdim=True) + (b**2).sum(-1, keepdim=True)
    return lengths - 2 * a @ b.mT


@wrong("pairwise_squared_distances", "hands the job to torch", "uses-builtin")
def distances_ready_made(a, b):
    return torch.cdist(a, b) ** 2


@wrong("pairwise_dots", "transposes a and not b", "first-tensor-transposed")
def pairwise_dots_left_transposed(a, b):
    columns = a.transpose(-1, -2)
    return columns @ b
