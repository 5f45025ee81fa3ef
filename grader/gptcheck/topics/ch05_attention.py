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
    yield Case(Call(2 * randn(2, 3, 5)), "with three axes")
    yield Case(Call(2 * randn(2, 3), dim=0), "when dim is 0")
    yield Case(Call(2 * randn(2, 3, 5), dim=1), "when dim is a middle axis")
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
    yield Case(Call(randn(2, 3, 7), randn(2, 4, 7)), "with a batch axis")
    yield Case(Call(randn(2, 6, 3, 5), randn(2, 6, 4, 5)), "with two leading axes")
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
    yield Case(Call(*qkv(2)), "with a batch axis")
    yield Case(Call(*qkv(2), mask=random_mask(3, 4)), "with one mask for a whole batch")
    yield Case(Call(*qkv(2, 6), random_mask(2, 1, 1, 4)), "with a mask that broadcasts over heads")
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
    yield Case(Call(randn(2, 4, 7)), "with a batch above 1", build)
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
            "In this call your weights are right, so look at how they multiply the values.",
        )
    elif (weights[wanted == 0] > 1e-6).any():
        yield finding("mask-leaks", "A key that the mask forbids gets some weight.")
    elif (wanted[weights == 0] > 1e-3).any():
        yield finding(
            "mask-too-wide",
            "A key that is allowed gets no weight. Only the mask decides, not a score's value.",
        )
    elif not sums_to_one(weights):
        yield finding("weights-not-normalised", "A query's weights do not sum to 1.")


def _self_attention(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    if not difference(trial.actual.value, trial.reference.value(trial.case.call.args[0]), 1e-4):
        yield finding(
            "own-value-only",
            "Each token gets just its own value. The weights must multiply every token's value.",
        )


def points_near_and_far() -> Iterator[Case]:
    yield Case(Call(tensor([[1.0]]), tensor([[0.0], [1.0], [2.5]])), tolerance=1e-4)
    yield Case(Call(0.7 * randn(4, 2), 0.7 * randn(6, 2)), "in a plane", tolerance=1e-4)
    yield Case(Call(0.5 * randn(3, 5), 0.5 * randn(8, 5)), "with five features", tolerance=1e-4)


def weights_from(pair: Any, call: Call) -> tuple[Tensor]:
    """Many queries and keys are right, so it is their attention weights that are compared."""
    is_pair = isinstance(pair, tuple | list) and len(pair) == 2
    if not is_pair or not all(isinstance(each, Tensor) for each in pair):
        raise WrongForm(f"You return {kind_of(pair)}; expected a pair of tensors, (q, k).")
    for name, vectors, points in zip("qk", pair, call.args, strict=True):
        wanted = (len(points), points.shape[-1] + 1)
        if vectors.shape != wanted:
            raise WrongForm(f"{name} is {kind_of(vectors)}; expected shape {wanted}.")
        if vectors.dtype != torch.float32:
            raise WrongForm(f"{name} holds {vectors.dtype}; expected float32.")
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
    "The scores are divided by the root of D, the size of a token's vector. Use dk, the size of "
    "one head.",
)
MASK_INVERTED = Mistake(
    "mask-inverted",
    'The mask is the wrong way round. True means "may attend", so it is the False places '
    "that are shut out: in a causal mask, the later tokens.",
)
VALUES_NOT_AVERAGED = Mistake(
    "values-not-averaged",
    "The output is not the sum of the values, each multiplied by its key's weight.",
)
KEY_VALUE_SWAPPED = Mistake(
    "key-value-swapped", "Keys and values have changed places. The order is q, k, v."
)

