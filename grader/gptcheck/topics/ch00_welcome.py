"""Chapter 00: dimensions, broadcasting and a first module."""

from collections.abc import Iterator

from torch import Tensor, randn, tensor

import gptref
from gptcheck.judging.cases import Call, Case, on_slices
from gptcheck.judging.exercise import ROWS_AND_POSITIONS, Exercise
from gptcheck.mistakes import Edit, Mistake
from gptref.challenges.ch00 import pairwise_squared_distances


def each_rank(width: int) -> Iterator[tuple[Tensor, str]]:
    """Inputs whose mean is not 0 and whose variance is not 1, with no two dimensions alike."""
    yield 2 * randn(3, width) + 1, "on a matrix"
    yield 2 * randn(2, 3, width) + 1, "on a batch with three dimensions"
    yield 2 * randn(width) + 1, "on a single vector"
    yield 2 * randn(2, 4, 3, width) + 1, "with four dimensions"
    yield 2 * randn(1, 1, width) + 1, "when a dimension has size 1"


def row_statistics() -> Iterator[Case]:
    yield Case(Call(tensor([[1.0, 2.0, 6.0], [0.0, 10.0, 20.0]])))
    for x, when in each_rank(7):
        yield Case(Call(x), when, tolerance=5e-5)


def pairwise_dots() -> Iterator[Case]:
    yield Case(Call(tensor([[1.0, 2.0]]), tensor([[1.0, 0.0], [0.0, 1.0], [3.0, 4.0]])))
    yield Case(Call(randn(3, 5), randn(4, 5)), "on two matrices")
    yield Case(Call(randn(2, 3, 5), randn(2, 4, 5)), "with a batch dimension")
    yield Case(Call(randn(2, 6, 3, 5), randn(2, 6, 4, 5)), "with two leading dimensions")
    yield Case(Call(randn(1, 1, 5), randn(1, 4, 5)), "when a dimension has size 1")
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
    yield Case(Call(randn(2, 3, 5), randn(2, 4, 5)), "with a batch dimension")
    yield Case(Call(randn(2, 6, 3, 5), randn(2, 6, 4, 5)), "with two leading dimensions")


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
    "Your code loses the dimension along which it takes a mean or a variance. That dimension has "
    "to stay, with size 1, so that each row's number lines up with its own row when torch "
    "broadcasts. Methods such as `mean` and `sum` keep it if you give them `keepdim=True`.",
)
WHOLE_TENSOR_STATISTIC = Mistake(
    "whole-tensor-statistic",
    "You take one mean or variance over the whole tensor, so all the rows share it. Each row "
    "needs its own. If you give them no `dim`, methods such as `mean` and `sum` use every number "
    "in the tensor.",
)
SUM_NOT_MEAN = Mistake(
    "sum-not-mean",
    "Where a mean is needed, you have the total of the row. A mean is the total divided by how "
    "many numbers the row has.",
)
SCALE_UNUSED = Mistake(
    "scale-unused",
    "Your result is not multiplied by `scale`, so training could not change the size of any "
    "feature. Check that you use `scale`, and that the product is part of what you return.",
)

