"""Chapter 04: shortcuts."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn, randn, tensor

import gptref
from gptcheck.judging.calling import randomise
from gptcheck.judging.cases import Call, Case
from gptcheck.judging.exercise import Exercise
from gptcheck.mistakes import Edit, Meaning, Mistake
from gptref.challenges.ch04 import undo_shortcuts


def _nonlinear_layer(width: int) -> nn.Module:
    layer = nn.Sequential(nn.Linear(width, width), nn.Tanh())
    randomise(layer)
    return layer


def residual() -> Iterator[Case]:
    yield Case(Call(tensor([-1.0, 0.5, 2.0])), build=Call(nn.Tanh()))
    yield Case(Call(randn(2, 3, 5)), "around a layer with weights", Call(_nonlinear_layer(5)))
    yield Case(Call(randn(4, 6)), "in training mode", Call(_nonlinear_layer(6)), training=True)


def norm_and_layer() -> Iterator[Case]:
    yield Case(Call(tensor([1.0, 2.0, 6.0]), gptref.LayerNorm(3), nn.Tanh()))
    norm = gptref.LayerNorm(7)
    randomise(norm)
    yield Case(Call(2 * randn(2, 3, 7) + 1, norm, _nonlinear_layer(7)), "when both have weights")


class Half(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x / 2


class Gentle(nn.Module):
    """A rotation keeps distances, and tanh never widens them, so this at least halves them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.rotation, self.bias = torch.linalg.qr(randn(width, width))[0], 0.5 * randn(width)

    def forward(self, x: Tensor) -> Tensor:
        return torch.tanh(x @ self.rotation + self.bias) / 2


def streams_to_undo() -> Iterator[Case]:
    def case(y: Tensor, layers: list[nn.Module], when: str = "") -> Case:
        return Case(Call(y, layers), when, tolerance=1e-4)

    yield case(tensor([3.0, -6.0]), [Half()])
    yield case(3 * randn(7), [Gentle(7)], "when the layer is not linear")
    yield case(3 * randn(3, 5), [Gentle(5), Half()], "with two layers")
    yield case(3 * randn(2, 3, 5), [Gentle(5) for _ in range(4)], "with four layers, on a batch")
    yield case(tensor([1.0, 2.0]), [], "with no layers")


EXERCISES = [
    Exercise(gptref.Residual, residual),
    Exercise(gptref.pre_norm, norm_and_layer),
    Exercise(gptref.post_norm, norm_and_layer),
]
CHALLENGE = Exercise(undo_shortcuts, streams_to_undo, gradients=False)

PRE, POST = "x + layer(norm(x))", "norm(x + layer(x))"

MISTAKES = [
    Mistake(
        "shortcut-missing",
        "The input is never added to what the layer makes of it, so there is no shortcut.",
        Edit("Residual", "x + self.layer(x)", "self.layer(x)"),
        Edit("pre_norm", PRE, "layer(norm(x))"),
        Edit("post_norm", POST, "norm(layer(x))"),
    ),
    Mistake(
        "shortcut-overwritten",
        "The shortcut carries the layer's result and not its input. Was `x` overwritten too soon?",
        Edit("Residual", "x + self.layer(x)", "2 * self.layer(x)"),
        Edit("Residual", "x + self.layer(x)", "self.layer(x) + self.layer(self.layer(x))"),
        Edit("pre_norm", PRE, "2 * layer(norm(x))"),
        Edit("post_norm", POST, "norm(2 * layer(x))"),
    ),
    Mistake(
        "shortcut-not-a-sum",
        "A shortcut is a plain sum of the input and the layer's result, after the layer.",
        Edit("Residual", "x + self.layer(x)", "x * self.layer(x)"),
        Edit("Residual", "x + self.layer(x)", "(x + self.layer(x)) / 2"),
        Edit("Residual", "x + self.layer(x)", "self.layer(x + x)"),
    ),
    Mistake(
        "shortcut-after-norm",
        "Your shortcut carries the normalised x. It must leave before the norm, with x itself.",
        Edit("pre_norm", PRE, "norm(x) + layer(norm(x))"),
    ),
    Mistake(
        "norm-order",
        "Pre-norm and post-norm are confused. Pre-norm normalises only the layer's input, and "
        "post-norm only the sum.",
        Edit("pre_norm", PRE, POST),
        Edit("post_norm", POST, PRE),
        Edit("pre_norm", PRE, f"norm({PRE})"),
        Edit("post_norm", POST, f"norm({PRE})"),
    ),
    Mistake(
        "norm-misplaced",
        "The norm is in the wrong place. Follow the diagram, and see exactly what enters it.",
        *(
            Edit(name, right, wrong)
            for name, right in [("pre_norm", PRE), ("post_norm", POST)]
            for wrong in ["x + norm(layer(x))", "norm(x) + layer(x)", "norm(x) + norm(layer(x))"]
        ),
        Edit("post_norm", POST, "norm(x) + layer(norm(x))"),
    ),
    Mistake(
        "norm-missing",
        "`norm` is never applied.",
        Edit("pre_norm", PRE, "x + layer(x)"),
        Edit("post_norm", POST, "x + layer(x)"),
    ),
    Mistake(
        "update-from-output",
        "You subtract what the layer makes of y. The update was made from x, so this gives only "
        "a first guess at x.",
        Edit("undo_shortcuts", "range(30)", "range(1)"),
    ),
    Mistake(
        "update-subtracted-again",
        "Each round subtracts from your last guess, so the update comes off again and again. "
        "Subtract from the layer's y, which stays the same through all the rounds.",
        *(
            Edit("undo_shortcuts", "y - layer", "guess - layer", "range(30)", f"range({rounds})")
            for rounds in (20, 25, 30, 40, 50, 100)
        ),
    ),
    Mistake(
        "undone-in-order",
        "You undo the first layer first. The last update to be added is the first to come off.",
        Edit("undo_shortcuts", "reversed(layers)", "layers"),
    ),
    Mistake(
        "too-few-rounds",
        "Your guesses are closing in, but you stop too soon. A round may only halve the error.",
        *(Edit("undo_shortcuts", "range(30)", f"range({n})") for n in (2, 3, 4, 5, 10)),
    ),
    Mistake(
        "update-added-again",
        "You add the layer's result to the sum, which holds it already. Solve the sum for x.",
        Edit("undo_shortcuts", "y - layer", "y + layer"),
    ),
]

MEANINGS = [
    Meaning(
        r"'Tensor' object is not callable",
        "result-for-function",
        "A tensor is called as if it were a function. Whatever takes a layer needs the layer "
        "itself, or a lambda, and not its result.",
    ),
]
