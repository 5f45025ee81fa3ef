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
    Mistake(
        "wrong-operation",
        "You divide the normalised features by `scale`. Layer norm multiplies each one by its "
        "scale. The only thing that it divides by is the standard deviation.",
        Edit("layer_norm", "normalised * scale", "normalised / scale"),
    ),
    Mistake(
        "wrong-operation",
        "You add `scale` to the normalised features. Layer norm multiplies each one by its scale, "
        "and adds only the shift.",
        Edit("layer_norm", "normalised * scale", "normalised + scale"),
    ),
    Mistake(
        "variance-n-minus-1",
        "Your variance divides the total of the squared deviations by D - 1, but layer norm "
        "divides it by D, the number of features. Torch's `var` and `std` divide by D - 1 unless "
        "you give them `correction=0`.",
        Edit("row_variances", VARIANCE, "x.var(dim=-1, keepdim=True)"),
    ),
    Mistake(
        "variance-not-centred",
        "Your variance is made from `x` itself, with no mean subtracted. A variance averages the "
        "squared deviations, and a deviation is how far a feature lies from the mean of its row.",
        Edit("row_variances", "x - row_means(x)", "x"),
    ),
    Mistake(
        "deviations-not-squared",
        "Your variance drops the signs of the deviations, but does not square them. It should be "
        "the mean of their squares, so that a deviation of 7 counts as 49.",
        Edit("row_variances", "deviations**2", "deviations.abs()"),
    ),
    Mistake(
        "variance-always-zero",
        "Your variance comes out as 0 for every row. The deviations from the mean always add up "
        "to 0, so each one must be squared before they are averaged. Check the order of those two "
        "steps, and remember that `* 2` only doubles a number, while `** 2` squares it.",
        Edit("row_variances", VARIANCE, "row_means(deviations) ** 2"),
    ),
    Mistake(
        "std-for-variance",
        "You have the standard deviation where the variance is needed, so there is one square "
        "root too many. The variance is the mean of the squared deviations. Torch's `std` has "
        "already taken the root of that.",
        Edit("row_variances", VARIANCE, f"{VARIANCE}.sqrt()"),
    ),
    Mistake(
        "root-missing",
        "You divide the deviations by the variance, and not by its square root. The variance is "
        "made of squares, so dividing by it does not bring a vector to the standard size. Check "
        "that you take the root.",
        Edit("layer_norm", "torch.sqrt(", "("),
    ),
    Mistake(
        "root-missing",
        "You divide the deviations by half the variance, and not by its square root. That happens "
        "if you multiply by 0.5 with a single `*`, or if you write `** 1 / 2`, where Python works "
        "out the power first and then halves it.",
        Edit("layer_norm", DIVISOR, "((variance + eps) ** 1 / 2)"),
    ),
    Mistake(
        "std-multiplied",
        "You multiply the deviations by the standard deviation, so a vector with large numbers "
        "gets even larger. Normalising divides by it, which brings every vector to the same size.",
        Edit("layer_norm", f"/ {DIVISOR}", f"* {DIVISOR}"),
    ),
    Mistake(
        "eps-outside-root",
        "You add `eps` after taking the square root, but it belongs under the root, with the "
        "variance. The two ways agree on ordinary vectors, and differ a lot when the variance is "
        "tiny.",
        Edit("layer_norm", DIVISOR, "(torch.sqrt(variance) + eps)"),
    ),
    Mistake(
        "eps-ignored",
        "`eps` has no effect on your result, so a vector whose numbers are all equal makes you "
        "divide 0 by 0. Layer norm prevents that by adding `eps` to the variance, before it takes "
        "the square root.",
        Edit("layer_norm", "variance + eps", "variance"),
    ),
    Mistake(
        "eps-ignored",
        "You use `eps` as a lower limit for the variance. That does avoid dividing by 0, but it "
        "gives other numbers than GPT-2's. Layer norm adds `eps` to every variance, whether it is "
        "small or not.",
        Edit("layer_norm", "variance + eps", "variance.clamp(min=eps)"),
    ),
    Mistake(
        "eps-ignored",
        "You add `eps` after the division, where it cannot stop you from dividing by 0. It belongs "
        "under the square root, with the variance. If you wrote that as one expression, check its "
        "brackets.",
        Edit("layer_norm", DIVISOR, "torch.sqrt(variance) + eps"),
    ),
    Mistake(
        "eps-not-passed",
        "Your code acts as if eps were always 1e-5, even when the caller chooses another value. "
        "Follow the argument `eps` to the place where it is added to the variance. A function that "
        "is not handed it uses its own default, with no error.",
        Edit("layer_norm", "variance + eps", "variance + 1e-5"),
    ),
    Mistake(
        "eps-wrong-value",
        "Your code acts as if eps were about {fit:.0e}, which is not the value that the caller "
        "gave. Use the argument `eps` just as it is, and not a number of your own.",
        Edit("layer_norm", "variance + eps", "variance + FIT", fit=1e-5),
    ),
    Mistake(
        "eps-wrong-value",
        "When the caller gives no `eps`, your code acts as if it were about {fit:.0e}. The default "
        "should be 1e-5. Compare your `def` line with the one that the exercise gave you.",
        Edit("layer_norm", "+ eps", "+ (FIT if eps == 1e-5 else eps)", fit=1e-5),
    ),
    Mistake(
        "mean-not-subtracted",
        "You normalise `x` without taking its mean away, so the vector is not centred on 0. The "
        "mean has to be subtracted from each feature first.",
        Edit("layer_norm", "(x - mean)", "x"),
    ),
    Mistake(
        "brackets-missing",
        "Your division acts only on the mean, which is then subtracted from `x`. Python divides "
        "before it subtracts, so the top of a fraction needs brackets around it.",
        Edit("layer_norm", "(x - mean)", "x - mean"),
    ),
    Mistake(
        "scale-shift-swapped",
        "You multiply by `shift` and add `scale`, so the two have changed places. Check how you "
        "use them, and their order in any call that passes them on.",
        Edit("layer_norm", AFFINE, "normalised * shift + scale"),
    ),
    Mistake(
        "shift-before-scale",
        "You add `shift` first and multiply by `scale` afterwards, so the shift gets scaled too. "
        "Layer norm multiplies by the scale first, and adds the shift last.",
        Edit("layer_norm", AFFINE, "(normalised + shift) * scale"),
    ),
    SCALE_UNUSED.made_by(Edit("layer_norm", "normalised * scale", "normalised")),
    Mistake(
        "shift-unused",
        "`shift` has not been added to your result. Adding the shift is the last step of layer "
        "norm. Check that the sum is part of what you return.",
        Edit("layer_norm", " + shift", ""),
    ),
    Mistake(
        "shift-subtracted",
        "You subtract `shift` from the scaled features, but layer norm adds it. Check the sign of "
        "your last step.",
        Edit("layer_norm", "+ shift", "- shift"),
    ),
    Mistake(
        "normalised-unused",
        "Your result is made from `x` itself, as if it had not been normalised. Each vector must "
        "first be normalised with its own mean and its own variance. Check which mean and variance "
        "you use, and which tensor you multiply by `scale`.",
        Edit("layer_norm", "return normalised", "return x"),
    ),
    Mistake(
        "piece-sizes-ignored",
        "In at least one of your averages, every piece counts the same. A longer piece holds more "
        "of the vector's numbers, so it must count for more. Check that `sizes` plays a part in "
        "the mean, and in every part of the variance.",
        Edit("pooled_statistics", "sizes / sizes.sum()", "1 / len(sizes)"),
        Edit("pooled_statistics", "(shares * variances).sum", "variances.mean"),
        Edit("pooled_statistics", f"({BETWEEN}).sum", "((means - mean) ** 2).mean"),
    ),
    Mistake(
        "spread-between-missing",
        "Your variance uses only the pieces' own variances, and that is not enough. Each of those "
        "is measured from its own piece's mean, and those means lie away from the whole mean. Try "
        "the pieces (0, 0) and (10, 10): each has variance 0, but the whole has variance 25.",
        Edit("pooled_statistics", "within + between", "within"),
    ),
    Mistake(
        "spread-within-missing",
        "Your variance measures only how far the pieces' means lie from the whole mean. The "
        "numbers inside each piece are spread out too, and `variances` says by how much. With a "
        "single piece, your result should be that piece's own variance.",
        Edit("pooled_statistics", "within + between", "between"),
    ),
    Mistake(
        "variance-lost-to-rounding",
        "Your variance loses its digits when the means are near 1000. That happens when one huge "
        "square is subtracted from another, because a `float32` keeps only about seven digits. "
        "Subtract first, and square afterwards.",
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

DEVIATIONS = "Step 2: measure the deviations"
SCALE_AND_SHIFT = "Scale and shift"
AS_A_MODULE = "A module that owns its scale and shift"
DIVIDING = "Step 3: divide by the standard deviation"
IN_TORCH = "The same steps in symbols, and in torch"
EVERY_TOKEN = "Every token at once"
EPS = "Eps: never divide by zero"
NO_MIXING = "It does not mix the tokens"

PASSAGES: dict[str, str] = {
    "row_variances": DEVIATIONS,
    "layer_norm": SCALE_AND_SHIFT,
    "LayerNorm": AS_A_MODULE,
    "pooled_statistics": "Challenge: `pooled_statistics` (optional, 20 minutes)",
    "variance-not-centred": DEVIATIONS,
    "deviations-not-squared": DEVIATIONS,
    "variance-always-zero": DEVIATIONS,
    "std-for-variance": DEVIATIONS,
    "sum-not-mean": DEVIATIONS,
    "root-missing": DEVIATIONS,
    "scale-shift-swapped": SCALE_AND_SHIFT,
    "shift-before-scale": SCALE_AND_SHIFT,
    "scale-unused": SCALE_AND_SHIFT,
    "shift-unused": SCALE_AND_SHIFT,
    "shift-subtracted": SCALE_AND_SHIFT,
    "mean-not-subtracted": "Step 1: subtract the mean",
    "std-multiplied": DIVIDING,
    "normalised-unused": DIVIDING,
    "variance-n-minus-1": IN_TORCH,
    "brackets-missing": IN_TORCH,
    "tensor-as-number": IN_TORCH,
    "keepdim-missing": EVERY_TOKEN,
    "whole-tensor-statistic": EVERY_TOKEN,
    "wrong-axis": EVERY_TOKEN,
    "eps-outside-root": EPS,
    "eps-ignored": EPS,
    "eps-not-passed": EPS,
    "eps-wrong-value": EPS,
    "batch-rows-mix": NO_MIXING,
    "positions-mix": NO_MIXING,
    "LayerNorm eps-not-passed": AS_A_MODULE,
}
