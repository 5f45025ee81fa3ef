"""Cases for attention: chapters 05 and 06."""

import math
import random
from collections.abc import Iterator

import torch
from torch import Tensor, randn, tensor

import gptref
from gptcheck.judging.exercise import Call, Case, Exercise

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


def self_attention() -> Iterator[Case]:
    build = Call(7, 5)
    yield Case(Call(randn(1, 3, 7)), build=build)
    yield Case(Call(randn(2, 4, 7)), "with a batch above 1", build)
    yield Case(Call(randn(2, 1, 7)), "with a single token", build)
    yield Case(Call(randn(2, 4, 3)), "in training mode", Call(3, 6), training=True)


def causal_mask() -> Iterator[Case]:
    yield Case(Call(3))
    yield Case(Call(1), "with a single token")
    yield Case(Call(random.randint(5, 12)))


def split_heads() -> Iterator[Case]:
    yield Case(Call(torch.arange(12.0).view(1, 3, 4), 2))
    yield Case(Call(randn(2, 5, 12), 3), "with a batch above 1")
    yield Case(Call(randn(2, 3, 4), 1), "with a single head")
    yield Case(Call(randn(1, 1, 6), 3), "with a single token")


def merge_heads() -> Iterator[Case]:
    yield Case(Call(torch.arange(12.0).view(1, 2, 3, 2)))
    yield Case(Call(randn(2, 3, 5, 4)), "with a batch above 1")
    yield Case(Call(gptref.split_heads(randn(2, 5, 12), 3)), "on what split_heads returns")
    yield Case(Call(randn(1, 3, 1, 2)), "with a single token")


def multi_head_attention() -> Iterator[Case]:
    plain, dropping = Call(12, 3), Call(12, 3, dropout=0.25)
    x = randn(2, 5, 12)
    yield Case(Call(randn(1, 5, 12)), build=plain, gradients=False)
    yield Case(Call(x), "with a batch above 1", plain)
    yield Case(Call(randn(2, 1, 12)), "with a single token", plain, gradients=False)
    yield Case(Call(x), "in training mode", plain, training=True, gradients=False)
    yield Case(Call(x), "in eval mode when dropout is above 0", dropping, gradients=False)
    yield Case(Call(x), "in training mode when dropout is above 0", dropping, training=True)
    yield Case(Call(randn(3, 4, 10)), "when qkv_bias is False", Call(10, 2, qkv_bias=False))
    longer = Call(torch.cat([x, x.flip(-1)], dim=1)[:, :7])
    yield Case(longer, "on a longer input than it had before", plain, gradients=False)
    longest = Call(randn(1, 1024, 2))
    yield Case(longest, "with 1024 tokens", Call(2, 1), gradients=False, tolerance=1e-4, large=True)


EXERCISES = [
    Exercise(gptref.softmax, "05_attention", softmax, READY_MADE_SOFTMAX),
    Exercise(gptref.attend_one, "05_attention", attend_one, READY_MADE_ATTENTION),
    Exercise(gptref.attention_scores, "05_attention", attention_scores),
    Exercise(
        gptref.attention,
        "05_attention",
        attention,
        READY_MADE_ATTENTION,
        results=("output", "weights"),
    ),
    Exercise(
        gptref.SelfAttention,
        "05_attention",
        self_attention,
        READY_MADE_ATTENTION,
        properties=frozenset({"rows"}),
    ),
    Exercise(gptref.causal_mask, "06_multi_head", causal_mask),
    Exercise(gptref.split_heads, "06_multi_head", split_heads),
    Exercise(gptref.merge_heads, "06_multi_head", merge_heads),
    Exercise(
        gptref.MultiHeadAttention,
        "06_multi_head",
        multi_head_attention,
        READY_MADE_ATTENTION,
        properties=frozenset({"rows", "causal"}),
    ),
]