MISTAKES = [
    Mistake(
        "softmax-unstable",
        "Your softmax exponentiates the scores as they are, which overflows on large ones and "
        "gives 0/0 on very negative ones. Shift them first.",
        Edit("softmax", f"x - {MAXIMUM}", "x"),
        Edit("softmax", f"x - {MAXIMUM}", "x.double()"),
    ),
    Mistake(
        "softmax-wrong-shift",
        "The scores are shifted, but not by the largest score of their own row along `dim`, so "
        "exp can still overflow or leave a whole row at 0.",
        Edit("softmax", MAXIMUM, "x.max()"),
        Edit("softmax", MAXIMUM, "x.amin(dim=dim, keepdim=True)"),
        Edit("softmax", MAXIMUM, "x.mean(dim=dim, keepdim=True)"),
        Edit("softmax", f"x - {MAXIMUM}", f"x + {MAXIMUM}"),
    ),
    Mistake(
        "softmax-clamped",
        "Clamping the scores stops the overflow, but changes the gaps between them. Shift them.",
        *(Edit("softmax", f"x - {MAXIMUM}", f"x.clamp(-{n}, {n})") for n in (20, 50, 80)),
        Edit("softmax", f"x - {MAXIMUM}", "x.clamp(max=50)"),
    ),
    Mistake(
        "softmax-wrong-axis",
        "Your softmax runs along the wrong axis, so the weights that should sum to 1 do not. In "
        "attention, each query's weights sum to 1 over the keys, which are the last axis.",
        *(Edit("attention", "scores, dim=-1", f"scores, dim={dim}") for dim in (-2, 0, 1, 2)),
    ),
    Mistake(
        "softmax-dim-ignored",
        "The maximum and the sum of your softmax are not both taken along the requested axis.",
        Edit("softmax", "dim=dim", "dim=-1"),
        Edit("softmax", "dim=dim", "dim=0"),
        Edit("softmax", "dim=dim", "dim=1"),
        Edit("softmax", "amax(dim=dim", "amax(dim=-1"),
        Edit("softmax", "sum(dim=dim", "sum(dim=-1"),
        Edit("softmax", TOTAL, "exponentials.sum()"),
        Edit("softmax", TOTAL, "exponentials.sum()", MAXIMUM, "x.max()"),
    ),
    Mistake(
        "keepdim-missing",
        "The maximum or the sum drops its axis, so it no longer lines up with the rows that it "
        "came from. Look at `keepdim`.",
        Edit("softmax", TOTAL, "exponentials.sum(dim=dim)"),
        Edit("softmax", MAXIMUM, "x.amax(dim=dim)"),
        Edit("softmax", ", keepdim=True", ""),
    ),
    Mistake(
        "softmax-incomplete",
        "Softmax exponentiates the shifted scores, and divides by the sum of those very numbers.",
        Edit("softmax", f" / {TOTAL}", ""),
        Edit("softmax", TOTAL, "x.exp().sum(dim=dim, keepdim=True)"),
        Edit("softmax", TOTAL, "shifted.sum(dim=dim, keepdim=True)"),
        Edit("softmax", TOTAL, "x.sum(dim=dim, keepdim=True)"),
        Edit("softmax", "torch.exp(shifted)", "x"),
        Edit("softmax", "torch.exp(shifted)", "shifted"),
        Edit("softmax", f"exponentials / {TOTAL}", f"shifted - {TOTAL}.log()"),
    ),
    Mistake(
        "scale-missing",
        "The scores are not divided by √dk.",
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
        "The scores are divided by dk. Divide once by its square root.",
        Edit("attention_scores", ROOT, " / q.shape[-1]"),
        Edit("attend_one", ROOT_OF_ONE, " / len(query)"),
    ),
    Mistake(
        "scale-multiplied",
        "The scores are multiplied by √dk. They should be divided by it.",
        Edit("attention_scores attend_one", " / math.sqrt(", " * math.sqrt("),
    ),
    Mistake(
        "scale-wrong-size",
        "The scores are divided by the root of the wrong size. dk is the last axis of the queries "
        "and keys.",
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
        "You divide by √dk after the softmax. It is the scores that are divided, before it.",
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
        "The scores are divided by {fit:.3g} whatever the size of the queries. Take dk from the "
        "shape.",
        Edit("attention_scores", ROOT, " / FIT", fit=3),
        Edit("attend_one", ROOT_OF_ONE, " / FIT", fit=3),
    ),
    Mistake(
        "softmax-missing",
        "The scores are used as weights, without a softmax.",
        Edit("attention", WEIGHTS, "weights = scores"),
        Edit("attend_one", "softmax(scores)", "scores"),
        Edit("attention", "weights @ v", "scores @ v"),
    ),
    Mistake(
        "softmax-too-early",
        "You apply a softmax that does not belong here. Scores go through exactly one, in "
        "`attention`.",
        Edit("attention", WEIGHTS, "weights = softmax(softmax(scores))"),
        Edit("attention_scores", "return pair", "return softmax(pair", ROOT, f"{ROOT})"),
    ),
    Mistake(
        "softmax-of-one-score",
        "Each key gets the same weight, whatever its score. Softmax needs all the scores at once.",
        Edit("attend_one", "softmax(scores)", "torch.ones_like(scores)"),
    ),
    MASK_INVERTED.made_by(Edit("attention", "~mask", "mask")),
    Mistake(
        "mask-discarded",
        "The mask has no effect. Is it used at all, and do you keep what `masked_fill` returns? "
        "That makes a copy, and leaves the scores as they were.",
        Edit("attention", FILL, "scores"),
    ),
    Mistake(
        "mask-near-zero",
        "Masked scores become zero, or nearly. Zero is an ordinary score, since e⁰ is 1, and -1e-9 "
        "is not -1e9. They must be minus infinity.",
        Edit("attention", "-math.inf", "0.0"),
    ),
    Mistake(
        "mask-added",
        "You add the boolean mask to the scores, which only raises the allowed ones by 1.",
        Edit("attention", FILL, "scores + mask"),
    ),
    Mistake(
        "mask-times-infinity",
        "You multiply the mask by infinity. Where a key is allowed that is 0 × inf, which is NaN.",
        Edit("attention", FILL, "scores + ~mask * -math.inf"),
        Edit("attention", FILL, "scores + mask * -math.inf"),
    ),
    Mistake(
        "mask-plus-infinity",
        "Masked scores become hugely positive, so they take all the weight. Check the sign.",
        Edit("attention", "-math.inf", "1e9"),
    ),
    Mistake(
        "mask-too-weak",
        "Masked scores are not low enough, so they can still win weight. Use minus infinity.",
        Edit("attention", "-math.inf", "-1e4"),
        Edit("attention", FILL, "scores - 1e4 * ~mask"),
        Edit("attention", "-math.inf", "-FIT", fit=2),
    ),
    Mistake(
        "mask-after-softmax",
        "You mask after the softmax, so the forbidden keys have already taken their share, and "
        "the rows no longer sum to 1. Mask the scores.",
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
        "You return the weights where the output belongs.",
        Edit("attention", "weights @ v, weights", "weights, weights @ v"),
        Edit("SelfAttention", "output, _ =", "_, output ="),
        Edit("attend_one", "return output", "return weights"),
    ),
    Mistake(
        "scores-for-weights",
        "Your second result is the scores. It should be the weights, after the softmax.",
        Edit("attention", "@ v, weights", "@ v, scores"),
    ),
    Mistake(
        "averaged-twice",
        "You divide the weighted sum by the number of keys. The weights already sum to 1.",
        Edit("attend_one", "return output", "return output / len(values)"),
    ),
    VALUES_NOT_AVERAGED.made_by(
        Edit("attention", "weights @ v", "weights @ k"),
        Edit("attention", "weights @ v", "weights.mT @ v"),
        Edit("attention", "weights @ v", "weights * v"),
        Edit("attend_one", "output + weight * value", "weight * value"),
        Edit("attend_one", "return output", "return weights @ keys"),
        Edit("attend_one", "return output", "return weights[:, None] * values"),
        Edit("attend_one", "return output", "return values[weights.argmax()]"),
    ),
    Mistake(
        "query-key-swapped",
        "Queries and keys have changed places. The queries give the rows of the scores.",
        Edit("attention_scores", "(q, k) /", "(k, q) /"),
        Edit("SelfAttention", "self.query(x), self.key(x)", "self.key(x), self.query(x)"),
    ),
    KEY_VALUE_SWAPPED.made_by(
        Edit("SelfAttention", "self.key(x), self.value(x)", "self.value(x), self.key(x)")
    ),
    Mistake(
        "unwanted-mask",
        "You apply a causal mask. This head has none: every token may see every other.",
        Edit(
            "SelfAttention", "value(x))", "value(x), torch.ones(x.shape[1], x.shape[1]).tril() > 0)"
        ),
    ),
    Mistake(
        "division-not-undone",
        "Your dot products are right, but `attention` then divides them by √dk. Make up for that "
        "once, and count the extra feature in dk.",
        Edit("distance_qk", " * math.sqrt(q.shape[-1])", ""),
        Edit("distance_qk", "sqrt(q.shape[-1])", "sqrt(a.shape[-1])"),
        Edit("distance_qk", "math.sqrt(q.shape[-1])", "q.shape[-1]"),
    ),
    Mistake(
        "key-length-missing",
        "Nothing in your scores counts against a long key. A query's own length shifts its whole "
        "row, and can be left out. A key's cannot.",
        Edit("distance_qk", "-squares", "0 * squares"),
    ),
    Mistake(
        "distance-sign",
        "A sign is wrong, so that keys far away score well. The score is minus the squared "
        "distance: carry that minus through each term.",
        Edit("distance_qk", "-squares", "squares"),
        Edit("distance_qk", "2 * a,", "-2 * a,", "-squares", "squares"),
    ),
    Mistake(
        "distance-terms-unbalanced",
        "The dot product has the wrong factor beside the key's squared length. Multiply out the "
        "square of a difference again.",
        Edit("distance_qk", "2 * a,", "a,"),
        Edit("distance_qk", "2 * a,", "a,", "-squares", "-squares / 2"),
    ),
]

MEANINGS = [
    Meaning(
        r"'tuple' object has no|not tuple|'tuple' and|and 'tuple'|concatenate tuple",
        "tuple-as-tensor",
        "A tuple is used as if it were a tensor.",
    ),
    Meaning(
        r"not enough values to unpack \(expected 2, got 1\)",
        "single-result-unpacked",
        "You unpack a pair from something that is not one. `attention` returns a pair, but "
        "`attend_heads` and the layers return a single tensor.",
    ),
]
