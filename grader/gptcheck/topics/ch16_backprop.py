"""Chapter 16: backpropagation."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, randint, randn, tensor

import gptref
from gptcheck.judging.calling import run
from gptcheck.judging.cases import Call, Case, Trial, on_slices
from gptcheck.judging.comparing import difference
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, finding
from gptcheck.mistakes import Edit, Mistake
from gptref.challenges import ch16

AUTOGRAD = frozenset(
    {"backward", "grad", "gelu_backward", "native_layer_norm_backward", "embedding_dense_backward"}
)
BY_HAND = finding(
    "uses-builtin",
    "Your answer gets its gradients from autograd, or from one of torch's own backward functions.",
    "The exercise is to work them out yourself, with ordinary tensor operations.",
)


class Formula:
    """A function that a message can show."""

    def __init__(self, text: str, function: Callable[[Tensor], Tensor]) -> None:
        self.text, self.function = text, function

    def __call__(self, x: Tensor) -> Tensor:
        return self.function(x)

    def __repr__(self) -> str:
        return f"lambda x: {self.text}"

    def __deepcopy__(self, memo: Any) -> "Formula":
        return self


def numerical_gradient() -> Iterator[Case]:
    cubes = Formula("(x**3).sum()", lambda x: (x**3).sum())
    product = Formula("x.prod()", lambda x: x.prod())
    lengths = Formula("x.norm(dim=1).sum()", lambda x: x.norm(dim=1).sum())
    # With a large h, each way of taking differences gives numbers of its own.
    yield Case(Call(cubes, tensor([1.0, -2.0]).double(), 0.25))
    yield Case(Call(product, tensor([2.0, 3.0, 5.0]).double(), 0.25), "when the numbers interact")
    yield Case(Call(lengths, randn(2, 3).double() + 2, 0.25), "on a matrix")
    yield Case(Call(cubes, randn(2, 3, 4).double()), "with the default h", tolerance=1e-7)


def tiny_backward() -> Iterator[Case]:
    for numbers in ([2.0, 0.3, -1.5, 0.5], [-0.7, 1.2, 0.4, 2.0], [0.6, -0.9, 3.0, 1.1]):
        yield Case(Call(*map(tensor, numbers)))


def linear_backward() -> Iterator[Case]:
    weight = tensor([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    yield Case(Call(tensor([[[1.0, -2.0, 0.5]]]), tensor([[[2.0, 3.0]]]), weight))
    yield Case(Call(randn(1, 4, 3), randn(1, 4, 2), randn(3, 2)), "with several tokens")
    yield Case(
        Call(randn(2, 3, 5), randn(2, 3, 4), randn(5, 4)), "with more than one text in the batch"
    )
    yield Case(Call(randn(2, 3, 4), randn(2, 3, 4), randn(4, 4)), "when the weight is square")
    yield on_slices(Call(randn(2, 3, 5), randn(2, 3, 4), randn(5, 4)))


def gelu_backward() -> Iterator[Case]:
    yield Case(Call(tensor([1.0, 2.0, -3.0]), tensor([-1.0, 0.5, 2.0])), tolerance=3e-5)
    yield Case(Call(randn(2, 3, 5), 2 * randn(2, 3, 5)), "on a batch", tolerance=3e-5)
    far = Call(tensor([1.0, 2.0, 3.0]), tensor([-30.0, 0.0, 30.0]))
    yield Case(far, "at zero, and far from it", tolerance=3e-5)


def loss_backward() -> Iterator[Case]:
    yield Case(Call(tensor([[[1.0, 0.0, 3.0], [2.0, 4.0, 0.5]]]), tensor([[2, 0]])))
    yield Case(Call(2 * randn(2, 3, 5), randint(5, (2, 3))), "with more than one text in the batch")
    yield Case(
        Call(2 * randn(3, 4, 6), randint(2, (3, 4))), "when the highest ids are never targets"
    )
    large = Call(tensor([[[1000.0, 1001.0, 999.0], [-1000.0, -999.0, -1001.0]]]), tensor([[0, 2]]))
    yield Case(large, "on large logits", tolerance=1e-3)
    yield on_slices(Call(2 * randn(2, 3, 5), randint(5, (2, 3))))


def layer_norm_backward() -> Iterator[Case]:
    def drawn(*shape: int) -> tuple[Tensor, Tensor, Tensor]:
        return randn(shape), 2 * randn(shape) + torch.arange(shape[-1]), 1 + randn(shape[-1])

    rows = tensor([[[1.0, -2.0, 0.5, 3.0]]]), tensor([[[1.0, 2.0, 3.0, 7.0]]])
    yield Case(Call(*rows, tensor([1.0, 2.0, 0.5, -1.0])), tolerance=1e-4)
    yield Case(Call(*drawn(1, 3, 5)), "with several tokens", tolerance=1e-4)
    yield Case(Call(*drawn(2, 3, 6)), "with more than one text in the batch", tolerance=1e-4)
    yield Case(Call(*drawn(2, 3, 6), 0.5), "when eps is large", tolerance=1e-4)


def attention_backward() -> Iterator[Case]:
    def call(*leading: int, tq: int, tk: int, dk: int, dv: int, masked: bool = False) -> Call:
        q, k, v = randn(*leading, tq, dk), randn(*leading, tk, dk), randn(*leading, tk, dv)
        _, weights = gptref.attention(q, k, v, gptref.causal_mask(tq) if masked else None)
        return Call(randn(*leading, tq, dv), q, k, v, weights)

    yield Case(call(tq=2, tk=3, dk=5, dv=4), tolerance=1e-4)
    yield Case(call(tq=4, tk=4, dk=3, dv=3), "when Tq equals Tk", tolerance=1e-4)
    yield Case(call(tq=4, tk=4, dk=3, dv=2, masked=True), "under a mask", tolerance=1e-4)
    yield Case(call(2, 3, tq=4, tk=5, dk=6, dv=7), "with leading dimensions", tolerance=1e-4)
    yield on_slices(call(2, 3, tq=4, tk=5, dk=6, dv=7), tolerance=1e-4)


def embedding_backward() -> Iterator[Case]:
    yield Case(Call(tensor([[[1.0, 2.0], [3.0, 4.0]]]), tensor([[2, 1]]), 4))
    yield Case(Call(randn(1, 4, 3), tensor([[2, 0, 2, 2]]), 5), "when an id occurs again")
    yield Case(Call(randn(2, 5, 3), randint(4, (2, 5)), 7), "with more than one text in the batch")


def _slopes(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    if not trial.actual.value.any():
        text = (
            "Every slope that you return is 0. Check that `f` is given two different tensors for "
            "each slope: `a = x` does not copy `x`, so a change to one name shows in the other "
            "too. Then check that each slope is stored in the tensor that you return."
        )
        yield finding("nudges-cancel", text)


def _rows_of_the_loss(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    grad, (logits, targets) = trial.actual.value, trial.case.call.args
    taken_off = logits.softmax(dim=-1) - grad * targets.numel()
    if not difference(taken_off, taken_off.round(), 1e-3):
        yield finding(
            "target-term",
            "The part of your gradient that comes from the targets is wrong. At each position, "
            "only that position's own target gets the extra term. Print your result for a text of "
            "two positions, and see which entries are negative.",
        )


def _needs_a_matrix(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """Find a `grad_weight` that is right for one matrix of tokens, and breaks on a batch."""
    grad_y, x, weight = trial.case.call.args
    if trial.case.sliced:
        return
    if not trial.actual.error:
        # A gradient for each text does allow for the batch. It only lacks a sum.
        sensible_shapes = (weight.shape, (len(x), *weight.shape))
        grad_weight = _grad_weight(trial.actual.value)
        if grad_weight is None or grad_weight.shape in sensible_shapes:
            return
    as_rows = replace(trial.case, call=Call(grad_y.flatten(0, 1), x.flatten(0, 1), weight))
    from_rows = _grad_weight(run(exercise, trial.subject, as_rows).value)
    if not difference(from_rows, trial.expected.value[1], trial.case.tolerance):
        yield finding(
            "batch-dimensions-ignored",
            "Your code finds the right `grad_weight` when `x` is a single matrix, with a row for "
            "each token. But here `x` and `grad_y` have three dimensions, starting with B and T, "
            "and your code does not allow for that. (`.T`, for example, reverses all three.) The "
            "weight's gradient must add over every token of every text, so think about how to put "
            "them all in the rows of one matrix.",
        )


def _grad_weight(result: Any) -> Tensor | None:
    is_triple = isinstance(result, tuple | list) and len(result) == 3
    return result[1] if is_triple and isinstance(result[1], Tensor) else None


def _by_hand(reference: Callable, cases: Callable, results: str = "", **probes: Any) -> Exercise:
    names = tuple(results.split())
    return Exercise(reference, cases, AUTOGRAD, BY_HAND, gradients=False, results=names, **probes)


EXERCISES = [
    _by_hand(gptref.numerical_gradient, numerical_gradient, invariants=_slopes),
    _by_hand(gptref.tiny_backward, tiny_backward, "grad_x grad_w grad_v"),
    _by_hand(
        gptref.linear_backward,
        linear_backward,
        "grad_x grad_weight grad_bias",
        trace=_needs_a_matrix,
    ),
    _by_hand(gptref.gelu_backward, gelu_backward),
    _by_hand(gptref.loss_backward, loss_backward, invariants=_rows_of_the_loss),
    _by_hand(gptref.layer_norm_backward, layer_norm_backward, "grad_x grad_scale grad_shift"),
    _by_hand(gptref.attention_backward, attention_backward, "grad_q grad_k grad_v"),
]
CHALLENGE = _by_hand(ch16.embedding_backward, embedding_backward)

NUDGED, TINY, LINEAR, GELU = (
    "numerical_gradient",
    "tiny_backward",
    "linear_backward",
    "gelu_backward",
)
LOSS, NORM, ATTENTION = "loss_backward", "layer_norm_backward", "attention_backward"
TABLE = "embedding_backward"
CENTRAL = "(f(x + nudge) - f(x - nudge)) / (2 * h)"
TINY_RESULTS = "grad_y + grad_z * w, grad_z * x, grad_y * h"
NORM_SUMS = "(grad_y * n).sum(dim=(0, 1)), grad_y.sum(dim=(0, 1))"
SOFTMAX_RULE = "weights * (grad_weights - average)"

MISTAKES = [
    Mistake(
        "difference-one-sided",
        "Your slopes compare `f` at a moved point with `f` at `x` itself, which is a one-sided "
        "difference. A central difference takes a step to each side of `x`, and is far more "
        "accurate. If you did write both steps, check that the second does not just undo the "
        "first. An entry that you take from a tensor is not a copy, and changes when the tensor "
        "does.",
        Edit(NUDGED, CENTRAL, "(f(x + nudge) - f(x)) / h"),
        Edit(NUDGED, CENTRAL, "(f(x) - f(x - nudge)) / h"),
        Edit(NUDGED, CENTRAL, "(f(x + nudge) - f(x)) / (2 * h)"),
        Edit(NUDGED, CENTRAL, "(f(x) - f(x - nudge)) / (2 * h)"),
    ),
    Mistake(
        "difference-divisor",
        "You divide the change in `f` by the wrong number. Ask yourself how far apart your two "
        "points are. If you wrote something like `a / b * c`, Python reads that as `(a / b) * c`.",
        Edit(NUDGED, "(2 * h)", "h"),
        Edit(NUDGED, "(2 * h)", "2 * h"),
        Edit(NUDGED, "(2 * h)", "2"),
    ),
    Mistake(
        "nudges-pile-up",
        "When you measure the slope for one number of `x`, other numbers have been moved too. A "
        "partial derivative changes one number, and holds all the others still. Check that each "
        "step touches a single number, and that nothing is left over from the steps before it.",
        Edit(NUDGED, "nudge[i] = h", "nudge[: i + 1] = h"),
        Edit(NUDGED, "nudge[i] = h", "nudge[:] = h"),
        Edit(NUDGED, "nudge[i] = h", "nudge.view(x.shape)[i * len(x) // x.numel()] = h"),
        Edit(NUDGED, "slopes.reshape(x.shape)", "(f(x + h) - f(x - h)) / (2 * h)"),
        Edit(NUDGED, CENTRAL, f"{CENTRAL}; x = x - nudge"),
        Edit(NUDGED, CENTRAL, f"{CENTRAL}; x = x + nudge"),
    ),
    Mistake(
        "nudge-ignored",
        "Your step is always 1e-5, whatever `h` is passed in. The caller chooses the size of the "
        "step, so use the argument `h` throughout.",
        Edit(NUDGED, "nudge[i] = h", "nudge[i] = h = 1e-5"),
    ),
    Mistake(
        "path-forgotten",
        "Your `grad_x` counts only one of the two paths from `x` to the loss. `x` is used once to "
        "make `z`, and once more along the shortcut to `y`. When a value is used in several "
        "places, its gradient is the sum of what comes back from each.",
        Edit(TINY, "grad_y + grad_z * w", "grad_z * w"),
        Edit(TINY, "grad_y + grad_z * w", "grad_y"),
    ),
    Mistake(
        "paths-multiplied",
        "Your `grad_x` is the product of what comes back along the two paths from `x`. Slopes "
        "multiply along a single path, but where separate paths meet, their gradients add.",
        Edit(TINY, "grad_y + grad_z * w", "grad_y * grad_z * w"),
    ),
    Mistake(
        "incoming-gradient-missing",
        "At one step you use the local derivative by itself, and leave out the gradient that "
        "arrives from the later steps. By the chain rule, the gradient of a step's input is the "
        "gradient of its output times the local derivative. Check that every term of your result "
        "includes the gradient that arrives.",
        Edit(TINY, "grad_y + grad_z", "1 + grad_z"),
        Edit(TINY, "grad_h * (1 - h**2)", "1 - h**2"),
        Edit(TINY, "grad_y * v", "v"),
        Edit(TINY, "grad_y * h", "h"),
        Edit(GELU, "grad_y * slope", "slope"),
        Edit(NORM, "(grad_y * n).sum", "n.sum"),
    ),
    Mistake(
        "square-slope",
        "A factor of 2 is missing from all your gradients. They all start from the slope of the "
        "loss for `y`, so look at that first step. What is the local derivative of a square?",
        Edit(TINY, "2 * (y - target)", "y - target"),
    ),
    Mistake(
        "square-slope",
        "All your gradients have an extra factor of -1 in them. They all start from the slope of "
        "the loss for `y`, so look at that first step. If `y` is above the target, does raising "
        "`y` make the loss larger or smaller?",
        Edit(TINY, "2 * (y - target)", "2 * (target - y)"),
    ),
    Mistake(
        "tanh-slope",
        "The step back through tanh uses the wrong local derivative, or none. The chapter finds "
        "the slope of tanh from tanh's own output, and not from its input. Compare your formula "
        "with the chapter's, and check which value you put into it.",
        Edit(TINY, "(1 - h**2)", "(1 - (w * x) ** 2)"),
        Edit(TINY, "(1 - h**2)", "(1 - torch.tanh(h) ** 2)"),
        Edit(TINY, "(1 - h**2)", "(1 - h)"),
        Edit(TINY, "(1 - h**2)", "h * (1 - h)"),
        Edit(TINY, " * (1 - h**2)", ""),
        Edit(GELU, "(1 - t**2)", "(1 - t)"),
        Edit(GELU, "(1 - t**2)", "(1 + t**2)"),
        Edit(GELU, "(1 - t**2)", "(1 - torch.tanh(x) ** 2)"),
    ),
    Mistake(
        "product-factor",
        "In going back through a product, you multiply by the wrong factor, or leave the factor "
        "out. The local derivative of a product for one of its factors is the other factor. Check "
        "each gradient that comes back through `w * x` or `v * h`.",
        Edit(TINY, "grad_z * w, grad_z * x", "grad_z * x, grad_z * w"),
        Edit(TINY, "grad_z * w,", "grad_z,"),
        Edit(TINY, "grad_y * v", "grad_y"),
        Edit(TINY, "grad_y * h", "grad_y * v"),
    ),
    Mistake(
        "results-swapped",
        "You return your gradients in the wrong order. Compare your `return` with the first line "
        "of the docstring.",
        Edit(TINY, TINY_RESULTS, "grad_z * x, grad_y * h, grad_y + grad_z * w"),
        Edit(NORM, NORM_SUMS, "grad_y.sum(dim=(0, 1)), (grad_y * n).sum(dim=(0, 1))"),
    ),
    Mistake(
        "gradient-averaged",
        "You average a parameter's gradient over the tokens or the texts. Every token uses the "
        "same parameter, and the gradients from several uses add. The division for the loss's "
        "mean is already in `grad_y`, so do not divide again.",
        Edit(LINEAR, "grad_rows.sum(dim=0)", "grad_rows.mean(dim=0)"),
        Edit(LINEAR, "@ rows", "@ rows / len(rows)"),
        Edit(LINEAR, "@ rows", "@ rows / len(x)"),
        Edit(LINEAR, "@ rows", "@ rows / len(rows)", "grad_rows.sum", "grad_rows.mean"),
        Edit(LINEAR, "@ rows", "@ rows / len(x)", "sum(dim=0)", "sum(dim=0) / len(x)"),
        Edit(NORM, ".sum(dim=(0, 1))", ".mean(dim=(0, 1))"),
        Edit(NORM, "grad_y.sum", "grad_y.mean"),
    ),
    Mistake(
        "gradient-not-summed",
        "The gradient of a parameter still has a dimension for the texts or the tokens, but it "
        "must have the same shape as the parameter. Every token of every text uses that "
        "parameter, so their gradients must be added up over both B and T.",
        Edit(LINEAR, "grad_rows.sum(dim=0)", "grad_y.sum(dim=0)"),
        Edit(LINEAR, "grad_rows.sum(dim=0)", "grad_y"),
        Edit(LINEAR, "grad_rows.T @ rows", "grad_y.mT @ x"),
        Edit(NORM, "dim=(0, 1)", "dim=0"),
        Edit(NORM, ".sum(dim=(0, 1))", ""),
    ),
    Mistake(
        "summed-before-product",
        "Your `grad_weight` adds over the tokens or the texts before it multiplies. That pairs "
        "one token's gradient with other tokens' inputs, which had no part in its output. Each "
        "token's gradient must be multiplied by that token's own input, and only the products are "
        "added.",
        Edit(LINEAR, "grad_rows.T @ rows", "grad_rows.sum(dim=0).outer(rows.sum(dim=0))"),
        Edit(LINEAR, "grad_rows.T @ rows", "grad_y.sum(dim=1).T @ x.sum(dim=1)"),
        Edit(LINEAR, "grad_rows.T @ rows", "grad_y.sum(dim=0).T @ x.sum(dim=0)"),
    ),
    Mistake(
        "gradient-transposed",
        "Your `grad_weight` is transposed. A gradient has the same shape as the tensor that it "
        "belongs to, and the weight has shape (out, in). Check the order of the factors in your "
        "product.",
        Edit(LINEAR, "grad_rows.T @ rows", "rows.T @ grad_rows"),
    ),
    Mistake(
        "batch-dimensions-ignored",
        "Your product for `grad_weight` does not suit a batch of shape (B, T, out). If you use "
        "`.T`, it reverses all the dimensions of a tensor. The weight's gradient must add over "
        "both B and T. Think about how to put all the tokens in the rows of one matrix first.",
        Edit(LINEAR, "grad_rows.T @ rows", "(grad_y.T @ x).sum(dim=0)"),
    ),
    Mistake(
        "reshape-for-transpose",
        "The numbers that go into your `grad_weight` are mixed up, as happens when `reshape` or "
        "`view` is used to swap two dimensions. Those keep the numbers in their old order, and "
        "only cut them into new rows. To turn columns into rows, you need a transpose.",
        Edit(LINEAR, "grad_rows.T", "grad_rows.reshape(len(weight), -1)"),
    ),
    Mistake(
        "product-rule-term-missing",
        "Your slope of GELU has only one of its two terms. GELU uses `x` twice: once as a factor, "
        "and once to make the gate. Each use is a path from `x` to the output, and the gradients "
        "of the two paths add.",
        Edit(GELU, " + 0.5 * x * (1 - t**2) * inner_slope", ""),
        Edit(GELU, "0.5 * (1 + t) + ", ""),
    ),
    Mistake(
        "inner-slope",
        "The slope of u, the value that goes into tanh, is wrong or missing in your result. Work "
        "it out again, one term of u at a time. Check what the cube turns into, and remember that "
        "a constant in front of a bracket multiplies the slope of everything inside it.",
        Edit(GELU, " * inner_slope", ""),
        Edit(GELU, "3 * 0.044715", "0.044715"),
        Edit(GELU, "0.044715 * x**2", "0.044715 * x**3"),
        Edit(GELU, "c * (1 + 3 * 0.044715 * x**2)", "1 + 3 * 0.044715 * x**2"),
        Edit(GELU, "c * (1 + 3 * 0.044715 * x**2)", "c + 3 * 0.044715 * x**2"),
        Edit(GELU, "c * (1 + 3 * 0.044715 * x**2)", "c"),
    ),
    Mistake(
        "exact-gelu-slope",
        "You compute the slope of the exact GELU. The docstring asks for GPT-2's tanh form, whose "
        "slope is slightly different. Start from the formula of your own `gelu`.",
        Edit(
            GELU,
            "grad_y * slope",
            "grad_y * (0.5 * (1 + (x / 2**0.5).erf()) + 0.5 * c * x * (-(x**2) / 2).exp())",
        ),
    ),
    Mistake(
        "mean-forgotten",
        "Your gradient is not divided by the number of positions. The loss is a mean over all the "
        "positions of all the texts, so each position has only its share of the effect. Check "
        "whether you divide, and what exactly you count.",
        Edit(LOSS, " / targets.numel()", ""),
        Edit(LOSS, "targets.numel()", "len(targets)"),
        Edit(LOSS, "targets.numel()", "targets.shape[1]"),
        Edit(LOSS, "targets.numel()", "logits.numel()"),
    ),
    Mistake(
        "gradient-sign",
        "Your gradient has an extra factor of -1 in it. Raising the target's logit lowers the "
        "loss, so the target's entry must be negative, and all the others positive. Check the "
        "order of your subtraction.",
        Edit(LOSS, "probs - one_hot", "one_hot - probs"),
    ),
    Mistake(
        "other-logits-ignored",
        "Your gradient is 0 for every logit except the target's. But every logit is part of "
        "softmax's total, so raising any other logit takes probability from the target, and "
        "raises the loss. Each of those logits needs a gradient too.",
        Edit(LOSS, "probs - one_hot", "(probs - 1) * one_hot"),
        Edit(LOSS, "probs - one_hot", "-one_hot / probs"),
    ),
    Mistake(
        "target-term",
        "Your gradient treats the target's logit just like all the others, so it does not depend "
        "on `targets`. The loss uses the target's logit a second time, which gives that one entry "
        "an extra term at each position. Check how `targets` enters your result.",
        Edit(LOSS, "probs - one_hot", "probs - 1"),
        Edit(LOSS, "(probs - one_hot)", "probs"),
    ),
    Mistake(
        "one-hot-too-narrow",
        "Your one-hot vectors are shorter than the vocabulary. Their length cannot be found from "
        "the largest target, because the highest ids may never be targets. If you use "
        "`F.one_hot`, that is what it does unless you pass the size of the vocabulary as its "
        "second argument.",
        Edit(LOSS, "probs - one_hot", "probs - torch.nn.functional.one_hot(targets)"),
    ),
    Mistake(
        "softmax-missing",
        "Your gradient is built from the logits themselves, or from the log-probabilities. The "
        "slope of the loss for a logit depends on that token's probability, so turn the logits "
        "into probabilities first.",
        Edit(LOSS, "softmax(logits, dim=-1)", "logits"),
        Edit(LOSS, "softmax(logits, dim=-1)", "logits.log_softmax(dim=-1)"),
    ),
    Mistake(
        "norm-statistics-fixed",
        "Your `grad_x` counts only the direct path from `x`, as if the mean and the divisor were "
        "constants. Both are computed from `x`, so each is another path to the loss. The "
        "gradients of all three paths must be added.",
        Edit(NORM, " - row_means(grad_n) - n * row_means(grad_n * n)", ""),
    ),
    Mistake(
        "norm-statistics-fixed",
        "Your `grad_x` leaves out the path through the mean. Raising one feature raises the mean, "
        "and that lowers every normalised feature. This path needs a term of its own.",
        Edit(NORM, " - row_means(grad_n) -", " -"),
    ),
    Mistake(
        "norm-statistics-fixed",
        "Your `grad_x` leaves out the path through the divisor. The divisor is computed from `x`, "
        "so changing one feature changes every normalised feature. This path needs a term of its "
        "own.",
        Edit(NORM, " - n * row_means(grad_n * n)", ""),
    ),
    Mistake(
        "norm-scale-skipped",
        "Your `grad_x` does not depend on `scale`. The last step of layer norm multiplies by "
        "`scale`, so the gradient must go back through that product before it goes back through "
        "the normalising.",
        Edit(NORM, "grad_y * scale", "grad_y"),
    ),
    Mistake(
        "norm-scale-skipped",
        "Your `grad_x` is multiplied by `scale` at the very end, which is too late. The backward "
        "pass takes the steps in reverse order, and `scale` was applied last. So the gradient "
        "must go back through `scale` before you take any means of it.",
        Edit(
            NORM,
            "grad_y * scale",
            "grad_y",
            ") / spread\n    return",
            ") * scale / spread\n    return",
        ),
    ),
    Mistake(
        "norm-scale-too-early",
        "Your `grad_scale` or `grad_shift` has an extra factor of `scale` in it. These two "
        "parameters act in the last step of layer norm, so their gradients come from `grad_y` "
        "just as it arrives. Only the gradient that goes on towards `x` passes through `scale`.",
        Edit(NORM, "grad_y.sum", "grad_n.sum"),
        Edit(NORM, "(grad_y * n)", "(grad_n * n)"),
    ),
    Mistake(
        "norm-sum-for-mean",
        "In your `grad_x`, the paths through the mean and through the divisor bring D times too "
        "much. The mean and the variance both divide by the number of features, D, so their "
        "slopes do too. Look for sums over the features where the formula has means.",
        Edit(NORM, "row_means(grad_n", "x.shape[-1] * row_means(grad_n"),
    ),
    Mistake(
        "norm-spread-skipped",
        "Your `grad_x` is not divided by the divisor s exactly once. The forward pass divides by "
        "s, the square root of the variance plus eps, so all three paths have that division in "
        "them. Check the last step of your formula.",
        Edit(NORM, "* n)) / spread", "* n))"),
        Edit(NORM, "* n)) / spread", "* n)) / spread**2"),
        Edit(NORM, "* n)) / spread", "* n)) * spread"),
    ),
    Mistake(
        "norm-input-for-normalised",
        "One of your gradients uses the raw input `x` where the formula has the normalised vector "
        "n. In the forward pass, it is n that `scale` multiplies. Compute n again from `x`, and "
        "check each place where you multiply a gradient by `x`.",
        Edit(NORM, "(grad_y * n)", "(grad_y * x)"),
        Edit(NORM, "n * row_means(grad_n * n)", "x * row_means(grad_n * x)"),
    ),
    Mistake(
        "norm-forward-differs",
        "Your variance divides by D - 1, as torch's `var` and `std` do by default. Layer norm's "
        "variance divides by D, and the backward pass must use the same divisor as the forward "
        "pass. Your `row_variances` computes that variance.",
        Edit(NORM, "row_variances(x)", "x.var(dim=-1, keepdim=True)"),
    ),
    Mistake(
        "norm-forward-differs",
        "You add `eps` after taking the square root. Layer norm adds it to the variance, under "
        "the root, and the backward pass must use the same divisor as the forward pass.",
        Edit(NORM, "(x) + eps)", "(x)) + eps"),
    ),
    Mistake(
        "norm-forward-differs",
        "Your result does not use the `eps` that is passed in. The backward pass must use the "
        "same divisor as the forward pass, and that includes this `eps`.",
        Edit(NORM, "+ eps)", "+ 1e-5)"),
    ),
    Mistake(
        "softmax-rule-incomplete",
        "You pass the gradient of the weights straight on to the scores, which skips the step "
        "back through softmax. The weights are the softmax of the scores, so that step needs its "
        "own backward rule.",
        Edit(ATTENTION, SOFTMAX_RULE, "grad_weights"),
    ),
    Mistake(
        "softmax-rule-incomplete",
        "Your step back through softmax treats each weight as if it depended only on its own "
        "score. But a row of weights adds up to 1, so raising one score lowers all the other "
        "weights in its row. Look for the part of the chapter's formula that involves the whole "
        "row.",
        Edit(ATTENTION, SOFTMAX_RULE, "weights * grad_weights"),
        Edit(ATTENTION, SOFTMAX_RULE, "weights * (1 - weights) * grad_weights"),
    ),
    Mistake(
        "softmax-rule-incomplete",
        "In your step back through softmax, the weighted average is not multiplied by the weights. "
        "In the chapter's formula, each weight multiplies the whole difference between its "
        "gradient and that average. Check that multiplication, and any brackets around it.",
        Edit(ATTENTION, SOFTMAX_RULE, "grad_weights - average"),
        Edit(ATTENTION, SOFTMAX_RULE, "weights * grad_weights - average"),
    ),
    Mistake(
        "softmax-rule-average",
        "In your step back through softmax, you subtract the plain mean or sum of a row's "
        "gradients. The formula needs their weighted average, in which each gradient counts as "
        "much as its attention weight.",
        Edit(ATTENTION, "(weights * grad_weights).sum", "grad_weights.mean"),
        Edit(ATTENTION, "(weights * grad_weights).sum", "grad_weights.sum"),
    ),
    Mistake(
        "softmax-rule-average",
        "In your step back through softmax, the weighted average is divided by the number of "
        "keys. A row's weights add up to 1 already, so a weighted average needs no further "
        "division.",
        Edit(ATTENTION, ".sum(dim=-1", ".mean(dim=-1"),
    ),
    Mistake(
        "softmax-rule-average",
        "In your step back through softmax, the weighted average is taken over the queries. "
        "Softmax works on each query's row separately, so the average must be taken over the keys. "
        "The weights have shape (..., Tq, Tk), so check which dimension you add along.",
        Edit(ATTENTION, "dim=-1", "dim=-2"),
    ),
    Mistake(
        "transpose-wrong-axes",
        "Your code does not allow for leading dimensions, such as those for the batch and the "
        "heads. If you use `.T`, it reverses all the dimensions of a tensor. To swap only the "
        "last two, use `transpose(-2, -1)`.",
        Edit(ATTENTION, ".transpose(-2, -1)", ".T"),
    ),
    Mistake(
        "scale-not-passed-back",
        "Your `grad_q` or `grad_k` is not scaled as the scores were. The forward pass divides the "
        "dot products by the square root of dk, the number of features in a query, so the "
        "backward pass must go through that same division. Check that it reaches both gradients, "
        "exactly once.",
        Edit(ATTENTION, " / math.sqrt(q.shape[-1])", ""),
        Edit(ATTENTION, " / math.sqrt", " * math.sqrt"),
        Edit(ATTENTION, "math.sqrt(q.shape[-1])", "q.shape[-1]"),
        Edit(ATTENTION, "q.shape[-1]", "v.shape[-1]"),
        Edit(ATTENTION, "grad_dots.transpose", "grad_scores.transpose"),
    ),
    Mistake(
        "repeated-ids-overwrite",
        "When an id occurs several times, its row keeps only one of the gradients. The row was "
        "used several times, so those gradients must add. Note that `table[ids] += ...` with a "
        "whole tensor of ids counts a repeated id only once, just as `=` does.",
        Edit(TABLE, "+= grad", "= grad"),
    ),
    Mistake(
        "gradient-averaged",
        "You divide the gradients by a count of tokens. When a row is used several times, its "
        "gradient is the sum of what comes back from each use, and not the mean.",
        Edit(TABLE, "+= grad", "+= grad / (ids == token).sum()"),
        Edit(TABLE, "+= grad", "+= grad / ids.numel()"),
    ),
]

TWO_PATHS = "Rule 2: where paths meet, gradients add"
MINIATURE = "A block in miniature"
THREE_TOKENS = "Three tokens"
BATCH = "A batch"
EVERY_POSITION = "Every position at once"
SCALE_AND_SHIFT = "Back through the scale and the shift"
SOFTMAX = "Back through softmax"

PASSAGES: dict[str, str] = {
    "numerical_gradient": "Measuring a gradient",
    "tiny_backward": MINIATURE,
    "linear_backward": "From loops to matrix products",
    "gelu_backward": "GELU",
    "loss_backward": "The loss, where the gradient starts",
    "layer_norm_backward": "The same steps in symbols",
    "attention_backward": "Every query at once",
    "embedding_backward": "Challenge: `embedding_backward` (optional, 15 minutes)",
    "nudges-pile-up": "One number of any tensor",
    "nudges-cancel": "One number of any tensor",
    "path-forgotten": TWO_PATHS,
    "paths-multiplied": TWO_PATHS,
    "incoming-gradient-missing": "Rule 1: along a path, slopes multiply",
    "square-slope": "The slope of one step",
    "product-factor": "The slope of one step",
    "tanh-slope": MINIATURE,
    "gradient-averaged": THREE_TOKENS,
    "embedding_backward gradient-averaged": TWO_PATHS,
    "summed-before-product": THREE_TOKENS,
    "gradient-not-summed": BATCH,
    "layer_norm_backward gradient-not-summed": SCALE_AND_SHIFT,
    "batch-dimensions-ignored": BATCH,
    "gradient-transposed": "The rule for any matrix product",
    "mean-forgotten": EVERY_POSITION,
    "one-hot-too-narrow": EVERY_POSITION,
    "norm-statistics-fixed": "Three paths from x to n",
    "norm-scale-skipped": SCALE_AND_SHIFT,
    "norm-scale-too-early": SCALE_AND_SHIFT,
    "norm-forward-differs": "Layer norm",
    "softmax-rule-incomplete": SOFTMAX,
    "softmax-rule-average": SOFTMAX,
    "scale-not-passed-back": "Back through the scores",
}
