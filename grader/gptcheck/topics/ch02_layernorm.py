"""Chapter 02: layer norm."""

from collections.abc import Iterator

import torch
from torch import nn, randn, tensor

import gptref
from gptcheck.judging.cases import Call, Case
from gptcheck.judging.exercise import ROWS_AND_POSITIONS, Exercise
from gptcheck.mistakes import Edit, Mistake
from gptcheck.topics.ch00_welcome import (
    KEEPDIM_MISSING,
    SCALE_UNUSED,
    SUM_NOT_MEAN,
    WHOLE_TENSOR_STATISTIC,
    WRONG_OPERATION,
    each_rank,
    row_statistics,
)
from gptref.challenges.ch02 import pooled_statistics

READY_MADE_NORMS = frozenset(
    f"{prefix}{kind}_norm" for prefix in ("", "native_") for kind in ("layer", "group", "batch")
) | {"instance_norm", "rms_norm"}


def layer_norm() -> Iterator[Case]:
    ones, zeros = torch.ones(3), torch.zeros(3)
    yield Case(Call(tensor([1.0, 2.0, 3.0]), ones, zeros))
    yield Case(
        Call(tensor([1.0, 2.0, 6.0]), tensor([2.0, 3.0, 4.0]), tensor([1.0, 0.5, -1.0])),
        "when scale and shift are not 1 and 0",
    )
    yield Case(Call(tensor([-0.002, 0.0, 0.002]), ones, zeros), "when the variance is tiny")
    yield Case(Call(tensor([1.0, 2.0, 3.0]), ones, zeros, eps=0.5), "when eps is given")
    yield Case(Call(zeros, ones, ones), "when all the numbers are equal", gradients=False)
    for x, when in each_rank(9):
        yield Case(Call(x, randn(9), randn(9)), when, tolerance=3e-5)


def layer_norm_module() -> Iterator[Case]:
    build = Call(9)
    for x, when in each_rank(9):
        yield Case(Call(x), when, build, tolerance=3e-5)
    yield Case(Call(0.003 * randn(2, 3, 9)), "when the variance is tiny", build, tolerance=3e-5)
    yield Case(Call(randn(2, 3, 9)), "in training mode", build, training=True, tolerance=3e-5)
    yield Case(Call(randn(2, 3, 6)), "when eps is given", Call(6, eps=0.5))


def pieces_of_a_vector() -> Iterator[Case]:
    yield Case(Call(tensor([1.5, 6.0]), tensor([0.25, 0.0]), tensor([2, 1])))
    yield Case(Call(tensor([3.0]), tensor([2.0]), tensor([4])), "with a single piece")
    sizes = tensor([3, 9, 2, 5])
    for leading, when in [((), "with four pieces"), ((3,), "on a matrix"), ((2, 3), "on a batch")]:
        means, variances = 2 * randn(*leading, 4) + 1, 0.5 + 3 * torch.rand(*leading, 4)
        yield Case(Call(means, variances, sizes), when, tolerance=1e-4)
    means = tensor([[1000.1, 999.3, 1001.2, 1000.6], [998.7, 999.9, 999.2, 1000.3]])
    far = Call(means, tensor([[0.9, 1.1, 0.7, 1.3], [1.2, 0.6, 0.8, 1.0]]), sizes)
    yield Case(far, "when the means are near 1000", gradients=False, tolerance=2e-3)


EXERCISES = [
    Exercise(gptref.row_variances, row_statistics, properties=ROWS_AND_POSITIONS),
    Exercise(gptref.layer_norm, layer_norm, READY_MADE_NORMS, properties=ROWS_AND_POSITIONS),
    Exercise(
        gptref.LayerNorm,
        layer_norm_module,
        READY_MADE_NORMS,
        ready_made=nn.LayerNorm,
        properties=ROWS_AND_POSITIONS,
    ),
]
CHALLENGE = Exercise(
    pooled_statistics, pieces_of_a_vector, gradients=False, results=("the mean", "the variance")
)

VARIANCE = "row_means(deviations**2)"
DIVISOR = "torch.sqrt(variance + eps)"
BETWEEN = "shares * (means - mean) ** 2"
AFFINE = "normalised * scale + shift"

