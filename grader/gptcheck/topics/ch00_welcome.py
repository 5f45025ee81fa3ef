"""Chapter 00: axes, broadcasting and a first module."""

from collections.abc import Iterator

from torch import Tensor, randn, tensor

import gptref
from gptcheck.judging.cases import Call, Case, on_slices
from gptcheck.judging.exercise import ROWS_AND_POSITIONS, Exercise
from gptcheck.mistakes import Edit, Mistake
from gptref.challenges.ch00 import pairwise_squared_distances


def each_rank(width: int) -> Iterator[tuple[Tensor, str]]:
    """Inputs whose mean is not 0 and whose variance is not 1, with no two axes of one size."""
    yield 2 * randn(3, width) + 1, "on a matrix"
    yield 2 * randn(2, 3, width) + 1, "on a batch with three axes"
    yield 2 * randn(width) + 1, "on a single vector"
    yield 2 * randn(2, 4, 3, width) + 1, "with four axes"
    yield 2 * randn(1, 1, width) + 1, "when an axis has size 1"


def row_statistics() -> Iterator[Case]:
    yield Case(Call(tensor([[1.0, 2.0, 6.0], [0.0, 10.0, 20.0]])))
    for x, when in each_rank(7):
        yield Case(Call(x), when, tolerance=5e-5)


def pairwise_dots() -> Iterator[Case]:
    yield Case(Call(tensor([[1.0, 2.0]]), tensor([[1.0, 0.0], [0.0, 1.0], [3.0, 4.0]])))
    yield Case(Call(randn(3, 5), randn(4, 5)), "on two matrices")
    yield Case(Call(randn(2, 3, 5), randn(2, 4, 5)), "with a batch axis")
    yield Case(Call(randn(2, 6, 3, 5), randn(2, 6, 4, 5)), "with two leading axes")
    yield Case(Call(randn(1, 1, 5), randn(1, 4, 5)), "when an axis has size 1")
    yield on_slices(Call(randn(2, 6, 3, 5), randn(2, 6, 4, 5)))


def per_token_module() -> Iterator[Case]:
    build = Call(8)
    for x, when in each_rank(8):
        yield Case(Call(x), when, build)
    yield Case(Call(randn(2, 3, 8)), "in training mode", build, training=True)
    yield Case(Call(randn(2, 3, 5)), "with another number of features", Call(d_model=5))


def two_sets_of_rows() -> Iterator[Case]:
    yield Case(Call(tensor([[1.0, 2.0]]), tensor([[1.0, 0.0], [0.0, 1.0], [3.0, 5.0]])))
    yield Case(Call(randn(3, 5), randn(4, 5)), "on two matrices")
    yield Case(Call(randn(3, 5), randn(3, 5)), "when M and N are equal")
    yield Case(Call(randn(2, 3, 5), randn(2, 4, 5)), "with a batch axis")
    yield Case(Call(randn(2, 6, 3, 5), randn(2, 6, 4, 5)), "with two leading axes")


EXERCISES = [
    Exercise(gptref.row_means, row_statistics, properties=ROWS_AND_POSITIONS),
    Exercise(gptref.pairwise_dots, pairwise_dots),
    Exercise(gptref.Scale, per_token_module, properties=ROWS_AND_POSITIONS),
]
CHALLENGE = Exercise(
    pairwise_squared_distances, two_sets_of_rows, frozenset({"cdist"}), gradients=False
)

MEAN = "x.mean(dim=-1, keepdim=True)"
# Later chapters have these too.
KEEPDIM_MISSING = Mistake(
    "keepdim-missing",
    "An axis that you reduce over is dropped. It must stay, with size 1, so that the result "
    "lines up with the rows that it came from. Look at `keepdim`.",
)
WHOLE_TENSOR_STATISTIC = Mistake(
    "whole-tensor-statistic",
    "A mean or variance is taken over the whole tensor. Each row needs its own: give `dim`.",
)
SUM_NOT_MEAN = Mistake(
    "sum-not-mean", "You add the numbers up, but do not divide by how many there are in a row."
)
WRONG_OPERATION = Mistake(
    "wrong-operation", "The scale is not applied by multiplying each feature by its own number."
)
SCALE_UNUSED = Mistake("scale-unused", "The result does not depend on `scale`.")

