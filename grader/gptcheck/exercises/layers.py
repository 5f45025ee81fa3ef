"""Cases for the small layers: chapters 00, 02, 03 and 04."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn, randn, tensor

import gptref
from gptcheck.judging.calling import randomise
from gptcheck.judging.exercise import Call, Case, Exercise

ROWS_AND_POSITIONS = frozenset({"rows", "positions"})
READY_MADE_NORMS = frozenset(
    f"{prefix}{kind}_norm" for prefix in ("", "native_") for kind in ("layer", "group", "batch")
) | {"instance_norm", "rms_norm"}


def _each_rank(width: int) -> Iterator[tuple[Tensor, str]]:
    """Inputs whose mean is not 0 and whose variance is not 1, with no two axes of one size."""
    yield 2 * randn(3, width) + 1, "on a matrix"
    yield 2 * randn(2, 3, width) + 1, "on a batch with three axes"
    yield 2 * randn(width) + 1, "on a single vector"
    yield 2 * randn(2, 4, 3, width) + 1, "with four axes"
    yield 2 * randn(1, 1, width) + 1, "when an axis has size 1"


def row_statistics() -> Iterator[Case]:
    yield Case(Call(tensor([[1.0, 2.0, 6.0], [0.0, 10.0, 20.0]])))
    for x, when in _each_rank(7):
        yield Case(Call(x), when, tolerance=5e-5)


def pairwise_dots() -> Iterator[Case]:
    yield Case(Call(tensor([[1.0, 2.0]]), tensor([[1.0, 0.0], [0.0, 1.0], [3.0, 4.0]])))
    yield Case(Call(randn(3, 5), randn(4, 5)), "on two matrices")
    yield Case(Call(randn(2, 3, 5), randn(2, 4, 5)), "with a batch axis")
    yield Case(Call(randn(2, 6, 3, 5), randn(2, 6, 4, 5)), "with two leading axes")
    yield Case(Call(randn(1, 1, 5), randn(1, 4, 5)), "when an axis has size 1")


def per_token_module() -> Iterator[Case]:
    build = Call(8)
    for x, when in _each_rank(8):
        yield Case(Call(x), when, build)
    yield Case(Call(randn(2, 3, 8)), "in training mode", build, training=True)
    yield Case(Call(randn(2, 3, 5)), "at another width", Call(d_model=5))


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
    for x, when in _each_rank(9):
        yield Case(Call(x, randn(9), randn(9)), when, tolerance=3e-5)


def layer_norm_module() -> Iterator[Case]:
    build = Call(9)
    for x, when in _each_rank(9):
        yield Case(Call(x), when, build, tolerance=3e-5)
    yield Case(Call(0.003 * randn(2, 3, 9)), "when the variance is tiny", build, tolerance=3e-5)
    yield Case(Call(randn(2, 3, 9)), "in training mode", build, training=True, tolerance=3e-5)
    yield Case(Call(randn(2, 3, 6)), "when eps is given", Call(6, eps=0.5))


def activation() -> Iterator[Case]:
    yield Case(Call(tensor([-2.0, -0.5, 1.0, 2.0])), tolerance=2.5e-6)
    # Tight enough to see a slip in the fifth digit of a constant. Even counts leave out 0,
    # where ReLU has no one right gradient.
    yield Case(Call(torch.linspace(-4, 4, 40)), "between -4 and 4", tolerance=1.25e-6)
    yield Case(Call(torch.linspace(-8, 8, 24).view(2, 3, 4)), "on a batch with three axes")
    yield Case(Call(tensor([0.0])), "at 0", gradients=False)
    yield Case(Call(2 * randn(3, 5).clamp(-3, 3)), "on a matrix")


def _bent_layer(width: int) -> nn.Module:
    layer = nn.Sequential(nn.Linear(width, width), nn.Tanh())
    randomise(layer)
    return layer


def residual() -> Iterator[Case]:
    yield Case(Call(tensor([-1.0, 0.5, 2.0])), build=Call(nn.Tanh()))
    yield Case(Call(randn(2, 3, 5)), "around a layer with weights", Call(_bent_layer(5)))
    yield Case(Call(randn(4, 6)), "in training mode", Call(_bent_layer(6)), training=True)


def norm_and_layer() -> Iterator[Case]:
    yield Case(Call(tensor([1.0, 2.0, 6.0]), gptref.LayerNorm(3), nn.Tanh()))
    norm = gptref.LayerNorm(7)
    randomise(norm)
    yield Case(Call(2 * randn(2, 3, 7) + 1, norm, _bent_layer(7)), "when both have weights")


EXERCISES = [
    Exercise(gptref.row_means, "00_welcome", row_statistics, properties=ROWS_AND_POSITIONS),
    Exercise(gptref.pairwise_dots, "00_welcome", pairwise_dots),
    Exercise(gptref.Scale, "00_welcome", per_token_module, properties=ROWS_AND_POSITIONS),
    Exercise(gptref.row_variances, "02_layernorm", row_statistics, properties=ROWS_AND_POSITIONS),
    Exercise(
        gptref.layer_norm,
        "02_layernorm",
        layer_norm,
        READY_MADE_NORMS,
        properties=ROWS_AND_POSITIONS,
    ),
    Exercise(
        gptref.LayerNorm,
        "02_layernorm",
        layer_norm_module,
        READY_MADE_NORMS,
        properties=ROWS_AND_POSITIONS,
    ),
    Exercise(gptref.relu, "03_feed_forward", activation, frozenset({"relu"})),
    Exercise(gptref.gelu, "03_feed_forward", activation, frozenset({"gelu"})),
    Exercise(
        gptref.FeedForward, "03_feed_forward", per_token_module, properties=ROWS_AND_POSITIONS
    ),
    Exercise(gptref.Residual, "04_shortcuts", residual),
    Exercise(gptref.pre_norm, "04_shortcuts", norm_and_layer),
    Exercise(gptref.post_norm, "04_shortcuts", norm_and_layer),
]
