"""Chapter 16: backpropagation."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, randint, randn, tensor

import gptref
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
    "Your answer has autograd, or one of torch's backward functions, do the work.",
    "Writing that from plain tensor operations is the exercise.",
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
    yield Case(Call(randn(2, 3, 5), randn(2, 3, 4), randn(5, 4)), "with a batch above 1")
    yield Case(Call(randn(2, 3, 4), randn(2, 3, 4), randn(4, 4)), "when the weight is square")
    yield on_slices(Call(randn(2, 3, 5), randn(2, 3, 4), randn(5, 4)))


def gelu_backward() -> Iterator[Case]:
    yield Case(Call(tensor([1.0, 2.0, -3.0]), tensor([-1.0, 0.5, 2.0])), tolerance=3e-5)
    yield Case(Call(randn(2, 3, 5), 2 * randn(2, 3, 5)), "on a batch", tolerance=3e-5)
    far = Call(tensor([1.0, 2.0, 3.0]), tensor([-30.0, 0.0, 30.0]))
    yield Case(far, "at zero, and far from it", tolerance=3e-5)


def loss_backward() -> Iterator[Case]:
    yield Case(Call(tensor([[[1.0, 0.0, 3.0], [2.0, 4.0, 0.5]]]), tensor([[2, 0]])))
    yield Case(Call(2 * randn(2, 3, 5), randint(5, (2, 3))), "with a batch above 1")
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
    yield Case(Call(*drawn(2, 3, 6)), "with a batch above 1", tolerance=1e-4)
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
    yield Case(Call(randn(2, 5, 3), randint(4, (2, 5)), 7), "with a batch above 1")


def _slopes(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    if not trial.actual.value.any():
        text = (
            "Every slope is 0, so `f` sees the same numbers both times. The step up and the step "
            "down must each make a new tensor."
        )
        yield finding("nudges-cancel", text)


def _rows_of_the_loss(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    grad, (logits, targets) = trial.actual.value, trial.case.call.args
    taken_off = logits.softmax(dim=-1) - grad * targets.numel()
    if not difference(taken_off, taken_off.round(), 1e-3):
        yield finding(
            "target-term",
            "The probabilities and the mean are right, but the 1s are taken off in the wrong "
            "places. Each position loses just one, at its own target.",
        )


def _by_hand(
    reference: Callable, cases: Callable, results: str = "", invariants: Callable | None = None
) -> Exercise:
    names = tuple(results.split())
    return Exercise(
        reference, cases, AUTOGRAD, BY_HAND, gradients=False, results=names, invariants=invariants
    )


EXERCISES = [
    _by_hand(gptref.numerical_gradient, numerical_gradient, invariants=_slopes),
    _by_hand(gptref.tiny_backward, tiny_backward, "grad_x grad_w grad_v"),
    _by_hand(gptref.linear_backward, linear_backward, "grad_x grad_weight grad_bias"),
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
        "You compare a moved point with x itself, which is a one-sided difference. A central "
        "difference takes a step to each side, and its error is far smaller. (If you did write "
        "both steps: an entry that you take from a tensor is not a copy, and changes when the "
        "tensor does.)",
        Edit(NUDGED, CENTRAL, "(f(x + nudge) - f(x)) / h"),
        Edit(NUDGED, CENTRAL, "(f(x) - f(x - nudge)) / h"),
        Edit(NUDGED, CENTRAL, "(f(x + nudge) - f(x)) / (2 * h)"),
        Edit(NUDGED, CENTRAL, "(f(x) - f(x - nudge)) / (2 * h)"),
    ),
    Mistake(
        "difference-divisor",
        "The change in f must be divided by the distance between your two points, which is twice "
        "h. Put brackets around that product, since Python divides and multiplies from left to "
        "right.",
        Edit(NUDGED, "(2 * h)", "h"),
        Edit(NUDGED, "(2 * h)", "2 * h"),
        Edit(NUDGED, "(2 * h)", "2"),
    ),
    Mistake(
        "nudges-pile-up",
        "More than one number is moved at a time. For each partial derivative, all the other "
        "numbers must be as they were, so make a fresh step for each place.",
        Edit(NUDGED, "nudge[i] = h", "nudge[: i + 1] = h"),
        Edit(NUDGED, "nudge[i] = h", "nudge[:] = h"),
        Edit(NUDGED, "nudge[i] = h", "nudge.view(x.shape)[i * len(x) // x.numel()] = h"),
        Edit(NUDGED, "slopes.reshape(x.shape)", "(f(x + h) - f(x - h)) / (2 * h)"),
        Edit(NUDGED, CENTRAL, f"{CENTRAL}; x = x - nudge"),
        Edit(NUDGED, CENTRAL, f"{CENTRAL}; x = x + nudge"),
    ),
    Mistake(
        "nudge-ignored",
        "Your step has a fixed size. Use the `h` that you are given.",
        Edit(NUDGED, "nudge[i] = h", "nudge[i] = h = 1e-5"),
    ),
    Mistake(
        "path-forgotten",
        "x reaches the loss by two paths, through tanh and along the shortcut, and you count only "
        "one. Where a value is used twice, its gradients add.",
        Edit(TINY, "grad_y + grad_z * w", "grad_z * w"),
        Edit(TINY, "grad_y + grad_z * w", "grad_y"),
    ),
    Mistake(
        "paths-multiplied",
        "You multiply the gradients of x's two paths. Slopes multiply along a path, and separate "
        "paths add.",
        Edit(TINY, "grad_y + grad_z * w", "grad_y * grad_z * w"),
    ),
    Mistake(
        "incoming-gradient-missing",
        "You use a step's local derivative alone. The chain rule multiplies it by the gradient "
        "that arrives from the steps after it.",
        Edit(TINY, "grad_y + grad_z", "1 + grad_z"),
        Edit(TINY, "grad_h * (1 - h**2)", "1 - h**2"),
        Edit(TINY, "grad_y * v", "v"),
        Edit(TINY, "grad_y * h", "h"),
        Edit(GELU, "grad_y * slope", "slope"),
        Edit(NORM, "(grad_y * n).sum", "n.sum"),
    ),
    Mistake(
        "square-slope",
        "The slope of (y - target) ** 2 with respect to y is wrong. The slope of a square is "
        "twice the number that is squared, so look at your sign and at your factor.",
        Edit(TINY, "2 * (y - target)", "y - target"),
        Edit(TINY, "2 * (y - target)", "2 * (target - y)"),
    ),
    Mistake(
        "tanh-slope",
        "The slope of tanh is wrong or missing. It is 1 minus the square of tanh's own output.",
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
        "In a product, the slope for one factor is the other factor. You multiply by the wrong "
        "one, or by neither.",
        Edit(TINY, "grad_z * w, grad_z * x", "grad_z * x, grad_z * w"),
        Edit(TINY, "grad_z * w,", "grad_z,"),
        Edit(TINY, "grad_y * v", "grad_y"),
        Edit(TINY, "grad_y * h", "grad_y * v"),
    ),
    Mistake(
        "results-swapped",
        "You have the right gradients, but return them in the wrong order. The docstring gives "
        "the order.",
        Edit(TINY, TINY_RESULTS, "grad_z * x, grad_y * h, grad_y + grad_z * w"),
        Edit(NORM, NORM_SUMS, "grad_y.sum(dim=(0, 1)), (grad_y * n).sum(dim=(0, 1))"),
    ),
    Mistake(
        "gradient-averaged",
        "You average a parameter's gradient over the tokens or the batch. Every token uses that "
        "parameter, so their gradients add: the loss has taken its mean already.",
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
        "A parameter's gradient must have the parameter's shape. Every token of every text has "
        "used the parameter, so sum over both B and T.",
        Edit(LINEAR, "grad_rows.sum(dim=0)", "grad_y.sum(dim=0)"),
        Edit(LINEAR, "grad_rows.sum(dim=0)", "grad_y"),
        Edit(LINEAR, "grad_rows.T @ rows", "grad_y.mT @ x"),
        Edit(NORM, "dim=(0, 1)", "dim=0"),
        Edit(NORM, ".sum(dim=(0, 1))", ""),
    ),
    Mistake(
        "summed-before-product",
        "You add over the tokens first, and multiply afterwards, which pairs each token's gradient "
        "with every other token's input. Multiply within each token, and then add.",
        Edit(LINEAR, "grad_rows.T @ rows", "grad_rows.sum(dim=0).outer(rows.sum(dim=0))"),
        Edit(LINEAR, "grad_rows.T @ rows", "grad_y.sum(dim=1).T @ x.sum(dim=1)"),
        Edit(LINEAR, "grad_rows.T @ rows", "grad_y.sum(dim=0).T @ x.sum(dim=0)"),
    ),
    Mistake(
        "gradient-transposed",
        "Your grad_weight is transposed. It must have the shape of the weight, which is (out, in).",
        Edit(LINEAR, "grad_rows.T @ rows", "rows.T @ grad_rows"),
    ),
    Mistake(
        "reshape-for-transpose",
        "You reshape where two dimensions must change places. `reshape` keeps the numbers in "
        "their order, so use a transpose.",
        Edit(LINEAR, "grad_rows.T", "grad_rows.reshape(len(weight), -1)"),
    ),
    Mistake(
        "product-rule-term-missing",
        "GELU is a product of x and a gate that depends on x too. Its slope has a term for each, "
        "and you have only one.",
        Edit(GELU, " + 0.5 * x * (1 - t**2) * inner_slope", ""),
        Edit(GELU, "0.5 * (1 + t) + ", ""),
    ),
    Mistake(
        "inner-slope",
        "The slope of u, which goes into tanh, is wrong or missing. The slope of x is 1, and that "
        "of x cubed is 3 times x squared. Each keeps the constants that multiply it.",
        Edit(GELU, " * inner_slope", ""),
        Edit(GELU, "3 * 0.044715", "0.044715"),
        Edit(GELU, "0.044715 * x**2", "0.044715 * x**3"),
        Edit(GELU, "c * (1 + 3 * 0.044715 * x**2)", "1 + 3 * 0.044715 * x**2"),
        Edit(GELU, "c * (1 + 3 * 0.044715 * x**2)", "c + 3 * 0.044715 * x**2"),
        Edit(GELU, "c * (1 + 3 * 0.044715 * x**2)", "c"),
    ),
    Mistake(
        "exact-gelu-slope",
        "That is the slope of the exact GELU. GPT-2 uses the tanh form, whose slope differs a bit.",
        Edit(
            GELU,
            "grad_y * slope",
            "grad_y * (0.5 * (1 + (x / 2**0.5).erf()) + 0.5 * c * x * (-(x**2) / 2).exp())",
        ),
    ),
    Mistake(
        "mean-forgotten",
        "The loss is a mean over all B × T positions, so each position's gradient is divided by "
        "that count. Yours is divided by another, or by none.",
        Edit(LOSS, " / targets.numel()", ""),
        Edit(LOSS, "targets.numel()", "len(targets)"),
        Edit(LOSS, "targets.numel()", "targets.shape[1]"),
        Edit(LOSS, "targets.numel()", "logits.numel()"),
    ),
    Mistake(
        "gradient-sign",
        "Your gradient has the wrong sign. Raising the target's logit lowers the loss, so its "
        "slope is negative.",
        Edit(LOSS, "probs - one_hot", "one_hot - probs"),
    ),
    Mistake(
        "other-logits-ignored",
        "You give a gradient only to the target's logit. But every logit is in softmax's total, "
        "so raising any other one raises the loss.",
        Edit(LOSS, "probs - one_hot", "(probs - 1) * one_hot"),
        Edit(LOSS, "probs - one_hot", "-one_hot / probs"),
    ),
    Mistake(
        "target-term",
        "The 1 is subtracted only from the target's probability, once at each position. You "
        "subtract it from every probability, or from none.",
        Edit(LOSS, "probs - one_hot", "probs - 1"),
        Edit(LOSS, "(probs - one_hot)", "probs"),
    ),
    Mistake(
        "one-hot-too-narrow",
        "`one_hot` is not told V, so it guesses V from the largest target, and its vectors are "
        "too short. Give it the size of the logits' last dimension.",
        Edit(LOSS, "probs - one_hot", "probs - torch.nn.functional.one_hot(targets)"),
    ),
    Mistake(
        "softmax-missing",
        "Each logit's gradient starts from that token's probability, which softmax gives. You use "
        "the logit itself, or the log-probability.",
        Edit(LOSS, "softmax(logits, dim=-1)", "logits"),
        Edit(LOSS, "softmax(logits, dim=-1)", "logits.log_softmax(dim=-1)"),
    ),
    Mistake(
        "norm-statistics-fixed",
        "You treat the mean or the divisor as a constant. Both are computed from x, so each is "
        "one more path from x to the loss, with a term of its own.",
        Edit(NORM, " - row_means(grad_n) - n * row_means(grad_n * n)", ""),
        Edit(NORM, " - row_means(grad_n) -", " -"),
        Edit(NORM, " - n * row_means(grad_n * n)", ""),
    ),
    Mistake(
        "norm-scale-skipped",
        "The gradient must go back through the multiplication by `scale` first, and only then "
        "through the normalising.",
        Edit(NORM, "grad_y * scale", "grad_y"),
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
        "The gradients of `scale` and `shift` come from grad_y itself. You have multiplied it by "
        "`scale` first.",
        Edit(NORM, "grad_y.sum", "grad_n.sum"),
        Edit(NORM, "(grad_y * n)", "(grad_n * n)"),
    ),
    Mistake(
        "norm-sum-for-mean",
        "The mean and the variance both divide by D, so their terms are means over the features. "
        "Yours are sums.",
        Edit(NORM, "row_means(grad_n", "x.shape[-1] * row_means(grad_n"),
    ),
    Mistake(
        "norm-spread-skipped",
        "The forward pass divides by the square root of (variance + eps). All three terms of "
        "grad_x must be divided by that same divisor, once.",
        Edit(NORM, "* n)) / spread", "* n))"),
        Edit(NORM, "* n)) / spread", "* n)) / spread**2"),
        Edit(NORM, "* n)) / spread", "* n)) * spread"),
    ),
    Mistake(
        "norm-input-for-normalised",
        "You use x where the normalised vector n belongs. It is n that `scale` multiplies.",
        Edit(NORM, "(grad_y * n)", "(grad_y * x)"),
        Edit(NORM, "n * row_means(grad_n * n)", "x * row_means(grad_n * x)"),
    ),
    Mistake(
        "norm-forward-differs",
        "Your divisor is not the one that the forward pass used. There the variance divides by D, "
        "and the `eps` that you are given goes under the square root.",
        Edit(NORM, "row_variances(x)", "x.var(dim=-1, keepdim=True)"),
        Edit(NORM, "(x) + eps)", "(x)) + eps"),
        Edit(NORM, "+ eps)", "+ 1e-5)"),
    ),
    Mistake(
        "softmax-rule-incomplete",
        "The step back through softmax is incomplete. One score changes every weight in its row. "
        "So subtract the row's weighted average from the gradient of each weight, and then "
        "multiply the difference by that weight.",
        Edit(ATTENTION, SOFTMAX_RULE, "grad_weights"),
        Edit(ATTENTION, SOFTMAX_RULE, "weights * grad_weights"),
        Edit(ATTENTION, SOFTMAX_RULE, "weights * (1 - weights) * grad_weights"),
        Edit(ATTENTION, SOFTMAX_RULE, "grad_weights - average"),
        Edit(ATTENTION, SOFTMAX_RULE, "weights * grad_weights - average"),
    ),
    Mistake(
        "softmax-rule-average",
        "The weighted average that you subtract is wrong. Multiply each weight by its gradient, "
        "and sum along the query's row, which is the last dimension.",
        Edit(ATTENTION, "(weights * grad_weights).sum", "grad_weights.mean"),
        Edit(ATTENTION, "(weights * grad_weights).sum", "grad_weights.sum"),
        Edit(ATTENTION, ".sum(dim=-1", ".mean(dim=-1"),
        Edit(ATTENTION, "dim=-1", "dim=-2"),
    ),
    Mistake(
        "transpose-wrong-axes",
        "`.T` reverses all the dimensions. When there are leading dimensions, swap only the last "
        "two, with `transpose(-2, -1)`.",
        Edit(ATTENTION, ".transpose(-2, -1)", ".T"),
    ),
    Mistake(
        "scale-not-passed-back",
        "The forward pass divides the dot products by sqrt(dk). The gradients of both q and k "
        "must be divided by just that, once.",
        Edit(ATTENTION, " / math.sqrt(q.shape[-1])", ""),
        Edit(ATTENTION, " / math.sqrt", " * math.sqrt"),
        Edit(ATTENTION, "math.sqrt(q.shape[-1])", "q.shape[-1]"),
        Edit(ATTENTION, "q.shape[-1]", "v.shape[-1]"),
        Edit(ATTENTION, "grad_dots.transpose", "grad_scores.transpose"),
    ),
    Mistake(
        "repeated-ids-overwrite",
        "An id that occurs several times keeps only one of its gradients, and they should add. "
        "Beware: `table[ids] += ...` writes each repeated row only once.",
        Edit(TABLE, "+= grad", "= grad"),
    ),
    Mistake(
        "gradient-averaged",
        "You average the gradients of a row's uses. They add.",
        Edit(TABLE, "+= grad", "+= grad / (ids == token).sum()"),
        Edit(TABLE, "+= grad", "+= grad / ids.numel()"),
    ),
]
