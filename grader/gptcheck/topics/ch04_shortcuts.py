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
    yield Case(
        Call(2 * randn(2, 3, 7) + 1, norm, _nonlinear_layer(7)),
        "when the norm and the layer both have weights",
    )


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
        "Your result has the layer's output, but the input `x` is not added to it. So there is no "
        "residual connection, and the output replaces the input. Check that the original `x` is "
        "part of a sum, and that you use that sum.",
        Edit("Residual", "x + self.layer(x)", "self.layer(x)"),
        Edit("pre_norm", PRE, "layer(norm(x))"),
        Edit("post_norm", POST, "norm(layer(x))"),
    ),
    Mistake(
        "shortcut-overwritten",
        "Your sum comes to twice the layer's output, and the original input is not in it. The "
        "residual connection must carry `x` as it was before the layer. If you give the name `x` "
        "to the layer's output, that original is lost.",
        Edit("Residual", "x + self.layer(x)", "2 * self.layer(x)"),
        Edit("pre_norm", PRE, "2 * layer(norm(x))"),
        Edit("post_norm", POST, "norm(2 * layer(x))"),
    ),
    Mistake(
        "shortcut-overwritten",
        "You run the layer twice, and put the residual connection around only the second run. So "
        "the original input is not in your sum. The layer should run once, and its output should "
        "be added to `x` as it was before.",
        Edit("Residual", "x + self.layer(x)", "self.layer(x) + self.layer(self.layer(x))"),
    ),
    Mistake(
        "shortcut-not-a-sum",
        "You multiply the input by the layer's output. A residual connection adds the two, so "
        "that the input comes through unchanged when the layer gives 0.",
        Edit("Residual", "x + self.layer(x)", "x * self.layer(x)"),
    ),
    Mistake(
        "shortcut-not-a-sum",
        "You return the average of the input and the layer's output. A residual connection is "
        "their plain sum, so that the input comes through whole.",
        Edit("Residual", "x + self.layer(x)", "(x + self.layer(x)) / 2"),
    ),
    Mistake(
        "shortcut-not-a-sum",
        "Your layer reads `x` doubled, as it does if you make the sum first and then send it "
        "through the layer. The layer should read `x` alone. The sum comes after the layer, so "
        "that `x` has a path that goes around it.",
        Edit("Residual", "x + self.layer(x)", "self.layer(x + x)"),
    ),
    Mistake(
        "shortcut-after-norm",
        "You add the layer's output to the normalised `x`, but the residual connection must carry "
        "the original `x`. Only the copy that the layer reads is normalised. If you give the name "
        "`x` to the norm's result, the original is lost.",
        Edit("pre_norm", PRE, "norm(x) + layer(norm(x))"),
    ),
    Mistake(
        "norm-order",
        "You normalise the sum, and let the layer read `x` as it is. That is post-norm. In "
        "pre-norm, only the layer's input is normalised, and the sum is returned as it is.",
        Edit("pre_norm", PRE, POST),
    ),
    Mistake(
        "norm-order",
        "You normalise the layer's input, and return the sum as it is. That is pre-norm. In "
        "post-norm, the layer reads `x` itself, and the norm comes after the sum.",
        Edit("post_norm", POST, PRE),
    ),
    Mistake(
        "norm-order",
        "You normalise twice: once before the layer, and again after the sum. Pre-norm normalises "
        "only the layer's input, so that the residual stream itself never goes through a norm.",
        Edit("pre_norm", PRE, f"norm({PRE})"),
    ),
    Mistake(
        "norm-order",
        "You normalise twice: once before the layer, and again after the sum. In post-norm, the "
        "layer reads `x` itself, and only the sum is normalised.",
        Edit("post_norm", POST, f"norm({PRE})"),
    ),
    Mistake(
        "norm-misplaced",
        "You normalise the layer's output, and then add it to `x`. The norm belongs somewhere "
        "else: pre-norm normalises the layer's input, and post-norm normalises the whole sum. "
        "Check what is inside the brackets of `norm`.",
        Edit("pre_norm", PRE, "x + norm(layer(x))"),
        Edit("post_norm", POST, "x + norm(layer(x))"),
    ),
    Mistake(
        "norm-misplaced",
        "You normalise `x` on its way along the residual connection, before the sum. The residual "
        "connection must bring `x` itself to the sum. Pre-norm normalises only the layer's input, "
        "and post-norm only the finished sum.",
        *(
            Edit(name, right, wrong)
            for name, right in [("pre_norm", PRE), ("post_norm", POST)]
            for wrong in ["norm(x) + layer(x)", "norm(x) + norm(layer(x))"]
        ),
        Edit("post_norm", POST, "norm(x) + layer(norm(x))"),
    ),
    Mistake(
        "norm-missing",
        "`norm` has no effect on your result. Check that you call `norm`, and that you use what it "
        "returns. It gives a new tensor, and leaves its input as it was.",
        Edit("pre_norm", PRE, "x + layer(x)"),
        Edit("post_norm", POST, "x + layer(x)"),
    ),
    Mistake(
        "update-from-output",
        "You compute each update from `y`, and subtract it just once. But the real update was "
        "computed from x, so this gives only a first guess at x. Use that guess to compute a "
        "better update, and repeat.",
        Edit("undo_shortcuts", "range(30)", "range(1)"),
    ),
    Mistake(
        "update-subtracted-again",
        "Each round subtracts the update from your last guess, so it is taken off again and "
        "again. The guess is only for computing the update. Every round should subtract from the "
        "same `y`, until that layer has been undone.",
        *(
            Edit("undo_shortcuts", "y - layer", "guess - layer", "range(30)", f"range({rounds})")
            for rounds in (20, 25, 30, 40, 50, 100)
        ),
    ),
    Mistake(
        "undone-in-order",
        "You undo the layers from the first to the last. But `y` came out of the last layer, so "
        "the last update to be added must be the first to come off.",
        Edit("undo_shortcuts", "reversed(layers)", "layers"),
    ),
    Mistake(
        "too-few-rounds",
        "You stop improving your guess too soon for it to be right to four decimal places. One "
        "round may do no more than halve the error. Try more rounds for each layer.",
        *(Edit("undo_shortcuts", "range(30)", f"range({n})") for n in (2, 3, 4, 5, 10)),
    ),
    Mistake(
        "update-added-again",
        "You add the layer's update to `y`, but `y` already has that update in it. To get back to "
        "x, the update has to be taken off.",
        Edit("undo_shortcuts", "y - layer", "y + layer"),
    ),
]

MEANINGS = [
    Meaning(
        r"'Tensor' object is not callable",
        "result-for-function",
        "You call a tensor as if it were a function, with round brackets after it. If you meant "
        "to hand over a layer, pass the layer itself, and not the result of calling it. If that "
        "layer needs a second argument, such as a mask, wrap it in a `lambda` that supplies it. If "
        "you meant to index or multiply the tensor, you need square brackets or a `*`.",
    ),
]

NORM_PLACE = "Where does the layer norm go?"

PASSAGES: dict[str, str] = {
    "Residual": "Adding the input back",
    "pre_norm": NORM_PLACE,
    "post_norm": NORM_PLACE,
    "undo_shortcuts": "Challenge: `undo_shortcuts` (optional, 20 minutes)",
    "result-for-function": "A layer can be an argument",
}
