"""Chapter 03: the feed-forward layer."""

from collections.abc import Iterator

import torch
from torch import randn, tensor

import gptref
from gptcheck.judging.cases import Call, Case
from gptcheck.judging.exercise import ROWS_AND_POSITIONS, Exercise
from gptcheck.mistakes import Edit, Mistake
from gptcheck.topics.ch00_welcome import per_token_module
from gptref.challenges.ch03 import relu_through_points


def activation() -> Iterator[Case]:
    yield Case(Call(tensor([-2.0, -0.5, 1.0, 2.0])), tolerance=2.5e-6)
    # Tight enough to see a slip in the fifth digit of a constant. Even counts leave out 0,
    # where ReLU has no one right gradient.
    yield Case(Call(torch.linspace(-4, 4, 40)), "between -4 and 4", tolerance=1.25e-6)
    yield Case(Call(torch.linspace(-8, 8, 24).view(2, 3, 4)), "on a batch with three axes")
    yield Case(Call(tensor([0.0])), "at 0", gradients=False)
    yield Case(Call(2 * randn(3, 5).clamp(-3, 3)), "on a matrix")


def points_to_meet() -> Iterator[Case]:
    yield Case(Call(tensor([0.0, 1.0, 3.0]), tensor([1.0, 3.0, 2.0])))
    yield Case(Call(tensor([-1.0, 3.0]), tensor([2.0, 0.0])), "with only two points")
    line = tensor([-2.0, 0.0, 1.0, 4.0])
    yield Case(Call(line, 3 * line + 1), "when the points lie on one line", tolerance=1e-4)
    for count in (5, 8):
        xs = (0.5 + torch.rand(count)).cumsum(dim=0) - 3
        yield Case(Call(xs, 2 * randn(count)), "with more points", tolerance=1e-4)


EXERCISES = [
    Exercise(gptref.relu, activation, frozenset({"relu"}), returns_copy=True),
    Exercise(gptref.gelu, activation, frozenset({"gelu"}), fits_beside_mistakes=True),
    Exercise(gptref.FeedForward, per_token_module, properties=ROWS_AND_POSITIONS),
]
CHALLENGE = Exercise(relu_through_points, points_to_meet, gradients=False)

GELU = "0.5 * x * (1 + torch.tanh(inner))"
CUBIC = "(x + 0.044715 * x**3)"
HIDDEN = "gelu(self.expand(x))"
# Later chapters have these too.
EXTRA_SHORTCUT = Mistake(
    "extra-shortcut",
    "You add the input to the result. The shortcut belongs to the block, not to this layer.",
)