MISTAKES = [
    KEEPDIM_MISSING.made_by(
        Edit("row_variances", VARIANCE, "(deviations**2).mean(dim=-1)"),
        Edit("row_variances", "x - row_means(x)", "x - x.mean(dim=-1)"),
        Edit("layer_norm", "mean = row_means(x)", "mean = x.mean(dim=-1)"),
    ),
    WHOLE_TENSOR_STATISTIC.made_by(
        Edit("row_variances", "x - row_means(x)", "x - x.mean()"),
        Edit("layer_norm", "mean = row_means(x)", "mean = x.mean()"),
        Edit("layer_norm", "row_variances(x)", "x.var(correction=0)"),
    ),
    SUM_NOT_MEAN.made_by(
        Edit("row_variances", VARIANCE, "(deviations**2).sum(dim=-1, keepdim=True)")
    ),
    WRONG_OPERATION.made_by(
        Edit("layer_norm", "normalised * scale", "normalised / scale"),
        Edit("layer_norm", "normalised * scale", "normalised + scale"),
    ),
    Mistake(
        "variance-n-minus-1",
        "Your variance divides by n - 1, which is the default of torch's `var` and `std`. "
        "Layer norm divides by n.",
        Edit("row_variances", VARIANCE, "x.var(dim=-1, keepdim=True)"),
    ),
    Mistake(
        "variance-not-centred",
        "Your variance is the mean of the squares of x itself. Subtract the mean before squaring.",
        Edit("row_variances", "x - row_means(x)", "x"),
    ),
    Mistake(
        "deviations-not-squared",
        "The deviations from the mean are not squared one by one before they are averaged.",
        Edit("row_variances", "deviations**2", "deviations.abs()"),
    ),
    Mistake(
        "std-for-variance",
        "You have the standard deviation where the variance belongs: one square root too many.",
        Edit("row_variances", VARIANCE, f"{VARIANCE}.sqrt()"),
    ),
    Mistake(
        "root-missing",
        "No square root is taken of the variance. (Note that `** 1 / 2` only halves.)",
        Edit("layer_norm", "torch.sqrt(", "("),
        Edit("layer_norm", DIVISOR, "((variance + eps) ** 1 / 2)"),
    ),
    Mistake(
        "eps-outside-root",
        "You add eps after the square root. It goes under the root, with the variance.",
        Edit("layer_norm", DIVISOR, "(torch.sqrt(variance) + eps)"),
    ),
    Mistake(
        "eps-ignored",
        "eps is never added to the variance, so a vector with little or no variance blows up.",
        Edit("layer_norm", "variance + eps", "variance"),
        Edit("layer_norm", "variance + eps", "variance.clamp(min=eps)"),
        Edit("layer_norm", DIVISOR, "torch.sqrt(variance) + eps"),
    ),
    Mistake(
        "eps-not-passed",
        "Your result is the one for an eps of 1e-5, whatever eps is given. "
        "Follow it from the arguments, and pass it on at each step.",
        Edit("layer_norm", "variance + eps", "variance + 1e-5"),
    ),
    Mistake(
        "eps-wrong-value",
        "A number of your own, about {fit:.0e}, stands where eps should, or is its default.",
        Edit("layer_norm", "variance + eps", "variance + FIT", fit=1e-5),
        Edit("layer_norm", "+ eps", "+ (FIT if eps == 1e-5 else eps)", fit=1e-5),
    ),
    Mistake(
        "mean-not-subtracted",
        "You divide x by its standard deviation without first subtracting its mean.",
        Edit("layer_norm", "(x - mean)", "x"),
    ),
    Mistake(
        "brackets-missing",
        "Only the mean is divided by the standard deviation. Division binds tighter than "
        "subtraction, so check your brackets.",
        Edit("layer_norm", "(x - mean)", "x - mean"),
    ),
    Mistake(
        "scale-shift-swapped",
        "scale and shift have changed places: you multiply by shift and add scale.",
        Edit("layer_norm", AFFINE, "normalised * shift + scale"),
    ),
    Mistake(
        "shift-before-scale",
        "You add the shift and then multiply by the scale. The scale comes first.",
        Edit("layer_norm", AFFINE, "(normalised + shift) * scale"),
    ),
    SCALE_UNUSED.made_by(Edit("layer_norm", "normalised * scale", "normalised")),
    Mistake("shift-unused", "`shift` is never added.", Edit("layer_norm", " + shift", "")),
    Mistake("shift-subtracted", "You subtract `shift`.", Edit("layer_norm", "+ shift", "- shift")),
    Mistake(
        "normalised-unused",
        "The scale and shift are applied to x itself, and not to the normalised vector.",
        Edit("layer_norm", "return normalised", "return x"),
    ),
    Mistake(
        "piece-sizes-ignored",
        "In one of your averages every piece counts the same. A longer piece holds more of the "
        "vector's numbers, and must count for more.",
        Edit("pooled_statistics", "sizes / sizes.sum()", "1 / len(sizes)"),
        Edit("pooled_statistics", "(shares * variances).sum", "variances.mean"),
        Edit("pooled_statistics", f"({BETWEEN}).sum", "((means - mean) ** 2).mean"),
    ),
    Mistake(
        "spread-between-missing",
        "You average the pieces' variances and stop there. Each is measured from its own piece's "
        "mean, and those means differ from the whole mean too.",
        Edit("pooled_statistics", "within + between", "within"),
    ),
    Mistake(
        "spread-within-missing",
        "You have the variance of the pieces' means, but not the variance inside each piece.",
        Edit("pooled_statistics", "within + between", "between"),
    ),
    Mistake(
        "variance-lost-to-rounding",
        "Your formula is right on paper, but it subtracts one huge square from another, and "
        "rounding eats the difference. Subtract first, and square afterwards.",
        Edit(
            "pooled_statistics",
            "within + between",
            "(shares * (variances + means**2)).sum(dim=-1, keepdim=True) - mean**2",
        ),
        Edit(
            "pooled_statistics", BETWEEN, "shares * means**2", "+ between", "+ (between - mean**2)"
        ),
    ),
]
