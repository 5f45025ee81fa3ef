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
    yield Case(Call(torch.linspace(-4, 4, 40)), "on numbers between -4 and 4", tolerance=1.25e-6)
    yield Case(Call(torch.linspace(-8, 8, 24).view(2, 3, 4)), "on a batch with three dimensions")
    yield Case(Call(tensor([0.0])), "when x is 0", gradients=False)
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

MISTAKES = [
    Mistake(
        "relu-wrong-side",
        "You keep the negative numbers and turn the positive ones into 0, but ReLU does the "
        "opposite. No result of ReLU is below 0, so ask yourself whether 0 is its lower limit or "
        "its upper limit.",
        Edit("relu", "min=0", "max=0"),
    ),
    Mistake(
        "relu-wrong-curve",
        "You turn each negative number into a positive one of the same size. ReLU turns every "
        "negative number into 0.",
        Edit("relu", "x.clamp(min=0)", "x.abs()"),
    ),
    Mistake(
        "relu-wrong-curve",
        "Your positive numbers come out doubled. ReLU leaves a positive number just as it is.",
        Edit("relu", "x.clamp(min=0)", "x + x.abs()"),
    ),
    Mistake(
        "relu-wrong-curve",
        "Your result says only whether each number is positive, as a comparison does. ReLU keeps "
        "the positive number itself, and gives 0 for the rest.",
        Edit("relu", "x.clamp(min=0)", "(x > 0).float()"),
        Edit("relu", "x.clamp(min=0)", "x > 0"),
    ),
    Mistake(
        "relu-wrong-curve",
        "Your results never go above 1. ReLU has no upper limit, and leaves every positive number "
        "just as it is.",
        Edit("relu", "min=0", "min=0, max=1"),
    ),
    Mistake(
        "relu-wrong-curve",
        "Your negative numbers are multiplied by about {fit:.2g}, and so they do not vanish. ReLU "
        "turns every negative number into exactly 0.",
        Edit("relu", "x.clamp(min=0)", "torch.where(x > 0, x, FIT * x)", fit=0.01),
    ),
    Mistake(
        "gelu-exact-form",
        "Your gate is that of the exact form of GELU, which torch's own GELU uses by default. "
        "GPT-2 was trained with the tanh form, and the two differ by up to 0.0005. Use the formula "
        "with tanh from the chapter.",
        Edit("gelu", "torch.tanh(inner)", "torch.erf(x / math.sqrt(2))"),
    ),
    Mistake(
        "gelu-sigmoid-form",
        "Your gate is a sigmoid of `x`, which is another S-shaped curve and gives slightly "
        "different numbers. GPT-2 was trained with the gate that is made from tanh and has a cube "
        "in it. Use that formula, from the chapter.",
        Edit("gelu", GELU, "x * torch.sigmoid(1.702 * x)"),
        Edit("gelu", GELU, "x * torch.sigmoid(x)"),
    ),
    Mistake(
        "gelu-brackets",
        "Inside tanh, your factor √(2/π) multiplies only `x`, and not the term with the cube. It "
        "should multiply the whole sum of the two. If you wrote that as one expression, check its "
        "brackets.",
        Edit("gelu", CUBIC, "x + 0.044715 * x**3"),
    ),
    Mistake(
        "gelu-brackets",
        "Inside tanh, you cube more than just `x`. In the chapter's formula for u, only `x` is "
        "cubed, and the constant 0.044715 multiplies it afterwards. If you wrote that as one "
        "expression, check its brackets.",
        Edit("gelu", CUBIC, "(x + (0.044715 * x) ** 3)"),
        Edit("gelu", CUBIC, "(x + 0.044715 * x) ** 3"),
    ),
    Mistake(
        "gelu-brackets",
        "Your tanh is added on by itself, so `x` never multiplies it. The gate is half of the "
        "whole sum 1 + tanh(u), and `x` multiplies all of that gate. Python multiplies before it "
        "adds, so brackets may be missing.",
        Edit("gelu", "(1 + torch.tanh(inner))", "1 + torch.tanh(inner)"),
    ),
    Mistake(
        "gelu-brackets",
        "You take tanh of the constant √(2/π) alone, and multiply by the rest afterwards. All of "
        "u belongs inside tanh. Check where the bracket of tanh closes.",
        Edit("gelu", "torch.tanh(inner)", f"math.tanh(0.7978845608) * {CUBIC}"),
    ),
    Mistake(
        "gelu-brackets",
        "Your square root covers the terms with `x` too, which gives `nan` for a negative `x`. "
        "Only the constant 2/π belongs under the root. Check where its bracket closes.",
        Edit("gelu", f"math.sqrt(2 / math.pi) * {CUBIC}", f"torch.sqrt(2 / math.pi * {CUBIC})"),
    ),
    Mistake(
        "gelu-cubic-term",
        "Inside tanh, you have the square of `x` where the chapter's formula has its cube. Check "
        "the power.",
        Edit("gelu", "x**3", "x**2"),
    ),
    Mistake(
        "gelu-cubic-term",
        "Inside tanh, the constant 0.044715 should multiply the cube of `x`, but your `x` is not "
        "raised to any power. Python writes a power with `**`, and a single `*` only multiplies.",
        Edit("gelu", "x**3", "x * 3"),
        Edit("gelu", "x**3", "x"),
    ),
    Mistake(
        "gelu-cubic-term",
        "Inside tanh, your term with the cube of `x` is missing, or is too small to have any "
        "effect. Compare your u with the chapter's formula. For x = 1, it should be 0.8336.",
        Edit("gelu", "x**3", "0"),
    ),
    Mistake(
        "gelu-cubic-term",
        "Inside tanh, you subtract the term with the cube of `x`, but the chapter's formula adds "
        "it. Check that sign.",
        Edit("gelu", "x + 0.044715", "x - 0.044715"),
    ),
    Mistake(
        "gelu-outer-factor",
        "Your gate is not halved, and that doubles your results. 1 + tanh(u) runs from 0 to 2, but "
        "the gate must run from 0 to 1. Compare your gate with the chapter's formula.",
        Edit("gelu", "0.5 * x * (", "x * ("),
    ),
    Mistake(
        "gelu-outer-factor",
        "Your result is only the gate, without its factor `x`. GELU is `x` multiplied by the gate, "
        "so that a large positive number comes through almost unchanged.",
        Edit("gelu", "0.5 * x * (", "0.5 * ("),
    ),
    Mistake(
        "gelu-outer-factor",
        "Your gate has not been moved up. It should run from 0 to 1, but tanh runs from -1 to 1, "
        "so tanh has to be moved up before it is halved. Compare your gate with the chapter's "
        "formula.",
        Edit("gelu", "(1 + torch", "(torch"),
    ),
    Mistake(
        "gelu-outer-factor",
        "Your gate is open for negative numbers and shut for positive ones, which is the wrong "
        "way round. Check the sign in front of tanh, and the sign of what goes into it.",
        Edit("gelu", "(1 + torch", "(1 - torch"),
    ),
    Mistake(
        "gelu-wrong-squash",
        "You use the tangent, `tan`, where the formula has `tanh`. Their names are alike, but "
        "they are different functions, and only tanh stays between -1 and 1.",
        Edit("gelu", "torch.tanh(", "torch.tan("),
    ),
    Mistake(
        "gelu-wrong-squash",
        "Your gate is made from another S-shaped function, such as `sigmoid` or `erf`, where the "
        "formula has tanh. The constants in the formula suit only tanh.",
        Edit("gelu", "torch.tanh(", "torch.sigmoid("),
        Edit("gelu", "torch.tanh(", "torch.erf("),
    ),
    Mistake(
        "gelu-wrong-squash",
        "Your gate uses u itself, without passing it through tanh. It is tanh that keeps the gate "
        "between 0 and 1, however large `x` is.",
        Edit("gelu", "torch.tanh(", "("),
    ),
    Mistake(
        "gelu-cubic-constant",
        "In your result, the cube of `x` is multiplied by about {fit:.5g}, but that constant "
        "should be 0.044715. Check it digit by digit.",
        Edit("gelu", "0.044715", "FIT", fit=0.044715),
    ),
    Mistake(
        "gelu-root-constant",
        "In your result, the sum inside tanh is multiplied by about {fit:.4g}. That factor should "
        "be √(2/π), which is about 0.7979. Print your factor, and check that the whole of 2/π is "
        "under the root.",
        Edit("gelu", "math.sqrt(2 / math.pi)", "FIT", fit=0.8),
    ),
    Mistake(
        "activation-missing",
        "In your result, the output of `expand` reaches `project` without going through GELU. Two "
        "linear layers with nothing between them are no better than one. Check that you call "
        "GELU, and that it is GELU's result that you pass on.",
        Edit("FeedForward", HIDDEN, "self.expand(x)"),
    ),
    Mistake(
        "activation-wrong",
        "Between `expand` and `project`, you apply another activation function than GELU, such as "
        "ReLU. GPT-2's weights were trained with GELU, and suit only that curve. You can call "
        "your own `gelu`.",
        *(Edit("FeedForward", "gelu(", f"torch.{f}(") for f in ("relu", "tanh", "sigmoid")),
    ),
    Mistake(
        "activation-misplaced",
        "You apply an activation function after `project`. There should be none after the last "
        "step, because the output must be free to hold negative numbers too.",
        Edit("FeedForward", "self.project(hidden)", "gelu(self.project(hidden))"),
    ),
    Mistake(
        "activation-misplaced",
        "Your activation function comes after `project`, and not between the two linear layers. "
        "With nothing between them, they are no better than one layer. The order is expand, "
        "activate, project.",
        Edit("FeedForward", "self.project(hidden)", "gelu(self.project(self.expand(x)))"),
    ),
    Mistake(
        "activation-misplaced",
        "Your activation function comes before `expand`, and not between the two linear layers. "
        "With nothing between them, they are no better than one layer. The order is expand, "
        "activate, project.",
        Edit("FeedForward", HIDDEN, "self.expand(gelu(x))"),
    ),
    Mistake(
        "extra-shortcut",
        "You add the input `x` to the output of `project`. GPT-2 does make that sum, but outside "
        "this layer, as chapter 04 shows. The feed-forward layer returns only what `project` "
        "gives.",
        Edit("FeedForward", "return self.project", "return x + self.project"),
    ),
    Mistake(
        "slopes-for-weights",
        "Each of your weights is the slope from one point to the next. But a hidden neuron stays "
        "on once it has switched on, so the earlier neurons already give the function a slope "
        "there. Ask yourself how much the slope has to change at each point.",
        Edit("relu_through_points", "return weights", "return slopes"),
    ),
    Mistake(
        "spacing-ignored",
        "Your slopes treat the points as if they were 1 apart, but `xs` need not be spaced like "
        "that. A slope is the rise between two points, divided by the distance along from one to "
        "the other.",
        Edit("relu_through_points", " / (xs[1:] - xs[:-1])", ""),
    ),
    Mistake(
        "only-last-weight-undone",
        "From each slope you subtract only the weight just before it, which is not enough from the "
        "third weight on. All the earlier hidden neurons are still on. Ask yourself what slope "
        "they give together, just before each point.",
        Edit(
            "relu_through_points",
            "weights[1:] -= slopes[:-1]",
            "for i in range(1, len(weights)): weights[i] -= weights[i - 1]",
        ),
    ),
    Mistake(
        "first-weight-missing",
        "The weight of your first hidden neuron is missing or is 0. The function is flat before "
        "the first point, so its slope has to change at that point too. N points need N - 1 "
        "weights.",
        Edit("relu_through_points", "return weights", "return weights[1:]"),
        Edit("relu_through_points", "    return", "    weights[0] = 0\n    return"),
    ),
]

A_BEND = "A bend makes something new"
SMOOTH_BEND = "GELU, a smooth bend"
LINEAR_LAYER = "Every token and every neuron at once"

PASSAGES: dict[str, str] = {
    "relu": "Tools that act on every number",
    "relu_through_points": A_BEND,
    "gelu": SMOOTH_BEND,
    "FeedForward": "Expand, activate, project",
    "relu-wrong-side": A_BEND,
    "relu-wrong-curve": A_BEND,
    "gelu-exact-form": SMOOTH_BEND,
    "gelu-sigmoid-form": SMOOTH_BEND,
    "gelu-brackets": SMOOTH_BEND,
    "gelu-cubic-term": SMOOTH_BEND,
    "gelu-outer-factor": SMOOTH_BEND,
    "gelu-wrong-squash": SMOOTH_BEND,
    "gelu-cubic-constant": SMOOTH_BEND,
    "gelu-root-constant": SMOOTH_BEND,
    "activation-missing": "Two linear layers are no better than one",
    "sizes-swapped": LINEAR_LAYER,
    "missing-bias": LINEAR_LAYER,
}