MISTAKES = [
    KEEPDIM_MISSING.made_by(Edit("row_means", MEAN, "x.mean(dim=-1)")),
    Mistake(
        "wrong-axis",
        "You take the statistics along the wrong axis. They belong to one token's features, "
        "which are the last axis however many axes there are.",
        Edit("row_means", "dim=-1", "dim=0"),
        Edit("row_means", "dim=-1", "dim=1"),
        Edit("row_means", "dim=-1", "dim=2"),
        Edit("row_means", "dim=-1", "dim=-2"),
        Edit("row_means", "dim=-1", "dim=(-2, -1)"),
        Edit("row_means", "dim=-1", "dim=tuple(range(x.dim() - 1))"),
    ),
    WHOLE_TENSOR_STATISTIC.made_by(Edit("row_means", MEAN, "x.mean()")),
    SUM_NOT_MEAN.made_by(Edit("row_means", "x.mean(", "x.sum(")),
    Mistake(
        "wrong-count",
        "You divide by the size of the wrong axis. A row has as many numbers as the last axis.",
        Edit("row_means", MEAN, "x.sum(dim=-1, keepdim=True) / len(x)"),
        Edit("row_means", MEAN, "x.sum(dim=-1, keepdim=True) / x.shape[1]"),
    ),
    Mistake(
        "transpose-missing",
        "The second tensor's last two axes are not swapped before the product. `@` pairs rows on "
        "its left with columns on its right.",
        Edit("pairwise_dots", "b.transpose(-2, -1)", "b"),
        Edit("pairwise_dots", "b.transpose(-2, -1)", "b.reshape(b.mT.shape)"),
    ),
    Mistake(
        "transpose-wrong-axes",
        "Your transpose does not always swap the last two axes: 0 and 1, say, are the last two "
        "only in a matrix. Count the axes from the end.",
        Edit("pairwise_dots", "b.transpose(-2, -1)", "b.permute(*range(b.dim())[::-1])"),
        Edit("pairwise_dots", "b.transpose(-2, -1)", "b.t()"),
        Edit("pairwise_dots", "transpose(-2, -1)", "transpose(0, 1)"),
        Edit("pairwise_dots", "transpose(-2, -1)", "transpose(1, 2)"),
        Edit("pairwise_dots", "transpose(-2, -1)", "transpose(2, 3)"),
    ),
    Mistake(
        "product-reversed",
        "The two sides of the product are swapped, so the table of dot products is transposed. "
        "The first argument (in attention, the queries) gives the rows.",
        Edit("pairwise_dots", "a @ b.transpose(-2, -1)", "b @ a.mT"),
    ),
    Mistake(
        "elementwise-product",
        "You multiply with `*`, number by number. Dot products of all pairs take a matrix product.",
        Edit("pairwise_dots", "a @ b.transpose(-2, -1)", "a * b"),
        Edit("pairwise_dots", "a @ b.transpose(-2, -1)", "a * b.mT"),
        Edit("pairwise_dots", "a @ b.transpose(-2, -1)", "(a * b).sum(-1)"),
    ),
    WRONG_OPERATION.made_by(
        Edit("Scale", "x * self.scale", "x + self.scale"),
        Edit("Scale", "x * self.scale", "x @ self.scale"),
        Edit("Scale", "x * self.scale", "x / self.scale"),
    ),
    SCALE_UNUSED.made_by(Edit("Scale", "x * self.scale", "x * 1")),
    Mistake(
        "cross-term-wrong",
        "The dot products are counted the wrong number of times, or with the wrong sign. "
        "Multiply out the square of a difference again.",
        Edit("pairwise_squared_distances", "- 2 * pair", "- pair"),
        Edit("pairwise_squared_distances", "- 2 * pair", "+ 2 * pair"),
    ),
    Mistake(
        "squares-not-a-row",
        "Both sums of squares are columns. The rows of `b` give the result's columns, so their "
        "sums must lie along its last axis.",
        Edit("pairwise_squared_distances", ".transpose(-2, -1)", ""),
    ),
    Mistake(
        "distance-not-squared",
        "You return the distances themselves. Their squares are asked for, so no root is needed.",
        Edit(
            "pairwise_squared_distances",
            "return a_",
            "return (a_",
            "dots(a, b)",
            "dots(a, b)).sqrt()",
        ),
    ),
    Mistake(
        "squared-after-summing",
        "You add a row's numbers up and then square the total. Square each number first.",
        Edit(
            "pairwise_squared_distances",
            *("(a * a).sum(dim=-1, keepdim=True)", "a.sum(dim=-1, keepdim=True).square()"),
            *("(b * b).sum(dim=-1, keepdim=True)", "b.sum(dim=-1, keepdim=True).square()"),
        ),
    ),
]