MISTAKES = [
    KEEPDIM_MISSING.made_by(Edit("row_means", MEAN, "x.mean(dim=-1)")),
    Mistake(
        "wrong-axis",
        "You take the mean along a dimension that holds the features for only some shapes of "
        "input. For the others, it mixes numbers from different rows, or does not exist. The "
        "features are always the last dimension, and a negative `dim` counts from the end.",
        Edit("row_means", "dim=-1", "dim=0"),
        Edit("row_means", "dim=-1", "dim=1"),
        Edit("row_means", "dim=-1", "dim=2"),
    ),
    Mistake(
        "wrong-axis",
        "You take the mean along the wrong dimension, so it mixes numbers from different rows. "
        "Each row needs the mean of its own features, which are the last dimension. Remember that "
        "`dim` names the dimension that gets averaged away.",
        Edit("row_means", "dim=-1", "dim=-2"),
        Edit("row_means", "dim=-1", "dim=(-2, -1)"),
        Edit("row_means", "dim=-1", "dim=tuple(range(x.dim() - 1))"),
    ),
    WHOLE_TENSOR_STATISTIC.made_by(Edit("row_means", MEAN, "x.mean()")),
    SUM_NOT_MEAN.made_by(Edit("row_means", "x.mean(", "x.sum(")),
    Mistake(
        "wrong-count",
        "You divide each row's total by the size of the wrong dimension. `len(x)` and "
        "`x.shape[1]` count dimensions from the front, so they give the length of a row for only "
        "some shapes. A row always lies along the last dimension.",
        Edit("row_means", MEAN, "x.sum(dim=-1, keepdim=True) / len(x)"),
        Edit("row_means", MEAN, "x.sum(dim=-1, keepdim=True) / x.shape[1]"),
    ),
    Mistake(
        "transpose-missing",
        "The tensor on the right of your matrix product still has its vectors in rows, as if it "
        "had not been transposed. `@` takes the dot product of each row on its left with each "
        "column on its right, so those vectors must become columns first. Note that `transpose` "
        "returns its result, and leaves the original as it was.",
        Edit("pairwise_dots", "b.transpose(-2, -1)", "b"),
    ),
    Mistake(
        "transpose-missing",
        "The tensor on the right of your matrix product has the right shape, but its numbers are "
        "in the wrong places. If you use `reshape` or `view`, they only deal the same numbers out "
        "again, in the same order. To turn rows into columns, you need a transpose.",
        Edit("pairwise_dots", "b.transpose(-2, -1)", "b.reshape(b.mT.shape)"),
    ),
    Mistake(
        "first-tensor-transposed",
        "You transpose the tensor on the left of the matrix product, and not the one on the "
        "right. `@` takes the dot product of each row on its left with each column on its right. "
        "Ask yourself which side needs its vectors turned into columns.",
        Edit("pairwise_dots", "a @ b.transpose(-2, -1)", "a.transpose(-2, -1) @ b"),
    ),
    Mistake(
        "transpose-wrong-axes",
        "Your transpose is one that suits only a plain matrix. `.T` reverses the order of all the "
        "dimensions, and `.t()` accepts at most two. In a batch, only the last two dimensions "
        "should be swapped, and the leading ones must stay where they are.",
        Edit("pairwise_dots", "b.transpose(-2, -1)", "b.permute(*range(b.dim())[::-1])"),
        Edit("pairwise_dots", "b.transpose(-2, -1)", "b.t()"),
    ),
    Mistake(
        "transpose-wrong-axes",
        "Your transpose swaps the last two dimensions for only some shapes of input. For example, "
        "0 and 1 are the last two in a matrix, but not in a batch. The arguments of `transpose` "
        "may be negative, to count from the end.",
        Edit("pairwise_dots", "transpose(-2, -1)", "transpose(0, 1)"),
        Edit("pairwise_dots", "transpose(-2, -1)", "transpose(1, 2)"),
        Edit("pairwise_dots", "transpose(-2, -1)", "transpose(2, 3)"),
    ),
    Mistake(
        "product-reversed",
        "Your table of dot products is transposed: its rows and columns have changed places. The "
        "tensor on the left of `@` supplies the rows of the result. Those should come from the "
        "first of the two inputs, which in attention is the queries.",
        Edit("pairwise_dots", "a @ b.transpose(-2, -1)", "b @ a.mT"),
    ),
    Mistake(
        "elementwise-product",
        "You multiply the two tensors element-wise, as `*` does. That combines only the numbers "
        "that stand in the same place, and adds nothing up. To get the dot product of every row "
        "with every other row, you need a matrix product.",
        Edit("pairwise_dots", "a @ b.transpose(-2, -1)", "a * b"),
        Edit("pairwise_dots", "a @ b.transpose(-2, -1)", "a * b.mT"),
    ),
    Mistake(
        "elementwise-product",
        "You pair each row of the first tensor only with the row in the same place of the second. "
        "The result needs a dot product for every pair of rows. A matrix product computes that "
        "whole table in one step.",
        Edit("pairwise_dots", "a @ b.transpose(-2, -1)", "(a * b).sum(-1)"),
    ),
    Mistake(
        "wrong-operation",
        "You add `scale` to the features. This layer should multiply each feature by its own "
        "number, so that a `scale` of all ones changes nothing.",
        Edit("Scale", "x * self.scale", "x + self.scale"),
    ),
    Mistake(
        "wrong-operation",
        "You take the dot product of each row with `scale`, as `@` does, and that adds the "
        "features up into one number. The result should keep every feature, each multiplied by "
        "its own number. That is an element-wise product.",
        Edit("Scale", "x * self.scale", "x @ self.scale"),
    ),
    Mistake(
        "wrong-operation",
        "You divide the features by `scale`. This layer should multiply each feature by its own "
        "number, so that a larger scale makes a larger feature.",
        Edit("Scale", "x * self.scale", "x / self.scale"),
    ),
    SCALE_UNUSED.made_by(Edit("Scale", "x * self.scale", "x * 1")),
    Mistake(
        "cross-term-wrong",
        "The dot products come into your result with the wrong factor or the wrong sign. Multiply "
        "out the square of a difference, (p - q)², and compare its middle term with yours.",
        Edit("pairwise_squared_distances", "- 2 * pair", "- pair"),
        Edit("pairwise_squared_distances", "- 2 * pair", "+ 2 * pair"),
    ),
    Mistake(
        "squares-not-a-row",
        "Your sums of squares for `a` and for `b` are both columns, so they are paired off one to "
        "one. You need every row of `a` with every row of `b`, and broadcasting gives that when "
        "you add a column to a row. Print the shapes of the two, and compare them with (..., M, "
        "N).",
        Edit("pairwise_squared_distances", ".transpose(-2, -1)", ""),
    ),
    Mistake(
        "distance-not-squared",
        "Your result has been through a square root, but the docstring asks for the squared "
        "distances. Look for a root that is not needed. `norm` takes one too.",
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
        "You add up each row's numbers, and then square the total. That is not the sum of their "
        "squares: for (1, 2) it gives 9, and not 5. Check the order of the squaring and the sum.",
        Edit(
            "pairwise_squared_distances",
            *("(a * a).sum(dim=-1, keepdim=True)", "a.sum(dim=-1, keepdim=True).square()"),
            *("(b * b).sum(dim=-1, keepdim=True)", "b.sum(dim=-1, keepdim=True).square()"),
        ),
    ),
]

PASSAGES: dict[str, str] = {
    "row_means": "Adding up along a dimension",
    "pairwise_dots": "A batch of matrix products",
    "Scale": "Modules: functions that own numbers",
    "pairwise_squared_distances": "Challenge: `pairwise_squared_distances` (optional, 20 minutes)",
    "wrong-operation": "Arithmetic on whole tensors",
    "first-tensor-transposed": "The matrix product",
    "squares-not-a-row": "Broadcasting",
}