MISTAKES = [
    Mistake(
        "relu-wrong-side",
        "You keep the negative numbers and zero the positive ones. ReLU does the opposite.",
        Edit("relu", "min=0", "max=0"),
    ),
    Mistake(
        "relu-wrong-curve",
        "ReLU leaves a positive number as it is, and gives 0 for the rest. Yours changes "
        "positive numbers or keeps negative ones.",
        Edit("relu", "x.clamp(min=0)", "x.abs()"),
        Edit("relu", "x.clamp(min=0)", "x + x.abs()"),
        Edit("relu", "x.clamp(min=0)", "(x > 0).float()"),
        Edit("relu", "x.clamp(min=0)", "x > 0"),
        Edit("relu", "min=0", "min=0, max=1"),
        Edit("relu", "x.clamp(min=0)", "torch.where(x > 0, x, FIT * x)", fit=0.01),
    ),
    Mistake(
        "gelu-exact-form",
        "This is the exact GELU, which is torch's default. GPT-2 was trained with the tanh form, "
        "and the two differ by up to 0.0005.",
        Edit("gelu", "torch.tanh(inner)", "torch.erf(x / math.sqrt(2))"),
    ),
    Mistake(
        "gelu-sigmoid-form",
        "This is x times a sigmoid of x, a cruder curve. GPT-2 uses the tanh form.",
        Edit("gelu", GELU, "x * torch.sigmoid(1.702 * x)"),
        Edit("gelu", GELU, "x * torch.sigmoid(x)"),
    ),
    Mistake(
        "gelu-brackets",
        "The terms of GELU are right, but grouped wrongly. Hold your brackets against the "
        "equation's: the root multiplies the whole sum, and x/2 the whole of 1 + tanh.",
        Edit("gelu", CUBIC, "x + 0.044715 * x**3"),
        Edit("gelu", CUBIC, "(x + (0.044715 * x) ** 3)"),
        Edit("gelu", CUBIC, "(x + 0.044715 * x) ** 3"),
        Edit("gelu", "(1 + torch.tanh(inner))", "1 + torch.tanh(inner)"),
        Edit("gelu", "torch.tanh(inner)", f"math.tanh(0.7978845608) * {CUBIC}"),
        Edit("gelu", f"math.sqrt(2 / math.pi) * {CUBIC}", f"torch.sqrt(2 / math.pi * {CUBIC})"),
    ),
    Mistake(
        "gelu-cubic-term",
        "The cubic term inside tanh is missing, or has the wrong sign or power. A cube is `x**3`.",
        Edit("gelu", "x**3", "x**2"),
        Edit("gelu", "x**3", "x * 3"),
        Edit("gelu", "x**3", "x"),
        Edit("gelu", "x**3", "0"),
        Edit("gelu", "x + 0.044715", "x - 0.044715"),
    ),
    Mistake(
        "gelu-outer-factor",
        "A piece outside tanh is missing. GELU is x times a gate that runs from 0 to 1.",
        Edit("gelu", "0.5 * x * (", "x * ("),
        Edit("gelu", "0.5 * x * (", "0.5 * ("),
        Edit("gelu", "(1 + torch", "(torch"),
        Edit("gelu", "(1 + torch", "(1 - torch"),
    ),
    Mistake(
        "gelu-wrong-squash",
        "The S-shaped function in your GELU is not tanh.",
        Edit("gelu", "torch.tanh(", "torch.tan("),
        Edit("gelu", "torch.tanh(", "torch.sigmoid("),
        Edit("gelu", "torch.tanh(", "torch.erf("),
        Edit("gelu", "torch.tanh(", "("),
    ),
    Mistake(
        "gelu-cubic-constant",
        "The constant before x³ acts like {fit:.4g}. Check it digit by digit against 0.044715.",
        Edit("gelu", "0.044715", "FIT", fit=0.044715),
    ),
    Mistake(
        "gelu-root-constant",
        "The factor inside tanh acts like {fit:.4g}. It should be √(2/π), about 0.7979.",
        Edit("gelu", "math.sqrt(2 / math.pi)", "FIT", fit=0.8),
    ),
    Mistake(
        "activation-missing",
        "There is no GELU between `expand` and `project`, so together they are one linear layer.",
        Edit("FeedForward", HIDDEN, "self.expand(x)"),
    ),
    Mistake(
        "activation-wrong",
        "The activation function is not GELU. It acts like ReLU, or another curve.",
        *(Edit("FeedForward", "gelu(", f"torch.{f}(") for f in ("relu", "tanh", "sigmoid")),
    ),
    Mistake(
        "activation-misplaced",
        "GELU belongs between `expand` and `project`, and nowhere else.",
        Edit("FeedForward", "self.project(hidden)", "gelu(self.project(hidden))"),
        Edit("FeedForward", "self.project(hidden)", "gelu(self.project(self.expand(x)))"),
        Edit("FeedForward", HIDDEN, "self.expand(gelu(x))"),
    ),
    EXTRA_SHORTCUT.made_by(Edit("FeedForward", "return self.project", "return x + self.project")),
    Mistake(
        "slopes-for-weights",
        "Each of your weights is the slope of its own stretch. But the earlier hidden neurons are "
        "still on there, and add their slopes too.",
        Edit("relu_through_points", "return weights", "return slopes"),
    ),
    Mistake(
        "spacing-ignored",
        "You take the points to be 1 apart. A slope is the rise divided by the distance along x.",
        Edit("relu_through_points", " / (xs[1:] - xs[:-1])", ""),
    ),
    Mistake(
        "only-last-weight-undone",
        "You allow for the weight just before, and not for the ones before that. Every earlier "
        "hidden neuron is still on.",
        Edit(
            "relu_through_points",
            "weights[1:] -= slopes[:-1]",
            "for i in range(1, len(weights)): weights[i] -= weights[i - 1]",
        ),
    ),
    Mistake(
        "first-weight-missing",
        "The first hidden neuron's weight is missing. The function is flat before the first point, "
        "so its slope changes there too.",
        Edit("relu_through_points", "return weights", "return weights[1:]"),
        Edit("relu_through_points", "    return", "    weights[0] = 0\n    return"),
    ),
]
