"""Cases for the modern decoder: chapter 15."""

import math
from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor, randint, randn, tensor

import gptref
from gptcheck.exercises.attention import READY_MADE_ATTENTION
from gptcheck.exercises.layers import READY_MADE_NORMS, ROWS_AND_POSITIONS, layer_norm_module
from gptcheck.exercises.models import CAUSAL
from gptcheck.judging.exercise import Call, Case, Exercise
from gptref import ModernConfig

CHAPTER = "15_modern_decoder"
SMALL = ModernConfig(
    vocab_size=17,
    context_length=7,
    d_model=24,
    n_heads=6,
    n_kv_heads=2,
    n_layers=2,
    d_hidden=20,
    rotary_base=50.0,
)


def swiglu() -> Iterator[Case]:
    build = Call(5, 7)
    yield Case(Call(2 * randn(2, 3, 5)), build=build)
    yield Case(Call(2 * randn(5)), "on a single vector", build)
    yield Case(Call(randn(3, 6)), "at other widths", Call(d_model=6, d_hidden=4), training=True)


def rotary_angles() -> Iterator[Case]:
    yield Case(Call(3, 4, 100.0))
    yield Case(Call(5, 6, 10000.0), "with another base")
    yield Case(Call(7, 16, 30.0), "with a wider head")


def rotate_pairs() -> Iterator[Case]:
    yield Case(Call(tensor([[1.0, 2.0, 3.0, 4.0]]), tensor([[math.pi / 2, 0.5]])))
    yield Case(Call(randn(5, 6), randn(5, 3)), "with several tokens")
    yield Case(Call(randn(2, 3, 5, 8), randn(5, 4)), "with axes for the batch and the heads")


def share_heads() -> Iterator[Case]:
    yield Case(Call(tensor([1.0, 2.0]).view(1, 2, 1, 1), 6))
    yield Case(Call(randn(2, 3, 5, 4), 6), "with a batch above 1")
    yield Case(Call(randn(2, 1, 5, 4), 3), "when G is 1")
    yield Case(Call(randn(2, 3, 5, 4), 3), "when G equals H")


def _under_each_setting(inputs: Tensor, tolerance: float) -> Iterator[Case]:
    def case(x: Tensor, when: str, build: Call, gradients: bool = False) -> Case:
        return Case(Call(x), when, build, gradients=gradients, tolerance=tolerance)

    plain = Call(SMALL)
    yield case(inputs[:1, :5], "", plain)
    yield case(inputs, "with a batch above 1, and the whole context", plain, gradients=True)
    yield case(inputs[:, :1], "with a single token", plain)
    other = replace(SMALL, n_heads=3, n_kv_heads=1, n_layers=1, rotary_base=7.0, eps=0.5)
    yield case(inputs, "with other sizes, base and eps", Call(other))


def on_a_stream() -> Iterator[Case]:
    return _under_each_setting(1.5 * randn(3, 7, 24) + 0.5, tolerance=2e-5)


def on_ids() -> Iterator[Case]:
    return _under_each_setting(randint(17, (3, 7)), tolerance=5e-5)


EXERCISES = [
    Exercise(
        gptref.RMSNorm, CHAPTER, layer_norm_module, READY_MADE_NORMS, properties=ROWS_AND_POSITIONS
    ),
    Exercise(gptref.SwiGLU, CHAPTER, swiglu, properties=ROWS_AND_POSITIONS),
    Exercise(gptref.rotary_angles, CHAPTER, rotary_angles),
    Exercise(gptref.rotate_pairs, CHAPTER, rotate_pairs),
    Exercise(gptref.share_heads, CHAPTER, share_heads),
    Exercise(
        gptref.GroupedQueryAttention, CHAPTER, on_a_stream, READY_MADE_ATTENTION, properties=CAUSAL
    ),
    Exercise(gptref.ModernBlock, CHAPTER, on_a_stream, properties=CAUSAL),
    Exercise(gptref.ModernGPT, CHAPTER, on_ids, properties=CAUSAL),
]
