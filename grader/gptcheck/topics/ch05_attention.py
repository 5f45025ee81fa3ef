"""Chapter 05: attention."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, randn, tensor

import gptref
from gptcheck.judging.cases import Call, Case, Trial, on_slices
from gptcheck.judging.comparing import WrongForm, difference
from gptcheck.judging.describing import kind_of
from gptcheck.judging.exercise import ROWS, Exercise
from gptcheck.judging.findings import Finding, finding
from gptcheck.mistakes import Edit, Meaning, Mistake
from gptref.challenges.ch05 import distance_qk

READY_MADE_SOFTMAX = frozenset({"softmax", "log_softmax", "softmin", "safe_softmax"})

READY_MADE_ATTENTION = frozenset(
    {
        "scaled_dot_product_attention",
        "scaled_dot_product_attention_math",
        "scaled_dot_product_flash_attention_for_cpu",
        "multi_head_attention_forward",
        "native_multi_head_attention",
    }
)


def softmax() -> Iterator[Case]:
    def extreme(scores: list, when: str, dim: int = -1) -> Case:
        # Going through logsumexp is right, and rounds at the size of the scores.
        return Case(Call(tensor(scores), dim), when, gradients=False, tolerance=5e-4)

    yield Case(Call(tensor([1.0, 2.0, 4.0])))
    yield Case(Call(2 * randn(2, 3)), "on a matrix")
    yield Case(Call(2 * randn(2, 3, 5)), "with three dimensions")
    yield Case(Call(2 * randn(2, 3), dim=0), "when dim is 0")
    yield Case(Call(2 * randn(2, 3, 5), dim=1), "when dim is a middle dimension")
    yield extreme([1000.0, 1001.0, 999.0], "on large scores")
    yield extreme([-1000.0, -1001.0, -999.0], "on very negative scores")
    yield extreme([0.0, -math.inf, 1.0], "when a score is -inf")
    yield extreme([-500.0, 0.0, 500.0], "on scores that are far apart")
    yield extreme([[500.0, 501.0], [-500.0, -502.0]], "when rows differ greatly in size")
    yield extreme([[500.0, -500.0], [502.0, -501.0]], "on large scores when dim is 0", dim=0)


def attend_one() -> Iterator[Case]:
    keys, values = tensor([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]]), tensor([[10.0], [20.0], [40.0]])
    yield Case(Call(tensor([2.0, 1.0]), keys, values))
    yield Case(Call(randn(4), randn(3, 4), randn(3, 5)), "when dk and dv differ")
    yield Case(Call(randn(7), randn(5, 7), randn(5, 3)))


def attention_scores() -> Iterator[Case]:
    yield Case(Call(tensor([[1.0, 2.0]]), tensor([[1.0, 0.0], [0.0, 1.0], [3.0, 4.0]])))
    yield Case(Call(randn(3, 5), randn(4, 5)))
    yield Case(Call(randn(2, 3, 7), randn(2, 4, 7)), "with a batch dimension")
    yield Case(Call(randn(2, 6, 3, 5), randn(2, 6, 4, 5)), "with two leading dimensions")
    yield on_slices(Call(randn(2, 6, 3, 5), randn(2, 6, 4, 5)))


def random_mask(*shape: int) -> Tensor:
    """A random mask with a True and a False in every row."""
    return torch.rand(shape).argsort(dim=-1) < torch.randint(1, shape[-1], (*shape[:-1], 1))


def attention() -> Iterator[Case]:
    def qkv(*leading: int) -> tuple[Tensor, Tensor, Tensor]:
        return randn(*leading, 3, 5), randn(*leading, 4, 5), randn(*leading, 4, 7)

    q, k = tensor([[2.0, 1.0], [0.0, 1.0]]), tensor([[1.0, 0.0], [1.0, 2.0]])
    v = tensor([[10.0], [20.0]])
    yield Case(Call(q, k, v))
    yield Case(Call(q, k, v, tensor([[True, False], [True, True]])), "with a mask")
    yield Case(Call(*qkv()), "when Tq, Tk, dk and dv all differ")
    yield Case(Call(*qkv(2)), "with a batch dimension")
    yield Case(Call(*qkv(2), mask=random_mask(3, 4)), "with one mask for a whole batch")
    yield Case(Call(*qkv(2, 6), random_mask(2, 1, 1, 4)), "with a mask that has to be broadcast")
    yield Case(
        Call(tensor([[1000.0]]), tensor([[-1000.0], [1000.0]]), v, tensor([[True, False]])),
        "when the allowed scores are very negative",
        gradients=False,
        forgive_nan=True,
    )
    yield on_slices(Call(*qkv(2, 6), random_mask(3, 4)))


def self_attention() -> Iterator[Case]:
    build = Call(7, 5)
    yield Case(Call(randn(1, 3, 7)), build=build)
    yield Case(Call(randn(2, 4, 7)), "with more than one text in the batch", build)
    yield Case(Call(randn(2, 1, 7)), "with a single token", build)
    yield Case(Call(randn(2, 4, 3)), "in training mode", Call(3, 6), training=True)


# No mistake, but it changes what some mistakes lead to: a row with no key left is not NaN.
FINITE_MASK = Edit("attention", "-math.inf", "-1e9")


def sums_to_one(weights: Tensor) -> bool:
    return bool(((weights.sum(dim=-1) - 1).abs() < 1e-4).all())


def _attention(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    weights, wanted = trial.actual.value[1], trial.expected.value[1]
    if not isinstance(weights, Tensor) or weights.shape != wanted.shape or weights.isnan().any():
        return
    if not difference(weights, wanted, 1e-4):
        yield finding(
            "values-not-averaged",
            "In this call your attention weights are right, but your output is not. Each query's "
            "output should be the sum of all the values, each multiplied by that query's weight "
            "for it. Look at how you combine the weights with `v`.",
        )
    elif (weights[wanted == 0] > 1e-6).any():
        yield finding(
            "mask-leaks",
            "A key gets some weight although the mask is False for it. Its weight must be exactly "
            "0, which happens if its score is minus infinity before the softmax. Print your "
            "scores just before the softmax, and compare them with the mask.",
        )
    elif (wanted[weights == 0] > 1e-3).any():
        yield finding(
            "mask-too-wide",
            "A key gets a weight of 0 although the query is allowed to attend to it. A key should "
            "be hidden only where the mask is False. Print your scores just before the softmax, "
            "and look for any that are far too low.",
        )
    elif not sums_to_one(weights):
        yield finding(
            "weights-not-normalised",
            "A row of your attention weights does not add up to 1. Each row belongs to one query, "
            "and needs a softmax of its own, over the keys. Check the dimension of the softmax, "
            "and that nothing changes the weights after it.",
        )


def _self_attention(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    if not difference(trial.actual.value, trial.reference.value(trial.case.call.args[0]), 1e-4):
        yield finding(
            "own-value-only",
            "Each token's output is just its own value, so it has collected nothing from the "
            "other tokens. It should be a mix of all the tokens' values, by the attention "
            "weights. Check what you hand to `attention`, and what you return.",
        )


def points_near_and_far() -> Iterator[Case]:
    yield Case(Call(tensor([[1.0]]), tensor([[0.0], [1.0], [2.5]])), tolerance=1e-4)
    yield Case(Call(0.7 * randn(4, 2), 0.7 * randn(6, 2)), "with two features", tolerance=1e-4)
    yield Case(Call(0.5 * randn(3, 5), 0.5 * randn(8, 5)), "with five features", tolerance=1e-4)


def weights_from(pair: Any, call: Call) -> tuple[Tensor]:
    """Many queries and keys are right, so it is their attention weights that are compared."""
    is_pair = isinstance(pair, tuple | list) and len(pair) == 2
    if not is_pair or not all(isinstance(each, Tensor) for each in pair):
        raise WrongForm(
            f"You return {kind_of(pair)}, but the docstring asks for a pair of tensors, (q, k)."
        )
    for name, vectors, points in zip("qk", pair, call.args, strict=True):
        wanted = (len(points), points.shape[-1] + 1)
        if vectors.shape != wanted:
            raise WrongForm(
                f"Your `{name}` is {kind_of(vectors)}, but it should have shape {wanted}: a row "
                "for each point, with one feature more than the point has."
            )
        if vectors.dtype != torch.float32:
            raise WrongForm(
                f"Your `{name}` has the dtype {vectors.dtype}, but the docstring asks for float32."
            )
    q, k = pair
    return (gptref.attention(q, k, k)[1],)


EXERCISES = [
    Exercise(gptref.softmax, softmax, READY_MADE_SOFTMAX),
    Exercise(gptref.attend_one, attend_one, READY_MADE_ATTENTION),
    Exercise(gptref.attention_scores, attention_scores),
    Exercise(
        gptref.attention,
        attention,
        READY_MADE_ATTENTION,
        results=("output", "weights"),
        invariants=_attention,
        styles=(FINITE_MASK,),
    ),
    Exercise(
        gptref.SelfAttention,
        self_attention,
        READY_MADE_ATTENTION,
        properties=ROWS,
        invariants=_self_attention,
        parts_in_any_order=True,
    ),
]
CHALLENGE = Exercise(
    distance_qk,
    points_near_and_far,
    gradients=False,
    observe=weights_from,
    results=("the attention weights",),
)

MAXIMUM = "x.amax(dim=dim, keepdim=True)"
TOTAL = "exponentials.sum(dim=dim, keepdim=True)"
ROOT = " / math.sqrt(q.shape[-1])"
ROOT_OF_ONE = " / math.sqrt(len(query))"
WEIGHTS = "weights = softmax(scores, dim=-1)"
FILL = "scores.masked_fill(~mask, -math.inf)"
# Later chapters have these too.
SCALE_BY_MODEL_WIDTH = Mistake(
    "scale-by-model-width",
    "Your scores are divided by the square root of D, the number of features in a token's whole "
    "vector. They should be divided by sqrt(dk), where dk is the number of features in one head's "
    "query. Check which size you take the root of.",
)
KEY_VALUE_SWAPPED = Mistake(
    "key-value-swapped",
    "Your keys and values have changed places. The queries should be compared with what `key` "
    "makes, and the weights should mix what `value` makes. Check which layer makes each tensor, "
    "and the order in which you pass them on.",
)

MISTAKES = [
    Mistake(
        "softmax-unstable",
        "Your softmax takes the exponential of very large or very negative scores as they are. "
        "That can overflow to `inf` or underflow to 0, and either one spoils the division. Only "
        "the differences between scores matter, so subtract the largest score first.",
        Edit("softmax", f"x - {MAXIMUM}", "x"),
        Edit("softmax", f"x - {MAXIMUM}", "x.double()"),
    ),
    Mistake(
        "softmax-wrong-shift",
        "Your softmax subtracts the largest score of the whole tensor. In a row whose scores are "
        "all far below that, every exponential underflows to 0, and the division gives `nan`. "
        "Each row needs its own maximum, taken along `dim`.",
        Edit("softmax", MAXIMUM, "x.max()"),
    ),
    Mistake(
        "softmax-wrong-shift",
        "The exponentials in your softmax can overflow or underflow on extreme scores. What goes "
        "into the exponential should have 0 as the largest number of each row. Print it, and check "
        "what you subtract.",
        Edit("softmax", MAXIMUM, "x.amin(dim=dim, keepdim=True)"),
        Edit("softmax", MAXIMUM, "x.mean(dim=dim, keepdim=True)"),
        Edit("softmax", f"x - {MAXIMUM}", f"x + {MAXIMUM}"),
    ),
    Mistake(
        "softmax-clamped",
        "Your softmax cuts extreme scores off at a fixed limit. That stops the overflow, but it "
        "changes the differences between the scores, and those decide the weights. Subtracting "
        "the same number from a whole row keeps its differences.",
        *(Edit("softmax", f"x - {MAXIMUM}", f"x.clamp(-{n}, {n})") for n in (20, 50, 80)),
        Edit("softmax", f"x - {MAXIMUM}", "x.clamp(max=50)"),
    ),
    Mistake(
        "softmax-wrong-axis",
        "Your softmax runs along the wrong dimension of the scores, so a query's weights need not "
        "add up to 1. Each query has one row of scores, with a column for each key. The softmax "
        "must go along that row, however many leading dimensions there are.",
        *(Edit("attention", "scores, dim=-1", f"scores, dim={dim}") for dim in (-2, 0, 1, 2)),
    ),
    Mistake(
        "softmax-dim-ignored",
        "Your softmax runs along the wrong dimension, so the wrong groups of numbers add up to 1. "
        "The maximum and the total must both be taken along the dimension that holds the scores. "
        "Inside `softmax` itself, that is whichever one the caller gives as `dim`.",
        Edit("softmax", "dim=dim", "dim=-1"),
        Edit("softmax", "dim=dim", "dim=0"),
        Edit("softmax", "dim=dim", "dim=1"),
    ),
    Mistake(
        "softmax-dim-ignored",
        "Your softmax takes its maximum along the last dimension, even when `dim` names another. "
        "So scores that belong together have different numbers subtracted from them, which changes "
        "their weights. The maximum must be taken along `dim`.",
        Edit("softmax", "amax(dim=dim", "amax(dim=-1"),
    ),
    Mistake(
        "softmax-dim-ignored",
        "Your softmax takes its total along the last dimension, even when `dim` names another. So "
        "the weights along `dim` do not add up to 1. The total must be taken along `dim`.",
        Edit("softmax", "sum(dim=dim", "sum(dim=-1"),
    ),
    Mistake(
        "softmax-dim-ignored",
        "Your softmax divides by one total for the whole tensor, so all the rows share it. Each "
        "row should add up to 1 by itself. If you give it no `dim`, `sum` adds up every number in "
        "the tensor.",
        Edit("softmax", TOTAL, "exponentials.sum()"),
        Edit("softmax", TOTAL, "exponentials.sum()", MAXIMUM, "x.max()"),
    ),
    Mistake(
        "keepdim-missing",
        "In your softmax, the maximum or the total loses the dimension along which it is taken. It "
        "then no longer lines up with its own row when torch broadcasts. If you use `amax` or "
        "`sum`, `keepdim=True` keeps that dimension, with size 1.",
        Edit("softmax", TOTAL, "exponentials.sum(dim=dim)"),
        Edit("softmax", MAXIMUM, "x.amax(dim=dim)"),
        Edit("softmax", ", keepdim=True", ""),
    ),
    Mistake(
        "softmax-incomplete",
        "Your softmax stops at the exponentials, so its results do not add up to 1. Each "
        "exponential still has to be divided by the total of its row.",
        Edit("softmax", f" / {TOTAL}", ""),
    ),
    Mistake(
        "softmax-incomplete",
        "Your softmax subtracts the maximum in the top of the fraction, but not in the bottom, so "
        "its results do not add up to 1. Divide by the total of the very same exponentials that "
        "are on top.",
        Edit("softmax", TOTAL, "x.exp().sum(dim=dim, keepdim=True)"),
    ),
    Mistake(
        "softmax-incomplete",
        "Your softmax divides the exponentials by the total of the scores, so its results do not "
        "add up to 1. It should divide them by the total of the exponentials themselves.",
        Edit("softmax", TOTAL, "shifted.sum(dim=dim, keepdim=True)"),
        Edit("softmax", TOTAL, "x.sum(dim=dim, keepdim=True)"),
    ),
    Mistake(
        "softmax-incomplete",
        "Your softmax divides the scores by their total without taking their exponentials first. "
        "It is the exponential that makes every weight positive, and larger for a higher score.",
        Edit("softmax", "torch.exp(shifted)", "x"),
        Edit("softmax", "torch.exp(shifted)", "shifted"),
    ),
    Mistake(
        "softmax-incomplete",
        "Your softmax gives the logarithms of the weights, which are never positive. It should "
        "give the weights themselves, which lie between 0 and 1 and add up to 1.",
        Edit("softmax", f"exponentials / {TOTAL}", f"shifted - {TOTAL}.log()"),
    ),
    Mistake(
        "scale-missing",
        "Your scores are not scaled. The dot products of the queries and the keys should be "
        "divided by sqrt(dk), where dk is the number of features in a query. Without that, long "
        "vectors give such large scores that one key takes nearly all the weight.",
        Edit("attention_scores", ROOT, ""),
        Edit("attend_one", ROOT_OF_ONE, ""),
    ),
    SCALE_BY_MODEL_WIDTH.made_by(
        Edit(
            "SelfAttention",
            "self.query(x)",
            "self.query(x) * (self.query.out_features / x.shape[-1]) ** 0.5",
        )
    ),
    Mistake(
        "scale-without-root",
        "Your scores end up divided by dk, and not by its square root, so they are too small. "
        "Check that you take the root, and that you divide only once. `attention_scores` is meant "
        "to do that division, so code that calls it need not.",
        Edit("attention_scores", ROOT, " / q.shape[-1]"),
        Edit("attend_one", ROOT_OF_ONE, " / len(query)"),
    ),
    Mistake(
        "scale-multiplied",
        "Your scores are multiplied by sqrt(dk), which makes large scores even larger. They "
        "should be divided by it, to keep them moderate however many features there are.",
        Edit("attention_scores attend_one", " / math.sqrt(", " * math.sqrt("),
    ),
    Mistake(
        "scale-wrong-size",
        "You divide the scores by the square root of the wrong size. dk is the number of features "
        "in one query or key, and not the number of tokens or the size of a value. The features "
        "are always the last dimension, however many come before it.",
        *(
            Edit("attention_scores", "q.shape[-1]", size)
            for size in ("k.shape[-2]", "q.shape[-2]", "q.shape[0]", "q.shape[1]", "k.shape[0]")
        ),
        Edit("attention", "(q, k)", "(q * (q.shape[-1] / v.shape[-1]) ** 0.5, k)"),
        Edit("attend_one", "len(query)", "len(keys)"),
        Edit("attend_one", "len(query)", "values.shape[-1]"),
    ),
    Mistake(
        "scale-after-softmax",
        "You divide by sqrt(dk) after the softmax. By then the large scores have already decided "
        "the weights, and the division only stops them from adding up to 1. It is the scores that "
        "should be divided, before the softmax.",
        Edit(
            "attention",
            "(q, k)",
            "(q * q.shape[-1] ** 0.5, k)",
            WEIGHTS,
            f"{WEIGHTS} / q.shape[-1] ** 0.5",
        ),
        Edit("attend_one", ROOT_OF_ONE, "", "softmax(scores)", f"softmax(scores){ROOT_OF_ONE}"),
    ),
    Mistake(
        "scale-fixed",
        "Your scores come out divided by about {fit:.3g}, but they should be divided by sqrt(dk). "
        "dk is the number of features in a query, and it can differ from one call to the next. "
        "Check what you divide by, and read dk from the shape.",
        Edit("attention_scores", ROOT, " / FIT", fit=3),
        Edit("attend_one", ROOT_OF_ONE, " / FIT", fit=3),
    ),
    Mistake(
        "softmax-missing",
        "You mix the values by the scores themselves. Scores can be negative and do not add up to "
        "1, so softmax has to turn them into weights first. Check that it is the result of the "
        "softmax that multiplies the values.",
        Edit("attention", WEIGHTS, "weights = scores"),
        Edit("attend_one", "softmax(scores)", "scores"),
        Edit("attention", "weights @ v", "scores @ v"),
    ),
    Mistake(
        "softmax-too-early",
        "Your scores go through softmax twice. The second softmax is given numbers that all lie "
        "between 0 and 1, so it makes the weights too even. Scores should go through it just once.",
        Edit("attention", WEIGHTS, "weights = softmax(softmax(scores))"),
    ),
    Mistake(
        "softmax-too-early",
        "Your scores have already been through a softmax, so they are really weights. "
        "`attention_scores` should stop at the scaled dot products. The softmax comes later, in "
        "`attention`, after any mask has been applied.",
        Edit("attention_scores", "return pair", "return softmax(pair", ROOT, f"{ROOT})"),
    ),
    Mistake(
        "softmax-of-one-score",
        "All the values count the same in your output, whatever their scores are. That happens if "
        "they are not multiplied by their weights, or if softmax is given one score at a time, "
        "since the softmax of a single score is always 1.",
        Edit("attend_one", "softmax(scores)", "torch.ones_like(scores)"),
    ),
    Mistake(
        "mask-inverted",
        "Your mask works the wrong way round: it hides the keys that a query may attend to, and "
        "leaves the forbidden ones. In the mask, True means that the key is allowed. If you use "
        "`masked_fill`, it fills the places where its condition is True. `~` flips a boolean "
        "tensor.",
        Edit("attention", "~mask", "mask"),
    ),
    Mistake(
        "mask-discarded",
        "The mask has no effect on your result, so forbidden keys still get weight. Check that a "
        "mask reaches the scores, and that the masked scores are the ones that go into the "
        "softmax. If you fill the scores yourself, remember that `masked_fill` returns a new "
        "tensor, and leaves the original as it was.",
        Edit("attention", FILL, "scores"),
    ),
    Mistake(
        "mask-near-zero",
        "Your forbidden scores become 0, or very nearly 0. But 0 is an ordinary score, whose "
        "exponential is 1, so those keys still get weight. Only a score of minus infinity gives a "
        "weight of exactly 0. (Note that -1e-9 is a tiny number, and not a huge one.)",
        Edit("attention", "-math.inf", "0.0"),
    ),
    Mistake(
        "mask-added",
        "Your mask gives the allowed scores a lead of only 1, as it does if you add True and False "
        "to the scores. So forbidden keys still get weight. Their scores must be replaced by minus "
        "infinity.",
        Edit("attention", FILL, "scores + mask"),
    ),
    Mistake(
        "mask-times-infinity",
        "With a mask, your results become `nan`. One way to get that is to multiply the mask by "
        "infinity, because False counts as 0, and 0 times infinity is `nan`. Print your scores "
        "just before the softmax: the forbidden ones should be `-inf`, and the others unchanged.",
        Edit("attention", FILL, "scores + ~mask * -math.inf"),
        Edit("attention", FILL, "scores + mask * -math.inf"),
    ),
    Mistake(
        "mask-plus-infinity",
        "Your forbidden keys take all the weight, as they do when their scores are huge and "
        "positive. Softmax favours the highest scores, so a forbidden key needs the lowest score "
        "that there is. Check the sign of the number that you fill in.",
        Edit("attention", "-math.inf", "1e9"),
    ),
    Mistake(
        "mask-too-weak",
        "Your forbidden scores are made low, but not low enough, so those keys can still get "
        "weight. The allowed scores may themselves be very negative. Only minus infinity is sure "
        "to be below them all.",
        Edit("attention", "-math.inf", "-1e4"),
        Edit("attention", FILL, "scores - 1e4 * ~mask"),
        Edit("attention", "-math.inf", "-FIT", fit=2),
    ),
    Mistake(
        "mask-after-softmax",
        "You apply the mask after the softmax. By then the forbidden keys have taken their share, "
        "so the weights that are left no longer add up to 1. Mask the scores, before the softmax.",
        *(
            Edit(
                "attention",
                FILL,
                "scores",
                WEIGHTS,
                f"{WEIGHTS}\n    if mask is not None: weights = weights.masked_fill(~mask, {fill})",
            )
            for fill in ("0", "-math.inf", "-1e9")
        ),
    ),
    Mistake(
        "results-swapped",
        "You return the weights first and the output second. The docstring asks for the pair "
        "(output, weights), in that order.",
        Edit("attention", "weights @ v, weights", "weights, weights @ v"),
    ),
    Mistake(
        "results-swapped",
        "You return the attention weights, but this module should return the output, which is the "
        "mixed values. `attention` gives the pair (output, weights), so check which of the two "
        "you keep.",
        Edit("SelfAttention", "output, _ =", "_, output ="),
    ),
    Mistake(
        "results-swapped",
        "You return the attention weights, so the last step is missing from your result. The "
        "output is the sum of the values, each multiplied by its weight.",
        Edit("attend_one", "return output", "return weights"),
    ),
    Mistake(
        "scores-for-weights",
        "The second thing that you return is the scores, from before the softmax. The docstring "
        "asks for the weights, which come out of the softmax and add up to 1 in each row.",
        Edit("attention", "@ v, weights", "@ v, scores"),
    ),
    Mistake(
        "averaged-twice",
        "Your output is divided by the number of keys, as in a mean. Attention weights already add "
        "up to 1, so the sum of the weighted values is an average as it stands.",
        Edit("attend_one", "return output", "return output / len(values)"),
    ),
    Mistake(
        "values-not-averaged",
        "Your weights mix the keys, and not the values. The keys only decide where a query looks. "
        "What it collects comes from the values.",
        Edit("attention", "weights @ v", "weights @ k"),
        Edit("attend_one", "return output", "return weights @ keys"),
    ),
    Mistake(
        "values-not-averaged",
        "You mix the values by the columns of the weights, as if the weights were transposed. "
        "Each query's weights are one row, and that row should meet the values. This product "
        "needs no transpose.",
        Edit("attention", "weights @ v", "weights.mT @ v"),
    ),
    Mistake(
        "values-not-averaged",
        "You multiply the weights and the values element-wise, as `*` does, and that adds nothing "
        "up. Each query's output is a weighted sum of all the values. A matrix product makes all "
        "those sums at once.",
        Edit("attention", "weights @ v", "weights * v"),
    ),
    Mistake(
        "values-not-averaged",
        "Your output holds only the last value, multiplied by its weight. It should be the total "
        "of all the weighted values. If you use a loop, check that each turn adds to the total, "
        "and does not replace it.",
        Edit("attend_one", "output + weight * value", "weight * value"),
    ),
    Mistake(
        "values-not-averaged",
        "You multiply each value by its weight, but you return those T rows without adding them "
        "up. The output is their sum, which is one vector of shape (dv,).",
        Edit("attend_one", "return output", "return weights[:, None] * values"),
    ),
    Mistake(
        "values-not-averaged",
        "You return only the value whose key has the highest score. Attention blends all the "
        "values, each multiplied by its weight.",
        Edit("attend_one", "return output", "return values[weights.argmax()]"),
    ),
    Mistake(
        "query-key-swapped",
        "Your table of scores is transposed, as if the queries and keys had changed places. It "
        "should have a row for each query, and a column for each key. The tensor on the left of a "
        "matrix product supplies the rows.",
        Edit("attention_scores", "(q, k) /", "(k, q) /"),
    ),
    Mistake(
        "query-key-swapped",
        "Your queries and keys have changed places, so the table of scores is transposed. Its "
        "rows should come from what `query` makes, and its columns from what `key` makes. Check "
        "which layer makes each tensor, and the order in which you pass them on.",
        Edit("SelfAttention", "self.query(x), self.key(x)", "self.key(x), self.query(x)"),
    ),
    KEY_VALUE_SWAPPED.made_by(
        Edit("SelfAttention", "self.key(x), self.value(x)", "self.value(x), self.key(x)")
    ),
    Mistake(
        "unwanted-mask",
        "Your head stops each token from attending to the tokens after it. GPT-2 does that, and "
        "chapter 06 adds it. This head has no mask, so every token may attend to every token.",
        Edit(
            "SelfAttention", "value(x))", "value(x), torch.ones(x.shape[1], x.shape[1]).tril() > 0)"
        ),
    ),
    Mistake(
        "division-not-undone",
        "`attention` divides the dot products of your queries and keys by sqrt(dk), and nothing in "
        "your answer undoes that. Your queries or keys have to make up for that division.",
        Edit("distance_qk", " * math.sqrt(q.shape[-1])", ""),
    ),
    Mistake(
        "division-not-undone",
        "You make up for the division in `attention`, but with the wrong size. It divides by "
        "sqrt(dk), and dk counts all the features of your queries, including the extra one.",
        Edit("distance_qk", "sqrt(q.shape[-1])", "sqrt(a.shape[-1])"),
    ),
    Mistake(
        "division-not-undone",
        "You make up for the division in `attention` twice over, with a factor of dk in all. "
        "`attention` divides by sqrt(dk) just once. Check that you take the root, and that you "
        "make up for it in only one of `q` and `k`.",
        Edit("distance_qk", "math.sqrt(q.shape[-1])", "q.shape[-1]"),
    ),
    Mistake(
        "key-length-missing",
        "Your scores depend only on the dot products of the points, so a long key can still beat "
        "a near one. The squared distance also has a term that depends on the key's point alone. "
        "Check that your extra feature brings that term into the dot product.",
        Edit("distance_qk", "-squares", "0 * squares"),
    ),
    Mistake(
        "distance-sign",
        "A sign is wrong in your scores, so points that are far away can score well. The score "
        "should be minus the squared distance. Multiply that out, and check the sign of each term "
        "against your queries and keys.",
        Edit("distance_qk", "-squares", "squares"),
        Edit("distance_qk", "2 * a,", "-2 * a,", "-squares", "squares"),
    ),
    Mistake(
        "distance-terms-unbalanced",
        "In your scores, the dot product of the two points counts for only half as much as it "
        "should. Multiply out the square of a difference, and compare the factor of each term "
        "with yours.",
        Edit("distance_qk", "2 * a,", "a,"),
        Edit("distance_qk", "2 * a,", "a,", "-squares", "-squares / 2"),
    ),
]

MEANINGS = [
    Meaning(
        r"'tuple' object has no|(?<!slices, )not tuple|'tuple' and|and 'tuple'|concatenate tuple",
        "tuple-as-tensor",
        "You use a tuple where a tensor or a number is needed. Some functions return several "
        "things in a tuple, as `attention` does with (output, weights), and then you must pick "
        "out the one that you want. A stray comma at the end of a line makes a tuple too.",
    ),
    Meaning(
        r"not enough values to unpack \(expected 2, got 1\)",
        "single-result-unpacked",
        "You unpack something into two names, but it holds only one item. If it is the result of "
        "a call, check whether that call returns a pair, as `attention` does, or a single tensor, "
        "as most layers do. Unpacking a tensor goes through its first dimension.",
    ),
]

WRITING_SOFTMAX = "Writing softmax"
EVERY_OUTPUT = "Every output at once"
SCORES_TO_WEIGHTS = "Step 2: turn the scores into weights"
MIXING_VALUES = "Step 3: mix the values"
SCALING = "Why we divide by the square root"
MASKING = "Hiding a key with a mask"

PASSAGES: dict[str, str] = {
    "softmax": WRITING_SOFTMAX,
    "attend_one": "What one token collects, by hand",
    "attention_scores": "Every query at once",
    "attention": EVERY_OUTPUT,
    "SelfAttention": "Where queries, keys and values come from",
    "distance_qk": "Challenge: `distance_qk` (optional, 25 minutes)",
    "softmax-unstable": WRITING_SOFTMAX,
    "softmax-wrong-shift": WRITING_SOFTMAX,
    "softmax-clamped": WRITING_SOFTMAX,
    "softmax-dim-ignored": WRITING_SOFTMAX,
    "softmax-wrong-axis": EVERY_OUTPUT,
    "softmax-incomplete": SCORES_TO_WEIGHTS,
    "softmax-missing": SCORES_TO_WEIGHTS,
    "softmax-of-one-score": SCORES_TO_WEIGHTS,
    "values-not-averaged": MIXING_VALUES,
    "averaged-twice": MIXING_VALUES,
    "own-value-only": MIXING_VALUES,
    "scale-missing": SCALING,
    "scale-by-model-width": SCALING,
    "scale-without-root": SCALING,
    "scale-multiplied": SCALING,
    "scale-wrong-size": SCALING,
    "scale-after-softmax": SCALING,
    "scale-fixed": SCALING,
    "mask-inverted": MASKING,
    "mask-discarded": MASKING,
    "mask-near-zero": MASKING,
    "mask-added": MASKING,
    "mask-times-infinity": MASKING,
    "mask-plus-infinity": MASKING,
    "mask-too-weak": MASKING,
    "mask-after-softmax": MASKING,
    "mask-leaks": MASKING,
    "mask-too-wide": MASKING,
    "mask-arithmetic": MASKING,
    "mask-not-broadcast": MASKING,
    "softmax keepdim-missing": WRITING_SOFTMAX,
    "attention values-not-averaged": EVERY_OUTPUT,
}
